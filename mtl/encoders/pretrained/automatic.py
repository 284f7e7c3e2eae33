"""The model that `backbone: auto` stands for."""

from collections.abc import Iterable

from mtl.core.task import Texts
from mtl.text.language import is_english

# With the licence and the download's size in MB.
ENGLISH = "intfloat/e5-small-v2", "MIT", 134
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "Apache-2.0", 480


def model_for(samples: Iterable[Iterable[Texts]]) -> tuple[str, str]:
    """Return the model's name and a sentence that tells the user, given some rows of each task."""
    english = all(is_english(text for row in rows for text in row) for rows in samples)
    name, licence, size = ENGLISH if english else MULTILINGUAL
    return name, (
        f"The texts are {'all' if english else 'not all plainly'} English, so `auto` takes {name} "
        f"({licence} licence; a download of {size} MB, once)."
    )

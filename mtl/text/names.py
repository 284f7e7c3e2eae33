"""Labels' names as the words that a pretrained encoder can read."""

import re
from collections.abc import Mapping, Sequence

from mtl.core.labels import label_key

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(
    r"[A-Za-z][A-Za-z+#]+|[^\W\d_A-Za-z]"
)  # outside ASCII, one character may be a word


def in_words(label: str) -> str:
    """Return `card_not_working`, `CardNotWorking` or `CARD-NOT-WORKING` as `card not working`."""
    if " " in label.strip() and "_" not in label:
        return label.strip()
    return " ".join(re.split(r"[\s_./-]+", _CAMEL_CASE.sub(" ", label))).strip().lower()


def name_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[str]:
    """Return what to encode for each label: its name in words, and its description.

    A code without a description gets an empty text. So do all, if fewer than two have any words.
    """
    described = {label_key(label): text.strip() for label, text in descriptions.items()}
    names = list(map(in_words, labels))
    words = [tuple(_WORD.findall(name)) for name in names]
    # LABEL_0 and LABEL_1 are codes. Among names in words, even `R` or `w2` says something.
    are_codes = len(set(words)) == 1 or 2 * sum(map(bool, words)) < len(words)
    texts = []
    for label, name in zip(labels, names, strict=True):
        is_code = are_codes or not any(map(str.isalpha, name))
        parts = ["" if is_code else name, described.get(label_key(label), "")]
        texts.append(": ".join(filter(None, parts)))
    return texts if sum(map(bool, texts)) > 1 else [""] * len(labels)

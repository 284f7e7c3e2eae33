"""A frozen transformer that only lends its sentence vectors, for word vectors or as a teacher."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mtl.backend import tf
from mtl.console import OnStep
from mtl.core.task import Input
from mtl.encoders.feeders import feeder_for
from mtl.encoders.pretrained.standardising import unstandardised
from mtl.encoders.transformer import Transformer
from mtl.network.architecture import Trunk
from mtl.network.batch import Batch, over_rows
from mtl.text.rows import Rows

CHUNK_TEXTS = 10_000


class SentenceEncoder:
    """Gives the vectors that sentence-transformers would, through the store of vectors."""

    def __init__(self, transformer: Transformer, on_step: OnStep | None = None) -> None:
        self.transformer = unstandardised(replace(transformer, middle=0))
        self._feeder = feeder_for(self.transformer, stored=True)
        self._on_step = on_step

    def prepare(self, texts: Callable[[], Iterable[Sequence[str]]]) -> None:
        """Encode all the texts of these lists at once, so the log can say how long it will take."""
        self._feeder.fill(
            lambda: (rows for some in texts() for rows in self._chunks(some)), self._on_step
        )

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, dim]: each text's vector, at unit length."""
        trunk = Trunk(Input(), self.transformer, None)
        chunks = self._chunks(texts)
        return np.concatenate([over_rows(_units, trunk, self._feeder, rows) for rows in chunks])

    def _chunks(self, texts: Sequence[str]) -> Iterator[Rows]:
        for start in range(0, len(texts), CHUNK_TEXTS):
            yield self.transformer.rows([(text,) for text in texts[start : start + CHUNK_TEXTS]])


def _units(batch: Batch) -> tf.Tensor:
    return tf.math.l2_normalize(batch.encoded.sentences, 1)

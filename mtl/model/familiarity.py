"""What a model keeps to say how familiar a row is. `runtime/familiarity.py` has the arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mtl.backend import tf
from mtl.core.module import Module
from mtl.encoders.transformer import Transformer
from mtl.network.batch import Batch
from mtl.ops.convolution import text_of_tokens
from mtl.ops.tracing import length_of
from mtl.runtime.familiarity import (
    CONFIDENCE_WIDTH,
    LEAST_RANK,
    SCORE_WIDTH,
    UNKNOWN_WORDS,
)


@dataclass(frozen=True, kw_only=True)
class Familiarity(Module):
    """It holds statistics only. Its weights are:

    - `means`, on a transformer: the mean of each class's `unit_vectors`, and last that of all rows.
    - `usage`, otherwise: for each word, the logarithm of one more than the rows that have it.
    - `likeness` and `scores`: quantiles of the held-out rows' likeness and joined signs.
    - `confidence`: those of their confidence, unless the model has no held-out labels to go by.
    - `width` and `powers`: for each column of the likeness, over what its rank rises, and how much
      it counts where the confidence counts 1.
    """

    kind = "familiarity"
    tables = ("usage", "means", "likeness", "scores", "confidence")

    rows: int = field(default=0, compare=False)  # the held-out ones; no graph depends on them

    def likeness(self, batch: Batch) -> tf.Tensor:
        """Return [rows, signs]: how like the training rows each is. A pair has its texts' mean.

        With `means`, the signs are how near a text is to one of them, and how well it points
        towards one from their centre. The first tells other topics, and the second other intents.
        """
        if "means" in self.weights:
            means = self.weights["means"]
            vectors, centre = unit_vectors(batch), means[-1]
            products = tf.matmul(vectors, means, transpose_b=True)
            nearness = 2 * products - tf.reduce_sum(tf.square(means), 1)
            cosines = tf.matmul(_units(vectors - centre), _units(means - centre), transpose_b=True)
            of_texts = tf.stack([tf.reduce_max(nearness, 1), tf.reduce_max(cosines, 1)], 1)
        else:
            usage, lengths = self.weights["usage"], batch.inputs["lengths"]
            of_words = tf.gather(usage, tf.minimum(batch.inputs["ids"], length_of(usage) - 1))
            text, _ = text_of_tokens(lengths)
            sums = tf.math.unsorted_segment_sum(of_words, text, tf.size(lengths))
            of_texts = (sums / tf.cast(lengths + UNKNOWN_WORDS, tf.float32))[:, None]
        if not batch.trunk.input.pair:
            return of_texts
        first, second = tf.split(of_texts, 2)
        return (first + second) / 2

    def graph(self, batch: Batch, probabilities: Sequence[tf.Tensor]) -> tf.Tensor:
        """Return what `familiarity_of` does, in graph ops."""
        weights = self.weights
        of_likeness = _rank(self.likeness(batch), weights["likeness"], weights["width"])
        score = tf.reduce_sum(tf.math.log(of_likeness + LEAST_RANK) * weights["powers"], 1)
        if "confidence" in weights:
            likeliest = tf.stack([tf.reduce_max(prob, 1) for prob in probabilities])
            ranks = _rank(tf.reduce_mean(likeliest, 0), weights["confidence"], CONFIDENCE_WIDTH)
            score += tf.math.log(ranks + LEAST_RANK)
        return _rank(score, weights["scores"], SCORE_WIDTH)


def unit_vectors(batch: Batch) -> tf.Tensor:
    """Return each text's vector as the transformer gives it, at unit length.

    The standardised vectors of the other parts hide how far a text lies from all the training rows.
    """
    transformer = batch.trunk.encoder
    assert isinstance(transformer, Transformer)
    return _units(transformer.unstandardised(batch.encoded.sentences))


def _units(vectors: tf.Tensor) -> tf.Tensor:
    return vectors * tf.math.rsqrt(tf.reduce_sum(tf.square(vectors), 1, keepdims=True) + 1e-12)


def _rank(values: tf.Tensor, knots: tf.Tensor, width: tf.Tensor | float) -> tf.Tensor:
    return tf.reduce_mean(tf.sigmoid((values[:, None] - knots) / width), 1)

"""From a value for each token to one for each text."""

from mtl.backend import tf
from mtl.ops.convolution import Packed


def mean_by_text(tokens: tf.Tensor, batch: Packed) -> tf.Tensor:
    """Return [texts, size]: the mean over each text's rows of `tokens`."""
    sums = tf.math.unsorted_segment_sum(tokens, batch.text, tf.size(batch.lengths))
    return sums / tf.cast(batch.lengths, sums.dtype)[:, None]

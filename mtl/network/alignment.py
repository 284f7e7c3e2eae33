"""Aligned pairs: what each token finds in the other text."""

from mtl.backend import tf
from mtl.ops.convolution import Packed, padded_positions
from mtl.text.vocabulary import UNKNOWN

SHARPNESS = 10.0  # the factor on cosines before their softmax


def align(vectors: tf.Tensor, batch: Packed) -> tf.Tensor:
    """For each token: its vector e, e minus its view of the other side, whether it stands there
    too, and its best cosine there. The batch has every first text, then every second.
    """
    padded = padded_positions(batch)
    longest = tf.shape(padded)[1]
    # All unknown words read one vector, which must not make them alike.
    known = tf.cast(tf.not_equal(batch.words, UNKNOWN), vectors.dtype)[:, None]
    units = (
        vectors * tf.math.rsqrt(tf.reduce_sum(vectors * vectors, 1, keepdims=True) + 1e-6) * known
    )

    count = tf.size(batch.lengths)
    partner = (tf.range(count) + count // 2) % count
    word, ids = tf.gather(batch.word, padded), tf.gather(batch.ids, padded)
    other_word = tf.gather(word, partner)
    cosines = tf.matmul(tf.gather(units, word), tf.gather(units, other_word), transpose_b=True)
    same = tf.equal(ids[:, :, None], tf.gather(ids, partner)[:, None, :])
    present = tf.range(longest) < tf.gather(batch.lengths, partner)[:, None]
    cosines = tf.where(present[:, None, :], tf.where(same, 1.0, cosines), -1e3)
    view = tf.matmul(tf.nn.softmax(SHARPNESS * cosines), tf.gather(vectors, other_word))

    matched = tf.cast(tf.reduce_any(same, 2, keepdims=True), vectors.dtype)
    found = tf.concat([view, matched, tf.reduce_max(cosines, 2, keepdims=True)], 2)
    found = tf.reshape(found, [-1, vectors.shape[1] + 2])
    view, signals = tf.split(
        tf.gather(found, batch.text * longest + batch.position), [vectors.shape[1], 2], 1
    )
    own = tf.gather(vectors, batch.word)
    return tf.concat([own, own - view, signals], 1)

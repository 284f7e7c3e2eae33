"""Aligned pairs: what each token finds in the other text."""

from mtl.backend import tf
from mtl.ops.convolution import Packed, padded_positions
from mtl.text.vocabulary import UNKNOWN

SHARPNESS = 10.0  # the factor on cosines before their softmax


def align(vectors: tf.Tensor, batch: Packed) -> tf.Tensor:
    """Return features that compare each token with the other text of its pair.

    `vectors` has a row for each of `batch.words`. The batch has every first text, then every
    second. The result is [tokens, 2 × dim + 2], and a token's row holds:

    - its own vector;
    - that vector minus its view of the other text, which is a mean weighted by similarity;
    - whether the same token stands in the other text too;
    - its best cosine with a token there.
    """
    dim = vectors.shape[1]
    padded = padded_positions(batch)
    longest = tf.shape(padded)[1]
    # All unknown words read one vector, which must not make them alike.
    known = tf.cast(tf.not_equal(batch.words, UNKNOWN), vectors.dtype)[:, None]
    inverse_norms = tf.math.rsqrt(tf.reduce_sum(vectors * vectors, 1, keepdims=True) + 1e-6)
    units = vectors * inverse_norms * known

    count = tf.size(batch.lengths)
    partner = (tf.range(count) + count // 2) % count
    word = tf.gather(batch.word, padded)
    ids = tf.gather(batch.ids, padded)
    other_word = tf.gather(word, partner)
    cosines = tf.matmul(tf.gather(units, word), tf.gather(units, other_word), transpose_b=True)
    same = tf.equal(ids[:, :, None], tf.gather(ids, partner)[:, None, :])
    present = tf.range(longest) < tf.gather(batch.lengths, partner)[:, None]
    cosines = tf.where(present[:, None, :], tf.where(same, 1.0, cosines), -1e3)
    view = tf.matmul(tf.nn.softmax(SHARPNESS * cosines), tf.gather(vectors, other_word))

    matched = tf.cast(tf.reduce_any(same, 2, keepdims=True), vectors.dtype)
    best_cosine = tf.reduce_max(cosines, 2, keepdims=True)
    with_padding = tf.reshape(tf.concat([view, matched, best_cosine], 2), [-1, dim + 2])
    by_token = tf.gather(with_padding, batch.text * longest + batch.position)
    view, signals = tf.split(by_token, [dim, 2], 1)
    own = tf.gather(vectors, batch.word)
    return tf.concat([own, own - view, signals], 1)

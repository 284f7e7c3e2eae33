"""The adversarial, orthogonality and L2 losses."""

from collections.abc import Callable

from mtl.backend import tf
from mtl.core.parameters import Layout
from mtl.network.layers import LEAK, Weights, dense

DISCREPANCY_WEIGHT = 20  # relative to the weight of the adversarial loss


def reverse_gradient(x: tf.Tensor, weight: tf.Tensor | float) -> tf.Tensor:
    """Return `x` unchanged, but multiply the gradient that flows back through it by −weight."""

    @tf.custom_gradient
    def reverse(value: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.identity(value), lambda upstream: -weight * upstream

    return reverse(x)


def discriminate(
    weights: Weights,
    shared: tf.Tensor,
    task: tf.Tensor,
    memory: tf.Tensor,
    weight: tf.Tensor | float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the discriminator's loss and accuracy over all tasks, each counting alike.

    `shared` is this task's batch, and `memory` [tasks, rows, features] has the latest features of
    every task. A discriminator that saw one task at a time would only learn whose turn it is.
    The encoder receives −weight times the gradient of this task's mean loss.
    """
    tasks, rows, size = memory.shape
    count = tf.shape(shared)[0]
    x = tf.concat([reverse_gradient(shared, weight * tasks), tf.reshape(memory, [-1, size])], 0)
    remembered = tf.range(tasks * rows) // rows
    truth = tf.concat([tf.fill([count], task), remembered], 0)
    # This task's remembered rows count for nothing, since its batch stands for it.
    share = tf.cast(tf.not_equal(remembered, task), tf.float32) / rows
    share = tf.concat([tf.fill([count], 1 / tf.cast(count, tf.float32)), share], 0) / tasks

    hidden = tf.nn.leaky_relu(dense(weights, "discriminator/hidden", x), LEAK)
    logits = dense(weights, "discriminator/out", hidden)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(truth, logits)
    right = tf.cast(tf.equal(tf.argmax(logits, 1, tf.int32), truth), tf.float32)
    return tf.reduce_sum(share * losses), tf.reduce_sum(share * right)


def discrepancy(shared: tf.Tensor, task: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
    """Return a loss for how far the batch `shared` lies from the other tasks' rows in `memory`.

    It is the part of the squared maximum mean discrepancy that this batch moves, times
    DISCREPANCY_WEIGHT. An encoder can fool one discriminator and still leave the task plain to the
    next. This is the gap that the best smooth discriminator would find, in closed form (Gretton et
    al. 2012).
    """
    tasks, _, size = memory.shape
    others = tf.reshape(tf.gather(memory, (task + tf.range(1, tasks)) % tasks), [-1, size])
    x = tf.concat([shared, others], 0)
    count = tf.shape(shared)[0]
    x -= tf.reduce_mean(x, 0)
    x *= tf.math.rsqrt(size * tf.reduce_mean(x * x, 0) + 1e-5)
    squares = tf.reduce_sum(x * x, 1)
    distance = squares[:count, None] + squares - 2 * tf.matmul(x[:count], x, transpose_b=True)
    kernel = tf.exp(-distance / 2) + tf.exp(-2 * distance)
    rows = tf.cast(count, tf.float32)
    # Each row's kernel with itself is 2, and is left out of the mean.
    within = (tf.reduce_sum(kernel[:, :count]) - 2 * rows) / tf.maximum(rows * rows - rows, 1.0)
    return DISCREPANCY_WEIGHT * (within - 2 * tf.reduce_mean(kernel[:, count:]))


def orthogonality(shared: tf.Tensor, private: tf.Tensor) -> tf.Tensor:
    """Return ‖SᵀP‖² divided by the number of rows.

    S and P are the `shared` and the `private` features, centred, with each row at unit length.
    """
    s, p = (x - tf.reduce_mean(x, 0) for x in (shared, private))
    s, p = (x * tf.math.rsqrt(tf.reduce_sum(x * x, 1, keepdims=True) + 1e-6) for x in (s, p))
    # ‖SᵀP‖² = Σ SSᵀ ∘ PPᵀ, whose matrices are only rows × rows.
    products = tf.matmul(s, s, transpose_b=True) * tf.matmul(p, p, transpose_b=True)
    return tf.reduce_sum(products) / tf.cast(tf.shape(s)[0], tf.float32)


def l2(weights: Weights, layout: Layout) -> tf.Tensor:
    """Return half the sum of squares of the weights in `layout`, without the biases."""
    return tf.add_n([tf.nn.l2_loss(weights[weight.name]) for weight in layout if weight.limit])

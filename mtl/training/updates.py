"""The optimizers. Each replica applies the same summed gradient to its own copy of a variable."""

from collections.abc import Mapping

from mtl.backend import tf

Variables = Mapping[str, tf.Variable]
LARGEST_LOSS_SCALE, _STEPS_TO_DOUBLE = 2.0**15, 1000


def read_rows(variable: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    """`tf.gather` would first copy the whole of a mirrored variable."""
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=rows, dtype=variable.dtype)


def write_rows(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)


def apply(
    optimizer: str,
    variables: Variables,
    part: str,
    gradient: tf.Tensor,
    rate: tf.Tensor | float,
    steps_before: tf.Tensor,
    weight_decay: float,
) -> None:
    weights, m, v = variables[part], variables[f"{part}/m"], variables[f"{part}/v"]
    if optimizer == "sgd":
        tf.raw_ops.ResourceApplyMomentum(
            var=weights.handle, accum=m.handle, lr=rate, grad=gradient, momentum=0.9
        )
        return
    if optimizer == "adamw":
        weights.assign_sub(rate * weight_decay * weights)
    t = tf.cast(steps_before + 1, tf.float32)
    tf.raw_ops.ResourceApplyAdam(
        var=weights.handle,
        m=m.handle,
        v=v.handle,
        beta1_power=0.9**t,
        beta2_power=0.999**t,
        lr=rate,
        beta1=0.9,
        beta2=0.999,
        epsilon=1e-8,
        grad=gradient,
    )


def apply_to_rows(
    variables: Variables, rows: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor
) -> None:
    """Adagrad with one accumulator for each word. It touches only the batch's words."""
    accumulator = variables["embedding/accumulator"]
    seen = read_rows(accumulator, rows) + tf.reduce_mean(gradient * gradient, 1)
    write_rows(accumulator, rows, seen)
    change = gradient * (rate * tf.math.rsqrt(seen))[:, None]
    tf.raw_ops.ResourceScatterSub(
        resource=variables["embedding"].handle, indices=rows, updates=change
    )


def adapt_loss_scale(scale: tf.Variable, finite: tf.Tensor) -> None:
    """Halve the scale after an overflow, and double it after many steps without one."""
    value, good = tf.unstack(scale.read_value())
    good = tf.where(finite, (good + 1) % _STEPS_TO_DOUBLE, 0.0)
    factor = tf.where(finite, tf.where(tf.equal(good, 0.0), 2.0, 1.0), 0.5)
    scale.assign(tf.stack([tf.clip_by_value(value * factor, 1.0, LARGEST_LOSS_SCALE), good]))

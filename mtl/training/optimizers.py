"""The optimizers. Each replica applies the same summed gradient to its own copy of a variable."""

from typing import Any

from mtl.backend import tf
from mtl.core.parameters import ParamGroup

Variables = dict[str, tf.Variable]
LARGEST_LOSS_SCALE, _STEPS_TO_DOUBLE = 2.0**15, 1000


def read_rows(variable: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    """`tf.gather` would first copy the whole of a mirrored variable."""
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=rows, dtype=variable.dtype)


def write_rows(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)


def apply(group: ParamGroup, variables: Variables, gradient: Any, rate: Any, steps: Any) -> None:
    """`steps` is how many the group's optimizer has taken before."""
    weights, m, v = (variables[group.role + end] for end in ("", "/m", "/v"))
    if group.optimizer == "sgd":
        tf.raw_ops.ResourceApplyMomentum(
            var=weights.handle, accum=m.handle, lr=rate, grad=gradient, momentum=0.9
        )
        return
    if group.optimizer == "adamw":
        weights.assign_sub(rate * group.weight_decay * weights)
    t = tf.cast(steps + 1, tf.float32)
    handles = {"var": weights.handle, "m": m.handle, "v": v.handle}
    betas = {"beta1": 0.9, "beta2": 0.999, "beta1_power": 0.9**t, "beta2_power": 0.999**t}
    tf.raw_ops.ResourceApplyAdam(**handles, **betas, lr=rate, epsilon=1e-8, grad=gradient)


def apply_to_rows(
    group: ParamGroup, variables: Variables, rows: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor
) -> None:
    """Adagrad with one accumulator for each word. It touches only the batch's words."""
    accumulator = variables[f"{group.role}/accumulator"]
    seen = read_rows(accumulator, rows) + tf.reduce_mean(gradient * gradient, 1)
    write_rows(accumulator, rows, seen)
    change = gradient * (rate * tf.math.rsqrt(seen))[:, None]
    tf.raw_ops.ResourceScatterSub(
        resource=variables[group.role].handle, indices=rows, updates=change
    )


def adapt_loss_scale(scale: tf.Variable, finite: tf.Tensor) -> None:
    """Halve the scale after an overflow, and double it after many steps without one."""
    value, good = tf.unstack(scale.read_value())
    good = tf.where(finite, (good + 1) % _STEPS_TO_DOUBLE, 0.0)
    factor = tf.where(finite, tf.where(tf.equal(good, 0.0), 2.0, 1.0), 0.5)
    scale.assign(tf.stack([tf.clip_by_value(value * factor, 1.0, LARGEST_LOSS_SCALE), good]))

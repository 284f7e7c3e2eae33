"""The optimizers. Each replica applies the same summed gradient to its own copy of a variable."""

from typing import Any

from mtl.backend import tf
from mtl.core.parameters import ParamGroup

Variables = dict[str, tf.Variable]
LARGEST_LOSS_SCALE = 2.0**15
_STEPS_TO_DOUBLE = 1000


def read_rows(variable: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    """Return some `rows` of a variable. `tf.gather` would first copy all of a mirrored one."""
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=rows, dtype=variable.dtype)


def write_rows(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    """Set some `rows` of a variable to `values`."""
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)


def apply(group: ParamGroup, variables: Variables, gradient: Any, rate: Any, steps: Any) -> None:
    """Update the group's weights by one step of its optimizer: SGD, Adam or AdamW.

    `rate` is the learning rate, and `steps` is how many steps that optimizer has taken before.
    """
    weights = variables[group.role]
    m = variables[f"{group.role}/m"]
    v = variables[f"{group.role}/v"]
    if group.optimizer == "sgd":
        tf.raw_ops.ResourceApplyMomentum(
            var=weights.handle, accum=m.handle, lr=rate, grad=gradient, momentum=0.9
        )
        return
    if group.optimizer == "adamw":
        weights.assign_sub(rate * group.weight_decay * weights)
    t = tf.cast(steps + 1, tf.float32)
    tf.raw_ops.ResourceApplyAdam(
        var=weights.handle,
        m=m.handle,
        v=v.handle,
        beta1=0.9,
        beta2=0.999,
        beta1_power=0.9**t,
        beta2_power=0.999**t,
        lr=rate,
        epsilon=1e-8,
        grad=gradient,
    )


def apply_to_rows(
    group: ParamGroup, variables: Variables, rows: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor
) -> None:
    """Update only the `rows` of a table, by Adagrad with one accumulator for each word."""
    accumulator = variables[f"{group.role}/accumulator"]
    seen = read_rows(accumulator, rows) + tf.reduce_mean(gradient * gradient, 1)
    write_rows(accumulator, rows, seen)
    change = gradient * (rate * tf.math.rsqrt(seen))[:, None]
    tf.raw_ops.ResourceScatterSub(
        resource=variables[group.role].handle, indices=rows, updates=change
    )


def adapt_loss_scale(scale: tf.Variable, finite: tf.Tensor) -> None:
    """Halve the loss scale after an overflow, and double it after many steps without one.

    `scale` holds the scale and a count of those steps. `finite` is false if this step overflowed.
    """
    value, good = tf.unstack(scale.read_value())
    good = tf.where(finite, (good + 1) % _STEPS_TO_DOUBLE, 0.0)
    factor = tf.where(finite, tf.where(tf.equal(good, 0.0), 2.0, 1.0), 0.5)
    scale.assign(tf.stack([tf.clip_by_value(value * factor, 1.0, LARGEST_LOSS_SCALE), good]))

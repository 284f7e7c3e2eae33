"""What the replicas of a step exchange, and running many steps on them in one call.

With one replica, each exchange returns its input.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.core.parameters import ParamGroup

Tensors = dict[str, tf.Tensor]


def count() -> int:
    return tf.distribute.get_replica_context().num_replicas_in_sync


def add_up(values: Any) -> Any:
    if count() == 1:
        return values
    context = tf.distribute.get_replica_context()
    return context.all_reduce("SUM", tf.nest.map_structure(tf.stop_gradient, values))


def whole_batch(features: tf.Tensor, places: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """Every replica's features in the batch's order, with a gradient for this replica's only."""
    if count() == 1:
        return features
    own = tf.math.unsorted_segment_sum(features, places, texts)
    return add_up(own) + (own - tf.stop_gradient(own))


def sum_gradients(
    groups: Sequence[ParamGroup], gradients: Tensors, own_words: Any, words: Any, room: Any
) -> tuple[tf.Tensor, Tensors]:
    """A table's gradient stays sparse: only the rows of the whole batch's `words` travel.

    They are padded to `room`, since an exchange cannot change its shape within one call.
    """
    if count() == 1:
        return own_words, gradients
    tables = [group.role for group in groups if group.by_rows]
    for role in tables:
        with tf.device("CPU:0"):
            places = tf.searchsorted(words, own_words)
        gradients[role] = tf.math.unsorted_segment_sum(gradients[role], places, room)
    summed = add_up(gradients)
    summed |= {role: summed[role][: tf.size(words)] for role in tables}
    # Each replica took the discriminator's loss over the whole batch.
    summed |= {group.role: summed[group.role] / count() for group in groups if not group.predicts}
    return words, summed


class Burst:
    """A graph that runs a list of steps on every replica, until one diverges.

    `steps` has a function for each task. It takes a feed, and returns `width` statistics whose last
    is not 0 if the step diverged.
    """

    def __init__(self, strategy: Any, steps: Sequence[Callable], spec: Any, width: int) -> None:
        local = len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1

        def burst(tasks: tf.Tensor, values: Any, bounds: Any) -> tf.Tensor:
            def on_replica(step: Callable[[Any], tf.Tensor], number: tf.Tensor) -> tf.Tensor:
                with tf.device("CPU:0"):
                    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
                    at = number * local + replica % local
                    parts = zip(values, bounds, spec, strict=True)
                    feed = [tf.ensure_shape(v[b[at] : b[at + 1]], s.shape) for v, b, s in parts]
                return step(type(spec)(*feed))

            def next_step(results: tf.Tensor) -> list[tf.Tensor]:
                number = tf.shape(results)[0] - 1

                def branch(step: Callable[[Any], tf.Tensor]) -> Callable[[], tf.Tensor]:
                    return lambda: strategy.experimental_local_results(
                        strategy.run(lambda: on_replica(step, number))
                    )[0]

                result = tf.switch_case(tasks[number], list(map(branch, steps)))
                return [tf.concat([results, result[None]], 0)]

            (results,) = tf.while_loop(
                lambda results: (
                    (tf.shape(results)[0] <= tf.size(tasks)) & tf.equal(results[-1, -1], 0.0)
                ),
                next_step,
                [tf.zeros([1, width])],
                shape_invariants=[tf.TensorShape([None, width])],
                parallel_iterations=1,
            )
            return results[1:]

        numbers = tf.TensorSpec([None], tf.int32)
        signature = [numbers, [tf.TensorSpec([None], s.dtype) for s in spec], [numbers] * len(spec)]
        self._function = tf.function(burst, signature, autograph=False)

    def __call__(self, tasks: Sequence[int], feeds: Sequence[Sequence[Any]]) -> np.ndarray:
        """`feeds` has, for each step, a feed for each of this worker's replicas."""
        fields = list(zip(*(feed for shares in feeds for feed in shares), strict=True))
        bounds = [np.cumsum([0, *map(len, field)], dtype=np.int32) for field in fields]
        return self._function(
            np.array(tasks, np.int32), list(map(np.concatenate, fields)), bounds
        ).numpy()

"""What the replicas of a step exchange, and running many steps on them in one call.

With one replica, each exchange returns its input.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.core.parameters import ParamGroup

Tensors = dict[str, tf.Tensor]


def count() -> int:
    """Return how many replicas take the current step, over all workers."""
    return tf.distribute.get_replica_context().num_replicas_in_sync


def add_up(values: Any) -> Any:
    """Return the sums of `values` over all replicas. No gradient flows through the exchange."""
    if count() == 1:
        return values
    context = tf.distribute.get_replica_context()
    return context.all_reduce("SUM", tf.nest.map_structure(tf.stop_gradient, values))


def whole_batch(features: tf.Tensor, places: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """Return every replica's features in the batch's order, with a gradient for this one's only.

    `places` has the number of each of this replica's texts in the whole batch of `texts` texts.
    """
    if count() == 1:
        return features
    own = tf.math.unsorted_segment_sum(features, places, texts)
    return add_up(own) + (own - tf.stop_gradient(own))


def sum_gradients(
    groups: Sequence[ParamGroup], gradients: Tensors, own_words: Any, words: Any, room: Any
) -> tuple[tf.Tensor, Tensors]:
    """Sum the replicas' gradients. Return the tables' rows that they are for, and the sums.

    A table's gradient stays sparse. It comes with a row for each of this replica's `own_words`, and
    only the rows of the whole batch's `words` travel. They are padded to `room`, since an exchange
    cannot change its shape within one call.
    """
    if count() == 1:
        return own_words, gradients
    tables = [group.role for group in groups if group.by_rows]
    for role in tables:
        with tf.device("CPU:0"):
            places = tf.searchsorted(words, own_words)
        gradients[role] = tf.math.unsorted_segment_sum(gradients[role], places, room)
    summed = add_up(gradients)
    for role in tables:
        summed[role] = summed[role][: tf.size(words)]
    # Each replica took the discriminator's loss over the whole batch.
    for group in groups:
        if not group.predicts:
            summed[group.role] = summed[group.role] / count()
    return words, summed


class Burst:
    """A graph that runs a list of steps on every replica, until one diverges.

    `steps` has a function for each task. It takes a feed like `spec`, and returns `width`
    statistics whose last is not 0 if the step diverged.
    """

    def __init__(self, strategy: Any, steps: Sequence[Callable], spec: Any, width: int) -> None:
        local = len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1

        # For each field of a feed, `values` has that of all feeds end to end, and `bounds` says
        # where each feed's begins.
        def burst(tasks: tf.Tensor, values: Any, bounds: Any) -> tf.Tensor:
            def run_step(step: Callable[[Any], tf.Tensor], number: tf.Tensor) -> tf.Tensor:
                def on_replica() -> tf.Tensor:
                    with tf.device("CPU:0"):
                        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
                        feed = _feed_at(number * local + replica % local, values, bounds, spec)
                    return step(feed)

                return strategy.experimental_local_results(strategy.run(on_replica))[0]

            def goes_on(results: tf.Tensor) -> tf.Tensor:
                steps_remain = tf.shape(results)[0] <= tf.size(tasks)
                return steps_remain & tf.equal(results[-1, -1], 0.0)

            def next_step(results: tf.Tensor) -> list[tf.Tensor]:
                number = tf.shape(results)[0] - 1
                branches = [partial(run_step, step, number) for step in steps]
                result = tf.switch_case(tasks[number], branches)
                return [tf.concat([results, result[None]], 0)]

            # The results start with a row of zeros, which `goes_on` reads before the first step.
            (results,) = tf.while_loop(
                goes_on,
                next_step,
                [tf.zeros([1, width])],
                shape_invariants=[tf.TensorShape([None, width])],
                parallel_iterations=1,
            )
            return results[1:]

        integers = tf.TensorSpec([None], tf.int32)
        value_specs = [tf.TensorSpec([None], field.dtype) for field in spec]
        bound_specs = [integers] * len(spec)
        self._function = tf.function(burst, [integers, value_specs, bound_specs], autograph=False)

    def __call__(self, tasks: Sequence[int], feeds: Sequence[Sequence[Any]]) -> np.ndarray:
        """Run a step of each of `tasks`, and return a row of statistics for each that was run.

        `feeds` has, for each step, a feed for each of this worker's replicas.
        """
        all_feeds = [feed for shares in feeds for feed in shares]
        fields = list(zip(*all_feeds, strict=True))
        values = [np.concatenate(field) for field in fields]
        bounds = [np.cumsum([0, *map(len, field)], dtype=np.int32) for field in fields]
        return self._function(np.array(tasks, np.int32), values, bounds).numpy()


def _feed_at(at: tf.Tensor, values: Any, bounds: Any, spec: Any) -> Any:
    """Cut the feed number `at` out of all feeds, and return it with the type of `spec`."""
    fields = [
        tf.ensure_shape(joined[starts[at] : starts[at + 1]], field.shape)
        for joined, starts, field in zip(values, bounds, spec, strict=True)
    ]
    return type(spec)(*fields)

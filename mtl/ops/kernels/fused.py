"""`convolution.convolve` for CPUs: projection, sums and max fused in one kernel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np

from mtl.backend import tf
from mtl.ops.convolution import Convolution, Packed, convolve, convolve_in_float16, tap_offsets
from mtl.ops.kernels import loops
from mtl.ops.kernels.simd import LANES

MOST_THREADS = 8


def choose_convolution(*, float16: bool = False, core_ops: bool = False) -> Convolution:
    """The fastest one here, for training and for scoring. Exports always have core ops."""
    if float16:
        return convolve_in_float16
    return convolve if core_ops or tf.config.get_visible_devices("GPU") else convolve_fused


@cache
def _threads() -> tuple[int, ThreadPoolExecutor]:
    count = tf.config.threading.get_intra_op_parallelism_threads() or joblib.cpu_count()
    return min(count, MOST_THREADS), ThreadPoolExecutor(MOST_THREADS - 1, "mtl-kernel")


def _in_parallel(kernel: Callable[..., None], *arguments: np.ndarray) -> None:
    parts, pool = _threads()
    others = [pool.submit(kernel, part, parts, *arguments) for part in range(1, parts)]
    try:
        kernel(0, parts, *arguments)
    finally:
        for other in others:
            other.result()


def _forward(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, taps, _, lengths, _, bounds = inputs
    maxima = np.empty((len(lengths), len(bounds) - 1, taps.shape[1]), np.float32)
    winners = np.empty((len(bounds) - 1, taps.shape[1], len(lengths)), np.uint32)
    _in_parallel(loops.forward, *inputs, maxima, winners)
    return maxima, winners


def _backward(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gradients = np.empty_like(inputs[0]), np.empty_like(inputs[1])
    _in_parallel(loops.backward, *inputs, *gradients)
    return gradients


def convolve_fused(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    if (missing := LANES - taps.shape[2]) > 0:
        vectors = tf.pad(vectors, [[0, 0], [0, missing]])
        taps = tf.pad(taps, [[0, 0], [0, 0], [0, missing]])
    layout = [index, batch.lengths, tap_offsets(widths), np.cumsum([0, *widths], dtype=np.int32)]

    @tf.custom_gradient
    def run(vectors: tf.Tensor, taps: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        inputs = [vectors, taps, *layout]
        maxima, winners = tf.numpy_function(
            _forward, inputs, [tf.float32, tf.uint32], stateful=False
        )
        maxima.set_shape([None, len(widths), taps.shape[1]])

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            arguments = [*inputs, tf.transpose(upstream, [1, 2, 0]), winners]
            gradients = tf.numpy_function(_backward, arguments, [tf.float32] * 2, stateful=False)
            gradients[0].set_shape(vectors.shape)
            gradients[1].set_shape(taps.shape)
            return gradients

        return maxima, backward

    return run(vectors, taps)

"""`convolution.convolve` for CPUs: projection, sums and max fused in one kernel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np

from mtl.backend import tf
from mtl.model import kernels
from mtl.model.convolution import Convolution, Packed, convolve, tap_offsets
from mtl.model.simd import LANES

MOST_THREADS = 8


def fastest() -> Convolution:
    return convolve if tf.config.get_visible_devices("GPU") else convolve_fused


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
    _in_parallel(kernels.forward, *inputs, maxima, winners)
    return maxima, winners


def _backward(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gradients = np.empty_like(inputs[0]), np.empty_like(inputs[1])
    _in_parallel(kernels.backward, *inputs, *gradients)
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

"""`convolution.convolve` for CPUs: projection, sums and max fused in one kernel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.ops.convolution import Convolution, Packed, convolve, convolve_in_float16, tap_offsets
from mtl.ops.kernels import loops
from mtl.ops.kernels.simd import LANES
from mtl.ops.tracing import thread_count

MOST_THREADS = 8


def choose_convolution(*, float16: bool = False, core_ops: bool = False) -> Convolution:
    """Return the fastest convolution on this machine, for training and for scoring.

    `float16` asks for mixed precision, and `core_ops` rules out the fused kernel. Exports always
    use core ops.
    """
    if float16:
        return convolve_in_float16
    if core_ops or tf.config.get_visible_devices("GPU"):
        return convolve
    return convolve_fused


@cache
def _threads() -> tuple[int, ThreadPoolExecutor]:
    """Return how many threads share a kernel's work, and a pool for all but the calling one."""
    return min(thread_count(), MOST_THREADS), ThreadPoolExecutor(MOST_THREADS - 1, "mtl-kernel")


def _in_parallel(kernel: Callable[..., None], *arguments: np.ndarray) -> None:
    """Run each share of `kernel` on a thread of its own, and wait for all of them."""
    parts, pool = _threads()
    others = [pool.submit(kernel, part, parts, *arguments) for part in range(1, parts)]
    try:
        kernel(0, parts, *arguments)
    finally:
        for other in others:
            other.result()


def _forward(
    vectors: np.ndarray,
    taps: np.ndarray,
    index: np.ndarray,
    lengths: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `maxima` and the `winners` of `loops.forward`."""
    texts = len(lengths)
    widths = len(bounds) - 1
    filters = taps.shape[1]
    maxima = np.empty((texts, widths, filters), np.float32)
    winners = np.empty((widths, filters, texts), np.uint32)
    _in_parallel(loops.forward, vectors, taps, index, lengths, offsets, bounds, maxima, winners)
    return maxima, winners


def _backward(
    vectors: np.ndarray, taps: np.ndarray, *others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `vectors` and `taps`. `others` are passed on to `loops.backward`."""
    to_vectors = np.empty_like(vectors)
    to_taps = np.empty_like(taps)
    _in_parallel(loops.backward, vectors, taps, *others, to_vectors, to_taps)
    return to_vectors, to_taps


def convolve_fused(
    vectors: tf.Tensor, index: tf.Tensor, taps: tf.Tensor, batch: Packed, widths: Sequence[int]
) -> tf.Tensor:
    """Return what `convolve` does, computed by the numba kernels, gradients included."""
    missing = LANES - taps.shape[2]  # the kernels need at least LANES dimensions
    if missing > 0:
        vectors = tf.pad(vectors, [[0, 0], [0, missing]])
        taps = tf.pad(taps, [[0, 0], [0, 0], [0, missing]])
    offsets = tap_offsets(widths)
    bounds = np.cumsum([0, *widths], dtype=np.int32)

    @tf.custom_gradient
    def run(vectors: tf.Tensor, taps: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        inputs = [vectors, taps, index, batch.lengths, offsets, bounds]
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

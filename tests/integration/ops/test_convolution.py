"""Both packed convolutions, held against a plain one on each text by itself."""

import numpy as np
import pytest

from mtl.backend import tf
from mtl.ops.convolution import convolve, pack
from mtl.ops.kernels import fused

PATHS = pytest.mark.parametrize("convolution", [convolve, fused.convolve_fused])


def plain(table, taps, texts, widths):
    kernels = [tf.transpose(k, [0, 2, 1]) for k in tf.split(taps, widths)]
    return tf.stack(
        [
            [
                tf.reduce_max(tf.nn.conv1d(tf.gather(table, [ids]), k, 1, "SAME")[0], 0)
                for k in kernels
            ]
            for ids in texts
        ]
    )


def packed(convolution, table, taps, texts, widths):
    batch = pack(
        tf.constant(np.concatenate(texts), tf.int32), tf.constant(list(map(len, texts))), 20
    )
    return convolution(tf.gather(table, batch.words), batch.word, taps, batch, widths)


def with_gradients(function, table, taps, *arguments):
    with tf.GradientTape() as tape:
        tape.watch([table, taps])
        values = function(table, taps, *arguments)
        weighted = values * np.random.default_rng(1).normal(size=values.shape).astype("f")
    return [values, *map(tf.convert_to_tensor, tape.gradient(weighted, [table, taps]))]


def problem(widths, filters, dim):
    random = np.random.default_rng(0)
    table, taps = (
        tf.constant(random.normal(size=s), tf.float32)
        for s in [(20, dim), (sum(widths), filters, dim)]
    )
    texts = [random.integers(20, size=n).tolist() for n in (1, 30, 2, 7, 4)] + [[3] * 12]
    return table, taps, texts, widths


@PATHS
@pytest.mark.parametrize("shape", [([2, 3, 5], 7, 5), ([1, 4], 70, 75), ([3], 32, 64)])
def test_values_and_gradients_equal_a_plain_convolution(convolution, shape):
    found = with_gradients(lambda *a: packed(convolution, *a), *problem(*shape))
    for ours, expected in zip(found, with_gradients(plain, *problem(*shape)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


@PATHS
def test_padding_never_wins_a_max(convolution):
    # Every real window is negative, so a window of zeros would win.
    values = packed(convolution, tf.ones([20, 4]), -tf.ones([5, 1, 4]), [[2], [2] * 9], [5])
    assert values.numpy().ravel().tolist() == [-4, -12]


def test_the_fused_result_does_not_depend_on_the_number_of_threads(monkeypatch):
    def run():
        return with_gradients(lambda *a: packed(fused.convolve_fused, *a), *problem([2, 3], 70, 75))

    one, pool = run(), fused._threads()[1]
    monkeypatch.setattr(fused, "_threads", lambda: (3, pool))
    for a, b in zip(one, run(), strict=True):
        np.testing.assert_array_equal(a, b)


def test_the_fused_max_does_not_hide_a_nan():
    table = tf.concat([tf.ones([19, 4]), tf.fill([1, 4], np.nan)], 0)
    values = packed(fused.convolve_fused, table, tf.ones([1, 1, 4]), [[2, 19, 2], [2]], [1])
    np.testing.assert_array_equal(values.numpy().ravel(), [np.nan, 4])

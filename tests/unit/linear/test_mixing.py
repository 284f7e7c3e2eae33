import numpy as np
import pytest

from mtl.core.objectives.one_label import OneLabel
from mtl.linear.mixing import fit_blend

PRIOR = {"network": np.array([0.5]), "ngrams": np.array([1.5])}


def test_the_blend_trusts_the_part_that_is_right_and_calibrates_it():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 5000))
    labels = (random.random(5000) < 1 / (1 + np.exp(-3 * signal))).astype(int)
    logits = {
        part: np.stack([np.zeros(5000), margin], 1)[:, :, None]
        for part, margin in (("network", noise), ("ngrams", signal))
    }
    found = fit_blend(OneLabel(), logits, labels, np.ones(5000), PRIOR)
    assert found.weights["network"] == pytest.approx([0], abs=0.15)
    assert found.weights["ngrams"] == pytest.approx([3], abs=0.15)


def test_a_bias_learns_how_common_each_class_is():
    labels = (np.arange(4000) % 4 > 0).astype(int)
    nothing = dict.fromkeys(PRIOR, np.zeros((4000, 2, 1)))
    found = fit_blend(OneLabel(), nothing, labels, np.ones(4000), PRIOR, with_bias=True)
    assert OneLabel().link(found.apply(nothing))[0] == pytest.approx([0.25, 0.75], abs=0.01)

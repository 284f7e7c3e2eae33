import numpy as np
import pytest

from mtl.core.objectives.objective import Objective
from mtl.linear.mixing import default_mix, fit_mix


def test_the_mix_trusts_the_part_that_is_right_and_calibrates_it():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 5000))
    labels = (random.random(5000) < 1 / (1 + np.exp(-3 * signal))).astype(int)
    parts = np.stack([np.zeros((5000, 2)), np.stack([noise, signal], 1)], 1)
    found = fit_mix(Objective(), parts, labels, np.ones(5000), default_mix(1), 4)
    assert found.weights == pytest.approx([0, 3], abs=0.15)


def test_a_bias_learns_how_common_each_class_is():
    labels, nothing = (np.arange(4000) % 4 > 0).astype(int), np.zeros((4000, 2, 2))
    found = fit_mix(Objective(), nothing, labels, np.ones(4000), default_mix(1), 4, with_bias=True)
    assert Objective().link(found.logits(nothing))[0] == pytest.approx([0.25, 0.75], abs=0.01)

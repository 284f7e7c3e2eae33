import numpy as np
import pytest

from mtl.preparing.vectors import continued_table


def test_new_words_are_mapped_into_the_earlier_space():
    random = np.random.default_rng(0)
    fresh, turn = random.normal(size=(503, 6)) * 3, random.normal(size=(6, 4))
    words = [str(n) for n in range(501)]
    table = continued_table((fresh @ turn)[:501], fresh, words, set(words[:-1]))
    assert table[:501] == pytest.approx((fresh @ turn)[:501], abs=1e-5)
    assert table[501] == pytest.approx((fresh @ turn)[501], abs=0.2)
    assert np.linalg.norm(table[502]) < 0.3

import numpy as np
import pytest

from mtl.core.task import Input
from mtl.linear.models import Linear
from mtl.ngrams import table
from mtl.ngrams.merge import merged
from mtl.ngrams.table import NgramTable, choose_ngrams

WORD, OTHER_WORD, TWO_WORDS, RARE_WORD = 8, 16, 25, 32  # a hash × 8, plus the kind


def test_the_commonest_ngrams_are_kept_and_words_before_phrases(monkeypatch):
    monkeypatch.setattr(table, "MOST_KEYS", 3)
    found = np.array([WORD] * 3 + [OTHER_WORD] * 2 + [TWO_WORDS, RARE_WORD])
    chosen = choose_ngrams(Input(), 3, 3, found, None)
    assert chosen["keys"].tolist() == [WORD, OTHER_WORD, RARE_WORD]
    assert chosen["scale"] == pytest.approx([1, 1.287682, 1.693147])


def test_with_two_classes_a_telling_ngram_counts_for_more():
    found, positive = np.repeat([WORD, OTHER_WORD, RARE_WORD], 4), np.zeros(12, bool)
    positive[:6] = True
    telling, even, _ = choose_ngrams(Input(), 2, 8, found, positive)["scale"]
    assert telling / even == pytest.approx((np.log(5) + 0.25) / 0.25)


def table_of(keys, scale):
    weights = {"keys": np.array(keys), "scale": np.float32(scale)}
    return NgramTable(input=Input(), characters=False, weights=weights)


@pytest.mark.parametrize(
    ("most", "keys", "kernel"),
    [(9, [8, 16, 24, 32], [1, 0, 3, -2]), (3, [16, 24, 32], [0, 3, -2])],
    ids=["room for all", "the lightest earlier one gives way"],
)
def test_merging_keeps_the_earlier_models_weights(monkeypatch, most, keys, kernel):
    monkeypatch.setattr(table, "MOST_KEYS", most)
    new = table_of([16, 32], [5, 5])
    earlier = Linear(np.float32([[1], [3], [-2]]), np.float32([0.5]))
    both, model = merged(new, table_of([8, 24, 32], [1, 1, 1]), earlier)
    assert both.weights["keys"].tolist() == keys
    assert both.weights["scale"].tolist() == [5 if key == 16 else 1 for key in keys]
    assert (model.kernel.ravel().tolist(), model.bias.tolist()) == (kernel, [0.5])

"""The features are graph ops, so that fitting and exports run the same code."""

import numpy as np
import pytest

from mtl.core.task import Input
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary.of(["red", "fox", "transfer", "transfers"])


def matrix(trained, asked, symmetric=False):
    def rows(texts):
        tuples = [row if isinstance(row, tuple) else (row,) for row in texts]
        return Rows.from_texts(tuples, Tokenizer("auto", 400), VOCABULARY)

    input = Input(isinstance(trained[0], tuple), symmetric)
    table = fit_table(input, rows(trained), VOCABULARY.stems, 3, None)
    return matrix_of(table, rows(asked)).toarray(), table.weights["keys"] % 8


def test_a_text_has_its_words_and_stems_in_runs_and_unit_length():
    (row,), kinds = matrix(["red fox ran"], ["red fox ran"])
    assert np.bincount(kinds).tolist() == [3, 2, 1, 3, 2]
    assert row == pytest.approx(np.array([1, 0.5, 0.3, 1, 0.5])[kinds] / np.sqrt(7.09))


def test_no_ngram_runs_from_one_text_into_the_next():
    assert np.bincount(matrix(["red", "fox"], ["red"])[1]).tolist() == [2, 0, 0, 2]


def test_a_repeated_word_counts_by_its_logarithm():
    (row,), _ = matrix(["red", "fox"], ["red red red fox"])
    assert row.max() / row.min() == pytest.approx(1 + np.log(3))


def test_another_form_of_a_word_shares_only_its_stem():
    (row,), kinds = matrix(["transfer"], ["transfers"])
    assert dict(zip(kinds.tolist(), row.tolist(), strict=True)) == {0: 0, 3: pytest.approx(1)}


@pytest.mark.parametrize("symmetric", [False, True])
def test_only_a_symmetric_pair_reads_alike_both_ways(symmetric):
    pair = ("red fox", "red owl sat")
    (ab, ba), _ = matrix([pair], [pair, pair[::-1]], symmetric)
    assert np.allclose(ab, ba, atol=1e-6) == symmetric


def test_characters_stay_within_a_word_and_make_half_of_the_length():
    texts, tokenizer = [("red ox",), ("",)], Tokenizer("auto", 400)
    rows = Rows.from_texts(texts, tokenizer, VOCABULARY).spelled(texts, tokenizer)
    table = fit_table(Input(), rows, VOCABULARY.stems, 3, None)
    row = matrix_of(table, rows).toarray()[0, table.weights["keys"] % 8 == 5]
    # " red " has 4 + 3 + 2 + 1 runs of 2 to 5 characters, and " ox " has 3 + 2 + 1.
    assert row == pytest.approx([32**-0.5] * 16)

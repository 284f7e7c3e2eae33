"""Which n-grams a model reads, and how much each counts."""

from dataclasses import dataclass

import numpy as np

from mtl.core.module import Module
from mtl.core.task import Input
from mtl.files import Arrays
from mtl.text.ngram_keys import KINDS

PAIR_SUMMARIES = 7 * KINDS
MOST_KEYS, MOST_WEIGHTS = 600_000, 4_000_000
# By kind. Naive Bayes ratios tell which phrases matter; without them, the many long n-grams would
# drown the words.
_KIND_WEIGHTS = np.array([1, 0.5, 0.3, 1, 0.5, 1])
_KIND_WEIGHTS_WITH_RATIOS = np.array([1, 1, 1, 0.5, 0.5, 1])


@dataclass(frozen=True, kw_only=True)
class NgramTable(Module):
    """The n-grams that are features. Its weights are:

    - `stems`: each word's stem, by id.
    - `keys` and `scale`: the n-grams' sorted hashes, and the factor of each.
    - `unseen`: the factor of an n-gram outside the table.
    - `centre`: for pairs, the mean of each measure of overlap.
    """

    kind = "ngram_table"
    tables = ("stems", "keys", "scale")
    input: Input
    characters: bool  # whether it has n-grams of characters too

    @property
    def width(self) -> int:
        """The number of features."""
        summaries = 2 * PAIR_SUMMARIES if self.input.pair else 0
        return len(self.weights["keys"]) * channels(self.input) + summaries


def channels(input: Input) -> int:
    """Return the number of features for each n-gram.

    A pair has what is common and what differs, and also on which side unless it is symmetric.
    """
    if not input.pair:
        return 1
    return 2 if input.symmetric else 3


def most_keys(input: Input, classes: int) -> int:
    """Return how many n-grams a table may have, so that a model's weights stay within bounds."""
    columns = 1 if classes == 2 else classes
    return min(MOST_KEYS, MOST_WEIGHTS // (channels(input) * columns))


def choose_ngrams(
    input: Input,
    classes: int,
    rows: int,
    found: np.ndarray,
    positive: np.ndarray | None,
    favoured: np.ndarray | None = None,
) -> Arrays:
    """Return a table's `keys`, `scale` and `unseen`, for the commonest n-grams of so many rows.

    `found` has each row's distinct keys, end to end. `positive` marks those from rows of the second
    of two classes, to favour the telling n-grams. `favoured` marks those of a task with few rows.
    """
    keys, frequency = np.unique(found, return_counts=True)
    # Among equally rare n-grams, single words and stems are likeliest to be seen again.
    length = np.array([1, 2, 3, 1, 2, 2])[keys % 8]
    rank = length - 4 * frequency
    if favoured is not None:
        rank[np.isin(keys, found[favoured])] -= 8
    kept = np.sort(np.argsort(rank, kind="stable")[: most_keys(input, classes)])
    keys, frequency = keys[kept], frequency[kept]
    scale = 1 + np.log((1 + rows) / (1 + frequency))
    if not input.pair:
        scale *= (_KIND_WEIGHTS if positive is None else _KIND_WEIGHTS_WITH_RATIOS)[keys % 8]
    if positive is not None:
        ordered = np.sort(found[positive])
        p = 1 + np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys, "left")
        q = 2 + frequency - p
        scale *= np.abs(np.log(p / p.sum() / (q / q.sum()))) + 0.25  # naive Bayes log ratio
    # An n-gram outside the table has no weight, but two texts can still have it in common.
    unseen = np.array(scale.max() if input.pair else 0, np.float32)
    if favoured is not None and not input.pair:
        # It counts towards a text's length, as those of a held-out row inside the table do.
        unseen = (_KIND_WEIGHTS * (1 + np.log((1 + rows) / 2))).astype(np.float32)
    return {"keys": keys, "scale": scale.astype(np.float32), "unseen": unseen}

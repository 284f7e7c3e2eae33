"""Which n-grams a model reads, and how much each counts."""

from dataclasses import dataclass

import numpy as np

from mtl.core.task import Input
from mtl.files import Arrays
from mtl.text.ngram_keys import KINDS

# The vocabulary's characters. Only models that read characters have it.
SPELLING = "ngrams/spelling"
PAIR_SUMMARIES = 7 * KINDS
MOST_KEYS, MOST_WEIGHTS = 600_000, 4_000_000
TABLES = ("stems", "ngrams/keys", "ngrams/scale", "ngrams/kernel")  # their lengths vary
INT8_AXES = {"ngrams/kernel": 0, "ngrams/scale": 0}
# By kind. Naive Bayes ratios tell which phrases matter; without them, the many long n-grams would
# drown the words.
_KIND_WEIGHTS = np.array([1, 0.5, 0.3, 1, 0.5, 1])
_KIND_WEIGHTS_WITH_RATIOS = np.array([1, 1, 1, 0.5, 0.5, 1])


@dataclass(frozen=True)
class NgramTable:
    input: Input
    arrays: Arrays  # the weights that `features` reads

    @property
    def width(self) -> int:
        """The number of features."""
        summaries = 2 * PAIR_SUMMARIES if self.input.pair else 0
        return len(self.arrays["ngrams/keys"]) * channels(self.input) + summaries


def channels(input: Input) -> int:
    """Features for each n-gram. A pair has what is common, what differs, and in which direction."""
    return 3 - input.symmetric if input.pair else 1


def most_keys(input: Input, classes: int) -> int:
    return min(MOST_KEYS, MOST_WEIGHTS // (channels(input) * (1 if classes == 2 else classes)))


def choose_ngrams(
    input: Input,
    classes: int,
    rows: int,
    found: np.ndarray,
    positive: np.ndarray | None,
    favoured: np.ndarray | None = None,
) -> Arrays:
    """Keep the commonest. `found` has each row's distinct keys, end to end.

    `positive` marks those from rows of the second of two classes, to favour the telling n-grams.
    `favoured` marks those of a task with few rows.
    """
    keys, frequency = np.unique(found, return_counts=True)
    # Among equally rare n-grams, single words and stems are likeliest to be seen again.
    length = np.array([1, 2, 3, 1, 2, 2])[keys % 8]
    rank = length - 4 * frequency
    if favoured is not None:
        rank -= 8 * np.isin(keys, found[favoured])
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
    return {"ngrams/keys": keys, "ngrams/scale": scale.astype(np.float32), "ngrams/unseen": unseen}

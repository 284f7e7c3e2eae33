"""Which rows are copies or near copies of each other, found in time linear in the rows.

Two texts are near copies if their plain words are equal, or if they share most of their bigrams.
docs/inputs.md states the rule for users.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtl.data.sketches import Sketches

# The bigrams that near copies share, as a part of the shorter text's and of the longer one's.
SHARE_OF_SHORTER, SHARE_OF_LONGER = 0.7, 0.5
# In a shorter text one word can change the meaning, so it must stand whole in the other.
LONG_WORDS = 16
# A still shorter text stands in others by chance.
FEWEST_WORDS = 8
# In a text shorter than this, one word more at an end can change the meaning too.
COMMAND_WORDS = 12
# A bigram in more texts than this, or than this share of one task's, is boilerplate.
BOILERPLATE_TEXTS, BOILERPLATE_SHARE = 50, 0.1
# A text with no more bigrams beside its boilerplate is a form letter, with its blanks filled in.
BLANK_BIGRAMS = 8
# So many texts of a task are what it is about, or a chain whose ends have nothing in common.
LARGEST_SHARE = 1 / 3
FEW_TEXTS = 10  # are never boilerplate or a chain, however small the task
_PROBES = 12  # a text is compared only with those that share two of its lowest so many bigrams
_BLOCK = 20_000


class Copies(NamedTuple):
    """Numbers that are equal for near copies. Without any, a text or row has its own hash."""

    rows: np.ndarray  # [rows]; pairs are near copies if both their texts are
    first: np.ndarray  # [rows]: of each row's first text
    last: np.ndarray  # [rows]: of its second text, or of its only one


class _Lists:
    """Lists of numbers, end to end. SciPy's sparse matrices would slow the start of `mtl check`."""

    def __init__(self, values: np.ndarray, sizes: np.ndarray) -> None:
        self.values, self.sizes = values, sizes
        self._ends = np.cumsum(sizes, dtype=np.int64)

    def owners(self) -> np.ndarray:
        """For each value: the number of its list."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def places(self) -> np.ndarray:
        """For each value: its place within its list."""
        return np.arange(len(self.values)) - np.repeat(self._ends - self.sizes, self.sizes)

    def where(self, mask: np.ndarray) -> "_Lists":
        """The same lists with only the values in this mask."""
        kept_before = np.concatenate([[0], np.cumsum(mask)])
        return _Lists(self.values[mask], np.diff(kept_before[self._ends], prepend=0))

    def __getitem__(self, numbers: np.ndarray) -> "_Lists":
        sizes = self.sizes[numbers]
        shifts = np.repeat(self._ends[numbers] - np.cumsum(sizes, dtype=np.int64), sizes)
        return _Lists(self.values[shifts + np.arange(len(shifts))], sizes)


def find_copies(parts: Sequence[Sketches]) -> list[Copies]:
    """The near copies within and among the parts, such as a corpus's tasks. One result for each."""
    every = Sketches.joined(parts)
    part_of = np.repeat(np.arange(len(parts)), [len(part.exact) for part in parts])
    texts = _lowest(every.exact, _clusters(every, part_of))
    ends = np.cumsum(every.sides, dtype=np.int64)
    first, last = texts[ends - every.sides], texts[ends - 1]
    first_number, last_number = (np.unique(x, return_inverse=True)[1] for x in (first, last))
    combined = (first_number * len(every) + last_number) * 2 + every.sides
    rows = _lowest(every.hashes[:, 0], np.unique(combined, return_inverse=True)[1])
    bounds = np.cumsum([len(part) for part in parts])[:-1]
    by_part = (np.split(numbers, bounds) for numbers in (rows, first, last))
    return [Copies(*found) for found in zip(*by_part, strict=True)]


def groups_of(named: Sequence[int] | np.ndarray, copies: Copies) -> np.ndarray:
    """Each row's group: the hash of its `group` cell or, where that is 0, `Copies.first`."""
    return np.where(np.asarray(named) != 0, named, copies.first)


def _lowest(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """For each value, the lowest of its cluster. That does not depend on the rows' order."""
    lowest = np.full(cluster.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(lowest, cluster, values)
    return lowest[cluster]


def _clusters(sketches: Sketches, part_of: np.ndarray) -> np.ndarray:
    """A number for each text. A cluster that is too large falls back on a stricter rule."""
    same_text = np.unique(sketches.exact, return_inverse=True)[1]
    plain = _lowest(sketches.plain, same_text)  # spacing can change a text's words
    _, first, same_words = np.unique(plain, return_index=True, return_inverse=True)
    members = _members(same_words, part_of)
    numbered = np.searchsorted(np.unique(sketches.bigrams), sketches.bigrams).astype(np.int32)
    bigrams, words = _Lists(numbered, sketches.sizes)[first], sketches.words[first]
    telling = _telling(bigrams, members)
    similar, forms = _similar(bigrams, words, telling), _same_form(bigrams, words, telling)
    cluster = _components(len(first), *np.hstack([similar, forms]))[same_words]
    texts = _members(same_text, part_of)
    for stricter in (_components(len(first), *similar)[same_words], same_words, same_text):
        of_text = np.zeros(len(cluster), np.int64)
        of_text[same_text] = cluster
        too_large = [_frequent(of_text[own], LARGEST_SHARE * len(own)) for own in texts]
        dissolved = np.isin(cluster, np.concatenate(too_large))
        cluster = np.where(dissolved, cluster.max(initial=0) + 1 + stricter, cluster)
    return cluster


def _members(numbers: np.ndarray, part_of: np.ndarray) -> list[np.ndarray]:
    """The distinct numbers in each part."""
    return [np.unique(own) for own in np.split(numbers, np.flatnonzero(np.diff(part_of)) + 1)]


def _frequent(values: np.ndarray, most: float) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts > max(most, FEW_TEXTS)]


def _telling(bigrams: _Lists, members: list[np.ndarray]) -> np.ndarray:
    """For each bigram: whether it is no boilerplate."""
    telling = np.bincount(bigrams.values) <= BOILERPLATE_TEXTS
    for own in members:
        telling[_frequent(bigrams[own].values, BOILERPLATE_SHARE * len(own))] = False
    return telling


def _same_form(bigrams: _Lists, words: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """[2, links] between the letters of a form that is so common that all of it is boilerplate."""
    boilerplate = bigrams.where(~telling[bigrams.values])
    # A long text has only a sample of its bigrams here.
    blanks = (bigrams.sizes - boilerplate.sizes) * (words - 1) / bigrams.sizes.clip(1)
    is_letter = (words >= LONG_WORDS) & (blanks <= BLANK_BIGRAMS) & (boilerplate.sizes >= 3)
    letters = np.flatnonzero(is_letter)
    of_letters = boilerplate[letters]
    lowest = of_letters.where(of_letters.places() < 3).values.reshape(-1, 3)
    found = [np.zeros((2, 0), int)]
    # Each is compared with one other letter that has the same two of its lowest bigrams.
    for two in ([0, 1], [1, 2]):
        _, first, form = np.unique(lowest[:, two], axis=0, return_index=True, return_inverse=True)
        a, b = letters, letters[first[form.ravel()]]
        shared = _repeated(len(a), bigrams[a], bigrams[b]).sizes
        similar = shared >= SHARE_OF_SHORTER * np.maximum(bigrams.sizes[a], bigrams.sizes[b])
        found.append(np.stack([a[similar], b[similar]]))
    return np.hstack(found)


def _similar(bigrams: _Lists, words: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """[2, links] between texts that share most of their bigrams, and of their telling ones."""
    texts_with = np.bincount(bigrams.values)
    sizes, telling_sizes = bigrams.sizes, bigrams.where(telling[bigrams.values]).sizes
    usable = (telling & (texts_with > 1))[bigrams.values] & np.repeat(words >= FEWEST_WORDS, sizes)

    found = [np.zeros((2, 0), int)]
    for a, b in _candidates(bigrams.where(usable)):
        both = _repeated(len(a), bigrams[a], bigrams[b])
        shared, shared_telling = both.sizes, both.where(telling[both.values]).sizes
        shorter, longer = np.minimum(sizes[a], sizes[b]), np.maximum(sizes[a], sizes[b])
        fewer_words = np.minimum(words[a], words[b])
        mostly = (fewer_words >= LONG_WORDS) & (shared >= SHARE_OF_SHORTER * shorter)
        adds_enough = (np.abs(words[a] - words[b]) > 1) | (fewer_words >= COMMAND_WORDS)
        contained = (shared == shorter) & adds_enough
        fewer_telling, more_telling = np.sort([telling_sizes[a], telling_sizes[b]], axis=0)
        # What the longer text adds does not count if it is boilerplate, as a disclaimer is.
        adds_little = (shared >= SHARE_OF_LONGER * longer) | (
            shared_telling >= SHARE_OF_LONGER * more_telling
        )
        beyond_boilerplate = shared_telling >= SHARE_OF_LONGER * fewer_telling
        similar = (mostly | contained) & adds_little & beyond_boilerplate
        found.append(np.stack([a[similar], b[similar]]))
    return np.hstack(found)


def _candidates(bigrams: _Lists) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs worth comparing, a block at a time. No bigram is boilerplate, so a text has few."""
    probes = bigrams.where(bigrams.places() < _PROBES)
    order = np.argsort(probes.values, kind="stable")
    texts_with = _Lists(probes.owners()[order], np.bincount(probes.values))
    count = len(probes.sizes)
    for start in range(0, count, _BLOCK):
        block = probes[np.arange(start, min(start + _BLOCK, count))]
        others = texts_with[block.values]
        a, b = start + np.repeat(block.owners(), others.sizes), others.values
        pairs, common = np.unique((a * count + b)[a < b], return_counts=True)
        pairs = pairs[common > 1]
        for at in range(0, len(pairs), _BLOCK):
            yield np.divmod(pairs[at : at + _BLOCK], count)


def _repeated(count: int, first: _Lists, second: _Lists) -> _Lists:
    """For each of `count` places: the values that both have there."""
    keys = np.sort(np.concatenate([(x.owners() << 32) + x.values for x in (first, second)]))
    owners, values = np.divmod(keys[1:][keys[1:] == keys[:-1]], 1 << 32)
    return _Lists(values, np.bincount(owners, minlength=count))


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each of `count` texts: the first one that the links from `a` to `b` join it to."""
    root = np.arange(count)
    while (root[a] != root[b]).any():
        np.minimum.at(root, np.maximum(root[a], root[b]), np.minimum(root[a], root[b]))
        while (root != root[root]).any():
            root = root[root]
    return root

"""Which rows are copies or near copies of each other, found in time linear in the rows.

Two texts are near copies in these cases, and two pairs are if both their texts are:

- They have the same words, apart from case, punctuation, emoji, links, mentions, hashtags at the
  end, a leading `RE:`, `Fwd:` or `RT`, and a `Hi` or `Thanks`.
- One has at least 8 words, and the other adds two or more to its ends; from 12 words on, one will
  do. It must not more than double the text, except with a common footer.
- Both have at least 16 words. They share 70% of the shorter one's pairs of neighbouring words, and
  half of the longer one's.

Words that stand in more than 50 texts, or in more than ten and a tenth of a task's, are
boilerplate. Sharing that makes no near copies, unless it is nearly all that they have, as in a form
letter. Near copies that would make up more than ten texts and a third of a task's count as
different texts, so that neither one form nor a chain of small changes makes one group of a corpus.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtl.data.sketches import Sketches

# The bigrams that near copies share, as a part of the shorter text's and of the longer one's.
SHARE_OF_SHORTER = 0.7
SHARE_OF_LONGER = 0.5
# In a text of fewer words, one word can change the meaning, so it must stand whole in the other.
LONG_WORDS = 16
# A text of fewer words than this stands in others by chance.
FEWEST_WORDS = 8
# In a text shorter than this, one word more at an end can change the meaning too.
COMMAND_WORDS = 12
# A bigram in more texts than this, or than this share of one task's, is boilerplate.
BOILERPLATE_TEXTS = 50
BOILERPLATE_SHARE = 0.1
# A text with at most this many bigrams beside its boilerplate is a form letter, filled in.
BLANK_BIGRAMS = 8
# A cluster with more than this share of a task's texts is not a set of copies. It is the task's
# subject, or a chain of similar texts whose ends have nothing in common.
LARGEST_SHARE = 1 / 3
# Up to this many texts are never taken for boilerplate or a chain, however small the task.
FEW_TEXTS = 10
# A text's probes are this many of its lowest bigrams. It is compared only with texts that share
# two of them.
_PROBES = 12
_BLOCK = 20_000  # how many texts, or pairs of texts, are handled at once


class Copies(NamedTuple):
    """Cluster numbers for rows and their texts, which are equal for near copies.

    A text or row without near copies has its own hash as its number.
    """

    rows: np.ndarray  # [rows]; pairs are near copies if both their texts are
    first: np.ndarray  # [rows]: the number of each row's first text
    last: np.ndarray  # [rows]: the number of its second text, or of its only one


class _Lists:
    """Lists of numbers, stored end to end in one array.

    SciPy's sparse matrices would do, but would slow the start of `mtl check`.
    """

    def __init__(self, values: np.ndarray, sizes: np.ndarray) -> None:
        self.values = values
        self.sizes = sizes
        self._ends = np.cumsum(sizes, dtype=np.int64)

    def owners(self) -> np.ndarray:
        """Return, for each value, the number of the list that it is in."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def places(self) -> np.ndarray:
        """Return, for each value, its place within its list."""
        return np.arange(len(self.values)) - np.repeat(self._ends - self.sizes, self.sizes)

    def where(self, mask: np.ndarray) -> "_Lists":
        """Return the same lists with only the values that `mask` marks."""
        kept_before = np.concatenate([[0], np.cumsum(mask)])
        return _Lists(self.values[mask], np.diff(kept_before[self._ends], prepend=0))

    def __getitem__(self, numbers: np.ndarray) -> "_Lists":
        """Return the lists that have these numbers, in that order."""
        sizes = self.sizes[numbers]
        shifts = np.repeat(self._ends[numbers] - np.cumsum(sizes, dtype=np.int64), sizes)
        return _Lists(self.values[shifts + np.arange(len(shifts))], sizes)


def find_copies(parts: Sequence[Sketches]) -> list[Copies]:
    """Find the near copies within and among `parts`, such as the tasks of a corpus.

    Return one `Copies` for each part. Their numbers can be compared across the parts.
    """
    every = Sketches.joined(parts)
    part_of = np.repeat(np.arange(len(parts)), [len(part.exact) for part in parts])
    texts = _lowest(every.exact, _clusters(every, part_of))
    ends = np.cumsum(every.sides, dtype=np.int64)
    first = texts[ends - every.sides]
    last = texts[ends - 1]
    # Two rows get the same key if their first texts, last texts and numbers of texts all agree.
    row_keys = (_ranks(first) * len(every) + _ranks(last)) * 2 + every.sides
    rows = _lowest(every.hashes[:, 0], _ranks(row_keys))

    found = []
    start = 0
    for part in parts:
        own = slice(start, start + len(part))
        found.append(Copies(rows=rows[own], first=first[own], last=last[own]))
        start = own.stop
    return found


def groups_of(named: Sequence[int] | np.ndarray, copies: Copies) -> np.ndarray:
    """Return each row's group.

    `named` has the hash of each row's `group` cell. Where that is 0, the group is `copies.first`.
    """
    return np.where(np.asarray(named) != 0, named, copies.first)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return the values numbered from 0 up, so that equal values have equal numbers."""
    return np.unique(values, return_inverse=True)[1]


def _numbered(bigrams: np.ndarray) -> np.ndarray:
    """Return the `_ranks` of 32-bit hashes. A sixteenth is ranked at a time, to save memory."""
    numbers = np.empty(len(bigrams), np.int32)
    sixteenth = (bigrams >> 28).astype(np.uint8)
    used = 0
    for part in range(16):
        chosen = np.flatnonzero(sixteenth == part)
        ranks = _ranks(bigrams[chosen])
        numbers[chosen] = used + ranks
        used += ranks.max(initial=-1) + 1
    return numbers


def _lowest(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Return, for each value, the lowest in its cluster, which no order of the rows changes."""
    lowest = np.full(cluster.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(lowest, cluster, values)
    return lowest[cluster]


def _clusters(sketches: Sketches, part_of: np.ndarray) -> np.ndarray:
    """Return a cluster number for each text. `part_of` has the number of each text's part."""
    same_text = _ranks(sketches.exact)
    plain = _lowest(sketches.plain, same_text)  # spacing can change a text's words
    # Of the texts that have the same plain words, only the first is compared with others.
    _, first, same_words = np.unique(plain, return_index=True, return_inverse=True)
    bigrams = _Lists(_numbered(sketches.bigrams), sketches.sizes)[first]
    words = sketches.words[first]

    telling = _telling(bigrams, _members(same_words, part_of))
    similar = _similar(bigrams, words, telling)
    forms = _same_form(bigrams, words, telling)
    cluster = _components(len(first), np.hstack([similar, forms]))[same_words]
    without_forms = _components(len(first), similar)[same_words]

    # A cluster that is too large falls back on ever stricter rules.
    texts_by_part = _members(same_text, part_of)
    for stricter in (without_forms, same_words, same_text):
        too_large = _in_large_cluster(cluster, same_text, texts_by_part)
        unused_number = cluster.max(initial=0) + 1
        cluster = np.where(too_large, unused_number + stricter, cluster)
    return cluster


def _in_large_cluster(
    cluster: np.ndarray, same_text: np.ndarray, texts_by_part: list[np.ndarray]
) -> np.ndarray:
    """Return, for each text, whether its cluster holds too many of some part's distinct texts."""
    of_distinct_text = np.zeros(len(cluster), np.int64)
    of_distinct_text[same_text] = cluster
    large = [_frequent(of_distinct_text[own], LARGEST_SHARE * len(own)) for own in texts_by_part]
    return np.isin(cluster, np.concatenate(large))


def _members(numbers: np.ndarray, part_of: np.ndarray) -> list[np.ndarray]:
    """Return the distinct numbers of each part."""
    return [np.unique(own) for own in np.split(numbers, np.flatnonzero(np.diff(part_of)) + 1)]


def _frequent(values: np.ndarray, most: float) -> np.ndarray:
    """Return the values that occur more than `most` times, and more than `FEW_TEXTS` times."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts > max(most, FEW_TEXTS)]


def _telling(bigrams: _Lists, members: list[np.ndarray]) -> np.ndarray:
    """Return, for each bigram, whether it is *telling*, which means that it is no boilerplate."""
    telling = np.bincount(bigrams.values) <= BOILERPLATE_TEXTS
    for own in members:
        telling[_frequent(bigrams[own].values, BOILERPLATE_SHARE * len(own))] = False
    return telling


def _same_form(bigrams: _Lists, words: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """Link the letters of a form that is so common that all of it is boilerplate.

    Return the numbers of the linked texts, as [2, links].
    """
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
        a = letters
        b = letters[first[form.ravel()]]
        shared = _intersections(bigrams[a], bigrams[b]).sizes
        similar = shared >= SHARE_OF_SHORTER * np.maximum(bigrams.sizes[a], bigrams.sizes[b])
        found.append(np.stack([a[similar], b[similar]]))
    return np.hstack(found)


def _similar(bigrams: _Lists, words: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """Link the texts that share most of their bigrams, and most of their telling ones.

    Return the numbers of the linked texts, as [2, links].
    """
    sizes = bigrams.sizes
    telling_sizes = bigrams.where(telling[bigrams.values]).sizes
    in_several_texts = np.bincount(bigrams.values) > 1
    usable = (telling & in_several_texts)[bigrams.values] & np.repeat(words >= FEWEST_WORDS, sizes)

    found = [np.zeros((2, 0), int)]
    for a, b in _candidates(bigrams.where(usable)):
        both = _intersections(bigrams[a], bigrams[b])
        shared = both.sizes
        shared_telling = both.where(telling[both.values]).sizes
        shorter = np.minimum(sizes[a], sizes[b])
        longer = np.maximum(sizes[a], sizes[b])
        fewer_words = np.minimum(words[a], words[b])
        fewer_telling = np.minimum(telling_sizes[a], telling_sizes[b])
        more_telling = np.maximum(telling_sizes[a], telling_sizes[b])

        mostly = (fewer_words >= LONG_WORDS) & (shared >= SHARE_OF_SHORTER * shorter)
        adds_enough = (np.abs(words[a] - words[b]) > 1) | (fewer_words >= COMMAND_WORDS)
        contained = (shared == shorter) & adds_enough
        # What the longer text adds does not count if it is boilerplate, as a disclaimer is.
        adds_little = (shared >= SHARE_OF_LONGER * longer) | (
            shared_telling >= SHARE_OF_LONGER * more_telling
        )
        beyond_boilerplate = shared_telling >= SHARE_OF_LONGER * fewer_telling
        similar = (mostly | contained) & adds_little & beyond_boilerplate
        found.append(np.stack([a[similar], b[similar]]))
    return np.hstack(found)


def _candidates(bigrams: _Lists) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the pairs of texts that share two probes, a block at a time, as two arrays.

    `bigrams` must hold no boilerplate, so that each text is in few pairs.
    """
    probes = bigrams.where(bigrams.places() < _PROBES)
    order = np.argsort(probes.values, kind="stable")
    texts_with = _Lists(probes.owners()[order], np.bincount(probes.values))
    count = len(probes.sizes)
    for start in range(0, count, _BLOCK):
        block = probes[np.arange(start, min(start + _BLOCK, count))]
        others = texts_with[block.values]
        a = start + np.repeat(block.owners(), others.sizes)
        b = others.values
        # A pair is packed into one number, so that it can be counted.
        pairs, common = np.unique((a * count + b)[a < b], return_counts=True)
        pairs = pairs[common > 1]
        for at in range(0, len(pairs), _BLOCK):
            yield np.divmod(pairs[at : at + _BLOCK], count)


def _intersections(first: _Lists, second: _Lists) -> _Lists:
    """Return the values that each list of `first` shares with the matching list of `second`."""
    # A key has the list's number in its high half, and the value in its low half.
    keys = np.sort(np.concatenate([(x.owners() << 32) + x.values for x in (first, second)]))
    in_both = keys[1:][keys[1:] == keys[:-1]]
    owners, values = np.divmod(in_both, 1 << 32)
    return _Lists(values, np.bincount(owners, minlength=len(first.sizes)))


def _components(count: int, links: np.ndarray) -> np.ndarray:
    """Return, for each of `count` texts, the first text that a chain of `links` joins it to."""
    a, b = links
    root = np.arange(count)
    while (root[a] != root[b]).any():
        np.minimum.at(root, np.maximum(root[a], root[b]), np.minimum(root[a], root[b]))
        while (root != root[root]).any():
            root = root[root]
    return root

"""The inner loops of `mtl.runtime.compiled`.

They are plain Python, which numba can compile but need not. Each is one function without helpers,
so that the same code runs either way.
"""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np

from mtl.runtime.familiarity import LEAST_RANK, UNKNOWN_WORDS
from mtl.text.ngram_keys import CHARACTERS, LONGEST, MULTIPLIER, PRIME
from mtl.text.vocabulary import VARIANTS

BUCKET_BITS = 12  # keys that differ only in so many low bits are looked for together
_SPACE = ord(" ")
_FAR = 20  # so many widths from a knot, a rank has risen wholly or not at all


def max_responses(
    kept: np.ndarray,
    fresh: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
    widths: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Raise `maxima` [texts, widths, filters] to each filter's largest response in each text.

    `kept` and `fresh` hold words' products with the taps, as [words, taps, filters]. `rows` has
    each token's row of `kept`. A negative one is a row of `fresh`, where -1 means the first.

    The open windows of each width take turns in its rows of `sums`, so a token's row is read once.
    Slices would double the time.
    """
    filters = maxima.shape[2]
    sums = np.empty((kept.shape[1], filters), np.float32)
    end = 0
    for text in range(len(lengths)):
        start, end = end, end + lengths[text]
        sums[:] = 0
        for at in range(start, end):
            if rows[at] >= 0:
                table = kept
                row = rows[at]
            else:
                table = fresh
                row = -1 - rows[at]
            step = at - start
            first = 0  # the first tap of the current width
            for number in range(len(widths)):
                width = widths[number]
                window = first + step % width
                for f in range(filters):
                    sums[window, f] = table[row, first, f]
                for tap in range(1, width):
                    window = first + (step - tap) % width
                    for f in range(filters):
                        sums[window, f] += table[row, first + tap, f]
                # A window counts once it is whole or the text ends, if its centre is in the text.
                centre = (width - 1) // 2
                lowest = centre if at == end - 1 else width - 1
                for tap in range(lowest, min(width, centre + step + 1)):
                    window = first + (step - tap) % width
                    for f in range(filters):
                        new = sums[window, f]
                        best = maxima[text, number, f]
                        maxima[text, number, f] = new if new > best else best
                first += width


def ngram_keys(
    ids: np.ndarray,
    lengths: np.ndarray,
    stems: np.ndarray,
    characters: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the n-gram keys of all texts end to end, and where each text's keys end.

    `ids` and `characters` hold all texts end to end, and `lengths` and `sizes` say how many of them
    each text has. `stems` has the stem of each id in the vocabulary.
    """
    keys = np.empty(5 * len(ids) + (LONGEST - 1) * len(characters), np.int64)
    ends = np.empty(len(lengths), np.int64)
    symbols = np.empty((2, len(ids)), np.int64)  # each token's id, and its stem
    for at in range(len(ids)):
        word = ids[at]
        symbols[0, at] = word
        symbols[1, at] = stems[word] if word < len(stems) else (word - len(stems)) // VARIANTS
    count = 0  # of the keys so far
    end = 0  # of the current text, in `ids`
    last = 0  # and in `characters`
    for text in range(len(lengths)):
        start, end = end, end + lengths[text]
        for kind in range(2):  # runs of 1 to 3 words, and of 1 or 2 stems
            for at in range(start, end):
                hashed = 0
                for n in range(min(3 - kind, end - at)):
                    hashed = (hashed + symbols[kind, at + n] + 1) * MULTIPLIER % PRIME
                    keys[count] = hashed * 8 + 3 * kind + n
                    count += 1

        # A run of characters stops at the first space after its start. Two spaces make no run.
        first, last = last, last + sizes[text]
        for at in range(first, last):
            hashed = (int(characters[at]) + 1) * MULTIPLIER % PRIME
            for n in range(1, LONGEST):
                code = int(characters[at + n]) if at + n < last else _SPACE
                if n > 1 or code != _SPACE or characters[at] != _SPACE:
                    hashed = (hashed + code + 1) * MULTIPLIER % PRIME
                    keys[count] = hashed * 8 + CHARACTERS
                    count += 1
                if code == _SPACE:
                    break
        ends[text] = count
    return keys, ends


def ngram_margins(
    keys: np.ndarray,
    ends: np.ndarray,
    buckets: np.ndarray,
    known: np.ndarray,
    scale: np.ndarray,
    unseen: np.ndarray,
    kernel: np.ndarray,
) -> np.ndarray:
    """Return the margins [texts, columns] for the `keys` and `ends` that `ngram_keys` gave.

    The features of words and those of characters are each scaled to unit length, and their margins
    are added.

    `known` has the model's keys, sorted, and `scale` and `kernel` have a row for each. `buckets`
    says where in `known` the keys with the same high bits begin. `unseen` has, for each kind, the
    scale of a key that is not known.
    """
    margins = np.zeros((len(ends), kernel.shape[1]))
    last = len(known) - 1
    end = 0
    for text in range(len(ends)):
        start, end = end, ends[text]

        # Count the text's keys in a hash table.
        room = 16
        while room < 3 * (end - start):
            room *= 2
        seen = np.full(room, -1, np.int32)
        counts = np.zeros(room, np.int32)
        places = np.empty(end - start, np.int64)  # where in `seen` each distinct key is
        slots = np.empty(end - start, np.int64)  # where in `known` it is, or -1
        distinct = 0
        for key in keys[start:end]:
            place = (key >> 3) & (room - 1)
            while seen[place] != key and seen[place] != -1:
                place = (place + 1) & (room - 1)
            places[distinct] = place
            distinct += seen[place] == -1  # a sum, since a branch here is hard to predict
            seen[place] = key
            counts[place] += 1

        # Find each distinct key in `known`. The first steps are short loops without branches, in
        # which the waits for memory overlap.
        for n in range(distinct):
            slots[n] = min(buckets[seen[places[n]] >> BUCKET_BITS], last)
        for _ in range(3):
            for n in range(distinct):
                slots[n] += (known[slots[n]] < seen[places[n]]) & (slots[n] < last)
        for n in range(distinct):
            key = seen[places[n]]
            slot = slots[n]
            while known[slot] < key and slot < last:
                slot += 1
            slots[n] = slot if known[slot] == key else -1

        # Add up the words' part and the characters' part, again without branching on `found`. An
        # unknown key adds to the length of the features, but not to the margins.
        squares = np.zeros(2)
        sums = np.zeros((2, kernel.shape[1]))
        for n in range(distinct):
            kind = seen[places[n]] & 7
            count = counts[places[n]]
            slot = max(slots[n], 0)
            part = 1 if kind == CHARACTERS else 0
            found = int(slots[n] >= 0)
            value = found * float(scale[slot]) + (1 - found) * float(unseen[kind])
            if count > 1:
                value *= 1 + math.log(count)
            squares[part] += value * value
            for column in range(kernel.shape[1]):
                sums[part, column] += found * value * float(kernel[slot, column])
        for part in range(2):
            margins[text] += sums[part] / math.sqrt(squares[part] + 1e-12)
    return margins


def familiarities(
    ids: np.ndarray,
    lengths: np.ndarray,
    usage: np.ndarray,
    confidence: np.ndarray,
    knots: np.ndarray,
    widths: np.ndarray,
    powers: np.ndarray,
) -> np.ndarray:
    """Return what `familiarity_of` gives for the `word_likeness` of texts that lie end to end.

    `knots` and `widths` have an entry for the likeness, the confidence and the joined signs.
    `powers` says how much the first two count.
    """
    found = np.zeros(len(lengths), np.float32)
    values = np.zeros(3)
    start = 0
    for text in range(len(lengths)):
        usual = 0.0
        for place in range(start, start + lengths[text]):
            usual += usage[min(ids[place], len(usage) - 1)]
        start += lengths[text]
        values[0] = usual / (lengths[text] + UNKNOWN_WORDS)
        values[1] = confidence[text]
        values[2] = 0
        for sign in range(3):
            below = 0.0
            for knot in knots[sign]:
                distance = (values[sign] - knot) / widths[sign]
                if distance > _FAR:
                    below += 1
                elif distance > -_FAR:
                    below += 1 / (1 + math.exp(-distance))
            rank = below / knots.shape[1]
            if sign < 2:
                values[2] += powers[sign] * math.log(rank + LEAST_RANK)
            else:
                found[text] = rank
    return found


INTERPRETED = SimpleNamespace(
    familiarities=familiarities,
    max_responses=max_responses,
    ngram_keys=ngram_keys,
    ngram_margins=ngram_margins,
)


@cache
def compiled_kernels() -> SimpleNamespace:
    """Return the functions of `INTERPRETED`, compiled by numba, under the same names."""
    from mtl.jit import compiled

    return SimpleNamespace(**{name: compiled(loop) for name, loop in vars(INTERPRETED).items()})

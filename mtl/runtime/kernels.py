"""The loops of `compiled`. They are plain Python, which numba can compile but need not."""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np

from mtl.text.ngram_keys import CHARACTERS, LONGEST, MULTIPLIER, PRIME
from mtl.text.vocabulary import VARIANTS

BUCKET_BITS = 12  # keys that differ only in so many low bits are looked for together
_SPACE = ord(" ")


def max_responses(
    kept: np.ndarray,
    fresh: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
    widths: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Each token has a row of `kept`, or one of `fresh` counted from -1: [taps, filters].

    The open windows of each width take turns in its rows of `sums`, so a token's row is read once.
    Slices would double the time.
    """
    filters, end = maxima.shape[2], 0
    sums = np.empty((kept.shape[1], filters), np.float32)
    for text in range(len(lengths)):
        start, end = end, end + lengths[text]
        sums[:] = 0
        for at in range(start, end):
            table, row = (kept, rows[at]) if rows[at] >= 0 else (fresh, -1 - rows[at])
            first, step = 0, at - start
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
                        new, best = sums[window, f], maxima[text, number, f]
                        maxima[text, number, f] = new if new > best else best
                first += width


def ngram_keys(
    ids: np.ndarray,
    lengths: np.ndarray,
    stems: np.ndarray,
    characters: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """All texts' keys, and where each text's end. `sizes` has each text's number of characters."""
    keys = np.empty(5 * len(ids) + (LONGEST - 1) * len(characters), np.int64)
    ends, symbols = np.empty(len(lengths), np.int64), np.empty((2, len(ids)), np.int64)
    for at in range(len(ids)):
        symbols[0, at] = word = ids[at]
        symbols[1, at] = stems[word] if word < len(stems) else (word - len(stems)) // VARIANTS
    count = end = last = 0
    for text in range(len(lengths)):
        start, end = end, end + lengths[text]
        for kind in range(2):  # runs of 1 to 3 words, and of 1 or 2 stems
            for at in range(start, end):
                hashed = 0
                for n in range(min(3 - kind, end - at)):
                    hashed = (hashed + symbols[kind, at + n] + 1) * MULTIPLIER % PRIME
                    keys[count] = hashed * 8 + 3 * kind + n
                    count += 1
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
    """[texts, columns]: the margins of words' features of unit length, plus those of characters'.

    `buckets` says where in the sorted `known` the keys with the same high bits begin.
    """
    margins, end, last = np.zeros((len(ends), kernel.shape[1])), 0, len(known) - 1
    for text in range(len(ends)):
        start, end = end, ends[text]
        room = 16
        while room < 3 * (end - start):
            room *= 2
        seen, counts = np.full(room, -1, np.int32), np.zeros(room, np.int32)
        places, slots = np.empty(end - start, np.int64), np.empty(end - start, np.int64)
        distinct = 0
        for key in keys[start:end]:
            place = (key >> 3) & (room - 1)
            while seen[place] != key and seen[place] != -1:
                place = (place + 1) & (room - 1)
            places[distinct] = place
            distinct += seen[place] == -1
            seen[place] = key
            counts[place] += 1
        # In short loops without branches, the waits for memory overlap.
        for n in range(distinct):
            slots[n] = min(buckets[seen[places[n]] >> BUCKET_BITS], last)
        for _ in range(3):
            for n in range(distinct):
                slots[n] += (known[slots[n]] < seen[places[n]]) & (slots[n] < last)
        for n in range(distinct):
            key, slot = seen[places[n]], slots[n]
            while known[slot] < key and slot < last:
                slot += 1
            slots[n] = slot if known[slot] == key else -1
        squares, sums = np.zeros(2), np.zeros((2, kernel.shape[1]))
        for n in range(distinct):
            kind, count, slot = seen[places[n]] & 7, counts[places[n]], max(slots[n], 0)
            part, found = int(kind == CHARACTERS), int(slots[n] >= 0)
            value = found * float(scale[slot]) + (1 - found) * float(unseen[kind])
            if count > 1:
                value *= 1 + math.log(count)
            squares[part] += value * value
            for column in range(kernel.shape[1]):
                sums[part, column] += found * value * float(kernel[slot, column])
        for part in range(2):
            margins[text] += sums[part] / math.sqrt(squares[part] + 1e-12)
    return margins


INTERPRETED = SimpleNamespace(
    max_responses=max_responses, ngram_keys=ngram_keys, ngram_margins=ngram_margins
)


@cache
def compiled_kernels() -> SimpleNamespace:
    from mtl.jit import compiled

    return SimpleNamespace(**{name: compiled(loop) for name, loop in vars(INTERPRETED).items()})

"""The numba kernels behind `fused`.

A kernel's work is divided into `parts` shares. One call does the share number `part`, and writes
only that. So threads need no lock, and the result does not depend on how many there are.

Both kernels read these arrays:

- `vectors` [count, dim] has the distinct input vectors, and `index` each token's row of it.
- `lengths` has each text's number of tokens.
- `taps` is [taps, filters, dim]. Those of width number w run from `bounds[w]` to `bounds[w + 1]`.
- `offsets` says how far from the window's centre each tap's token is.
"""

import numpy as np

from mtl.jit import compiled
from mtl.ops.kernels.simd import LANES, add, load, multiply_add, splat, store, where_above

TILE = 6  # vectors projected together


@compiled
def _zeros(rows: int) -> np.ndarray:
    """Return zeros of the shape [rows, LANES] that start on a cache line."""
    spare = np.zeros(rows * LANES + 16, np.float32)
    skip = np.intp(-np.intp(spare.ctypes.data) % 64 // 4)
    return spare[skip : skip + rows * LANES].reshape(rows, LANES)


@compiled
def _project(vectors: np.ndarray, panel: np.ndarray, out: np.ndarray, first_row: int) -> None:
    """Set `out[first_row + i]` to `vectors[i] @ panel`, for every i."""
    last = len(vectors) - 1
    for i in range(0, len(vectors), TILE):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        i4, i5 = min(i + 4, last), min(i + 5, last)
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
        for d in range(vectors.shape[1]):
            weights = load(panel, d * LANES)
            s0 = multiply_add(splat(vectors[i, d]), weights, s0)
            s1 = multiply_add(splat(vectors[i1, d]), weights, s1)
            s2 = multiply_add(splat(vectors[i2, d]), weights, s2)
            s3 = multiply_add(splat(vectors[i3, d]), weights, s3)
            s4 = multiply_add(splat(vectors[i4, d]), weights, s4)
            s5 = multiply_add(splat(vectors[i5, d]), weights, s5)
        for row, total in ((i, s0), (i1, s1), (i2, s2), (i3, s3), (i4, s4), (i5, s5)):
            store(out, (first_row + row) * LANES, total)


@compiled
def forward(
    part: int,
    parts: int,
    vectors: np.ndarray,
    taps: np.ndarray,
    index: np.ndarray,
    lengths: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    maxima: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Write each filter's largest response in each text, and the token at which it occurs.

    The results go to `maxima` [texts, widths, filters] and `winners` [widths, filters, texts]. One
    job takes LANES filters of one width, whose projections then stay in the cache.
    """
    count, dim = vectors.shape
    filters = taps.shape[1]
    projected = _zeros(count * np.max(bounds[1:] - bounds[:-1]))
    panel = _zeros(dim)
    result = _zeros(2)
    job = 0
    for width in range(len(bounds) - 1):
        for low in range(0, filters, LANES):
            job += 1
            if job % parts != part:
                continue
            lanes = min(LANES, filters - low)
            first, stop = bounds[width], bounds[width + 1]
            for tap in range(first, stop):
                for lane in range(lanes):
                    for d in range(dim):
                        panel[d, lane] = taps[tap, low + lane, d]
                _project(vectors, panel, projected, (tap - first) * count)
            end = 0
            for text in range(len(lengths)):
                start, end = end, end + lengths[text]
                best = splat(-np.inf)
                winner = splat(0.0)
                for centre in range(start, end):
                    total = splat(0.0)
                    leftmost = centre + offsets[first]
                    for at in range(max(leftmost, start), min(leftmost + stop - first, end)):
                        row = (at - leftmost) * count + index[at]
                        total = add(total, load(projected, row * LANES))
                    winner = where_above(total, best, splat(np.float32(centre - start)), winner)
                    best = where_above(total, best, total, best)
                store(result, 0, best)
                store(result, LANES, winner)
                for lane in range(lanes):
                    maxima[text, width, low + lane] = result[0, lane]
                    winners[width, low + lane, text] = start + np.int32(result[1, lane])


@compiled
def backward(
    part: int,
    parts: int,
    vectors: np.ndarray,
    taps: np.ndarray,
    index: np.ndarray,
    lengths: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    upstream: np.ndarray,
    winners: np.ndarray,
    to_vectors: np.ndarray,
    to_taps: np.ndarray,
) -> None:
    """Write the gradients of `vectors` and `taps` to `to_vectors` and `to_taps`.

    `upstream` is the gradient of the maxima, in the shape of `winners`. It flows only through the
    window that won each max.

    One job takes a block of LANES dimensions, and there must be at least that many. The last block
    may overlap the one before, whose thread then writes the same values.
    """
    count, dim = vectors.shape
    # `source` says where in `inputs` the vector under each tap of each window starts. Beyond a
    # text's ends, it points to a spare row.
    source = np.full((len(offsets), len(index)), count * LANES, np.uint32)
    for tap in range(len(offsets)):
        end = 0
        for length in lengths:
            start, end = end, end + length
            for centre in range(max(start, start - offsets[tap]), min(end, end - offsets[tap])):
                source[tap, centre] = index[centre + offsets[tap]] * LANES
    inputs = _zeros(count + 1)
    to_inputs = _zeros(count + 1)
    for block in range(part * LANES, dim, parts * LANES):
        low = min(block, dim - LANES)
        for i in range(count):
            store(inputs, i * LANES, load(vectors, i * dim + low))
            store(to_inputs, i * LANES, splat(0.0))
        for width in range(len(bounds) - 1):
            for tap in range(bounds[width], bounds[width + 1]):
                for f in range(taps.shape[1]):
                    place = (tap * taps.shape[1] + f) * dim + low
                    weights = load(taps, place)
                    to_weights = splat(0.0)
                    for text in range(len(lengths)):
                        at = source[tap, winners[width, f, text]]
                        gradient = splat(upstream[width, f, text])
                        to_weights = multiply_add(gradient, load(inputs, at), to_weights)
                        store(to_inputs, at, multiply_add(gradient, weights, load(to_inputs, at)))
                    store(to_taps, place, to_weights)
        for i in range(count):
            store(to_vectors, i * dim + low, load(to_inputs, i * LANES))

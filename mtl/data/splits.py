"""Stratified splits that keep a group of rows on one side."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mtl.data.sketches import text_hash

MOST_DEV_ROWS, ENOUGH_DEV_ROWS = 5_000, 100


def wanted_rows(size: float | None, rows: int) -> int:
    """Return how many of `rows` a `dev` or `test` setting asks for."""
    if size is None:
        return max(1, min(max(rows // 10, min(rows // 5, ENOUGH_DEV_ROWS)), MOST_DEV_ROWS))
    return size if isinstance(size, int) else max(1, round(size * rows))


def hold_out(
    labels: np.ndarray,
    groups: np.ndarray,
    count: int,
    seed: int,
    barred: np.ndarray | None = None,
    first: np.ndarray | None = None,
) -> np.ndarray:
    """Return a mask of about `count` rows in the labels' proportions. Each class keeps a row out.

    Groups are drawn in the order of a hash of their content, so the rows' order does not matter.
    One with a `barred` row is never drawn, and those with a `first` row are drawn before others.
    """
    keys, group_of, sizes = np.unique(_mix(groups, seed), return_inverse=True, return_counts=True)
    members = labels[np.argsort(group_of, kind="stable")].tolist()
    left = np.bincount(labels)
    exact = left * count / len(labels)
    quota = np.minimum(np.floor(exact).astype(int), np.maximum(left - 1, 0))
    neediest = np.argsort(quota - exact, kind="stable")
    quota[neediest[(quota < left - 1)[neediest]][: max(count - quota.sum(), 0)]] += 1

    taken = np.zeros(len(keys), bool)
    free = np.bincount(group_of, barred) == 0 if barred is not None else ~taken
    room = quota.tolist()
    remaining = left.tolist()
    missing = count
    bounds = np.concatenate([[0], np.cumsum(sizes)]).tolist()
    order = np.argsort(np.bincount(group_of, first) == 0, kind="stable")
    # First within each label's quota, then within the total, then one group too large for it.
    for stage in range(3):
        for group in order[(free & ~taken)[order]].tolist():
            if missing <= 0 or (stage == 2 and missing < count):
                break
            inside = members[bounds[group] : bounds[group + 1]]
            needs = Counter(inside) if len(inside) > 1 else {inside[0]: 1}
            if (
                all(remaining[label] > n for label, n in needs.items())
                and (stage > 0 or all(room[label] >= n for label, n in needs.items()))
                and (stage > 1 or len(inside) <= missing)
            ):
                taken[group] = True
                missing -= len(inside)
                for label, n in needs.items():
                    room[label] -= n
                    remaining[label] -= n
    return taken[group_of]


def hold_out_several(
    classes: Sequence[Sequence[int]],
    groups: np.ndarray,
    count: int,
    seed: int,
    barred: np.ndarray | None = None,
    first: np.ndarray | None = None,
) -> np.ndarray:
    """Return what `hold_out` does, where a row has any number of classes.

    The rarest class draws first, so that each with two rows or more gets one on both sides.
    """
    keys, group_of, sizes = np.unique(_mix(groups, seed), return_inverse=True, return_counts=True)
    inside: list[list[int]] = [[] for _ in keys]
    for group, found in zip(group_of.tolist(), classes, strict=True):
        inside[group] += found or [-1]  # rows without a class get their share too
    total = Counter(label for found in inside for label in found)
    held = Counter[int]()
    taken = np.zeros(len(keys), bool)
    missing = count
    free = np.bincount(group_of, barred) == 0 if barred is not None else ~taken
    order = np.argsort(np.bincount(group_of, first) == 0, kind="stable")
    offers: dict[int, list[int]] = {x: [] for x in sorted(total, key=lambda x: (total[x], x))}
    order = order[free[order]]
    for group in order:
        for label in set(inside[group]):
            offers[label].append(group)

    def draw(group: int, most_rows: float) -> None:
        nonlocal missing
        needs = Counter(inside[group])
        if (
            not taken[group]
            and sizes[group] <= most_rows
            and all(held[x] + n < total[x] for x, n in needs.items())
        ):
            taken[group] = True
            missing -= sizes[group]
            held.update(needs)

    # First a row for each class, then each one's share, then any, then one group too large.
    for share in (0, count / len(groups)):
        for label, offered in offers.items():
            for group in offered:
                if held[label] >= max(round(share * total[label]), 1) or not missing:
                    break
                draw(group, missing)
    for group in itertools.takewhile(lambda _: missing, order):
        draw(group, missing)
    for group in itertools.takewhile(lambda _: missing == count, order):
        draw(group, np.inf)
    return taken[group_of]


def _mix(values: np.ndarray, seed: int) -> np.ndarray:
    mixed = values.astype(np.int64).view(np.uint64) ^ np.uint64(text_hash(str(seed)) % 2**64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return mixed

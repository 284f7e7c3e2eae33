"""When two spellings are one label, and which labels of different tasks mean the same."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mtl.core.unicode import normalize

WHOLE_NUMBER = re.compile(r"([-+]?\d+)\.0+(e\+00)?", re.IGNORECASE)


# Marks of direction, spaces without width and the like, which come along when a word is pasted.
INVISIBLE = (
    "\u00ad\u061c\u180e\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
_UNSEEN = re.compile(f"[{INVISIBLE}\u200c\u200d\ufe0e\ufe0f]")  # these four belong to their word


def trimmed(cell: str) -> str:
    """Return the cell without the spaces and the invisible marks at its ends."""
    return cell.strip().strip(INVISIBLE).strip()


def label_key(spelling: str) -> str:
    """Return one key for spellings that differ only in case, in what is unseen, or as 1 and 1.0."""
    key = "".join(normalize("NFKC", spelling).casefold().split())
    if not key.isascii():
        key = _UNSEEN.sub("", key)
    whole = WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def classes_of(found: Sequence[str], places: Mapping[str, int]) -> tuple[int, ...]:
    """Return a row's labels as numbers. One that has no place gets the number after the last."""
    return tuple(sorted(places.get(label, len(places)) for label in found))


@dataclass(frozen=True)
class LabelMap:
    """For each of a task's classes: the same class of another task, pool or model, or -1."""

    classes: tuple[int, ...]
    others: int  # how many classes the other has

    @classmethod
    def by_name(cls, own: Sequence[str | None], other: Sequence[str | None]) -> "LabelMap":
        """Return the map between two lists of labels that matches those spelled alike."""
        places = {label_key(label): place for place, label in enumerate(other) if label}
        return cls(tuple(places.get(label_key(label or ""), -1) for label in own), len(other))

    @property
    def is_one_to_one(self) -> bool:
        """Whether both sides have just the same classes, in whatever order."""
        return sorted(self.classes) == list(range(self.others))

    def inverse(self) -> "LabelMap":
        """Return the map from the other's classes to the task's."""
        places = {other: own for own, other in enumerate(self.classes)}
        return LabelMap(tuple(places.get(c, -1) for c in range(self.others)), len(self.classes))

    def then(self, further: "LabelMap") -> "LabelMap":
        """Return the map that follows this one, and then `further`."""
        return LabelMap(tuple(further.send(np.array(self.classes)).tolist()), further.others)

    def send(self, targets: np.ndarray) -> np.ndarray:
        """Return the task's class numbers as the other's."""
        return np.array([*self.classes, -1])[targets]

    def fetch(self, columns: np.ndarray, missing: float = 0) -> np.ndarray:
        """Return a column for each of the task's classes, from one for each of the other's."""
        classes = np.array(self.classes)
        return np.where(classes >= 0, columns[..., classes], columns.dtype.type(missing))


@dataclass(frozen=True)
class Pool:
    """Tasks with labels in common, each with the map from its classes to the pool's."""

    maps: Mapping[str, LabelMap]
    matchable: bool = True  # as `can_match_labels` says of its tasks

    @classmethod
    def alone(cls, task: str, classes: int) -> "Pool":
        """Return the pool of one task."""
        return cls({task: LabelMap(tuple(range(classes)), classes)})

    @property
    def classes(self) -> int:
        """The number of the pool's classes."""
        return next(iter(self.maps.values())).others

    @property
    def is_whole(self) -> bool:
        """Whether one model of all its rows can serve each of its tasks."""
        return self.matchable and all(each.is_one_to_one for each in self.maps.values())

    def between(self, task: str, other: str) -> LabelMap:
        """Return the map from one task's classes to the other's."""
        if task == other:
            return Pool.alone(task, len(self.maps[task].classes)).maps[task]
        return self.maps[task].then(self.maps[other].inverse())

    def send(self, owner: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return rows' classes as those of a whole pool. `owner` names each row's task."""
        if len(self.maps) == 1:
            return targets
        pooled = targets.copy()
        for task, label_map in self.maps.items():
            pooled[owner == task] = label_map.send(targets[owner == task])
        return pooled


def pool_of(task: str, classes: int, pools: Sequence[Pool]) -> Pool:
    """Return the one of `pools` that has the task, or else a pool of the task alone."""
    return next((pool for pool in pools if task in pool.maps), Pool.alone(task, classes))


def whole_pool_of(task: str, classes: int, pools: Sequence[Pool]) -> Pool:
    """Return what `pool_of` does among the pools that are whole."""
    return pool_of(task, classes, [pool for pool in pools if pool.is_whole])

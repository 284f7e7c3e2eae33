"""From the paths that were given to each task's models, by version number."""

import re
from collections.abc import Sequence
from pathlib import Path

from mtl.errors import InputError
from mtl.files import SAVED_MODEL, real_path
from mtl.runtime.load import load
from mtl.runtime.model import Model

Versions = dict[int, Model]
_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)*)")  # such as 10, or 1.10


def _number(path: Path) -> int | None:
    """That of a version's folder, as TensorFlow Serving lays them out."""
    name = path.absolute().name
    return (
        int(name) if name.isascii() and name.isdigit() and (path / SAVED_MODEL).is_file() else None
    )


def oldest_first(paths: Sequence[Path]) -> list[Path]:
    """Paths that differ only in one number are put in its order. Any other keeps its place.

    A shell lists v10.pb before v9.pb.
    """
    pieces = [_NUMBER.split(str(path)) for path in paths]  # numbers stand at the odd places
    families: dict[tuple[str, ...], list[int]] = {}
    for place, own in enumerate(pieces):
        families.setdefault(tuple(own[::2]), []).append(place)
    ordered = list(paths)
    for places in families.values():
        numbers = {p: [tuple(map(int, x.split("."))) for x in pieces[p][1::2]] for p in places}
        # One number may stand twice, as in runs/9/v9.pb.
        differing = {
            values for values in zip(*numbers.values(), strict=True) if len(set(values)) > 1
        }
        if len(differing) == 1:
            for place, source in zip(places, sorted(places, key=numbers.__getitem__), strict=True):
                ordered[place] = paths[source]
    return ordered


def load_versions(paths: Sequence[Path]) -> dict[str, Versions]:
    """A task's models count from 1, as `oldest_first` has them, unless folders number them."""
    found: dict[str, list[tuple[Path, Model]]] = {}
    inside = set()
    for given in paths:
        children = sorted(p for p in given.glob("*") if _number(p) is not None)
        inside.update(children)
        for path in children or [given]:
            others = found.setdefault((model := load(path)).task, [])
            if any(real_path(path) == real_path(other) for other, _ in others):
                raise InputError(f"{path} is given twice. Leave one out.")
            others.append((path, model))
    served = {}
    for task, models in found.items():
        by_path = dict(models)
        models = [(path, by_path[path]) for path in oldest_first(list(by_path))]
        numbers = [number for path, _ in models if (number := _number(path)) is not None]
        # A lone version folder answers as version 1, like any lone model.
        if not numbers or (len(models) == 1 and models[0][0] not in inside):
            numbers = list(range(1, len(models) + 1))
        if len(set(numbers)) < len(models):
            raise InputError(
                f"The models of {task!r} need a version number each. Give either folders with "
                "different numbers, or only files, which count from 1."
            )
        served[task] = dict(zip(numbers, (model for _, model in models), strict=True))
    return served

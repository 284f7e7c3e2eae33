"""Loading the exports that were given, and numbering each task's versions."""

import re
from collections.abc import Sequence
from pathlib import Path

from mtl.errors import InputError
from mtl.files import SAVED_MODEL, real_path
from mtl.runtime.load import load
from mtl.runtime.model import Model

Versions = dict[int, Model]
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)*")  # such as 10, or 1.10


def _folder_version(path: Path) -> int | None:
    """Return the number of a version's folder, as TensorFlow Serving lays them out, or None."""
    folder = path.absolute().parent if path.name == SAVED_MODEL else path.absolute()
    name = folder.name
    if name.isascii() and name.isdigit() and (folder / SAVED_MODEL).is_file():
        return int(name)
    return None


def oldest_first(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` with those that differ only in one number put in the order of that number.

    Any other path keeps its place. This is needed because a shell lists v10.pb before v9.pb.
    """
    # A family is the places of the paths that are equal but for their numbers.
    families: dict[tuple[str, ...], list[int]] = {}
    for place, path in enumerate(paths):
        between_numbers = tuple(_NUMBER.split(str(path)))
        families.setdefault(between_numbers, []).append(place)
    ordered = list(paths)
    for places in families.values():
        family = [paths[place] for place in places]
        if _differ_in_one_number(family):
            for place, path in zip(places, sorted(family, key=_numbers_in), strict=True):
                ordered[place] = path
    return ordered


def _numbers_in(path: Path) -> list[tuple[int, ...]]:
    """Return the numbers in a path, each as a tuple, so that 1.10 comes after 1.9."""
    return [tuple(map(int, number.split("."))) for number in _NUMBER.findall(str(path))]


def _differ_in_one_number(family: Sequence[Path]) -> bool:
    """Return whether just one number varies. It may stand twice in a path, as in runs/9/v9.pb."""
    by_position = zip(*map(_numbers_in, family), strict=True)
    varying = {values for values in by_position if len(set(values)) > 1}
    return len(varying) == 1


def load_versions(paths: Sequence[Path]) -> dict[str, Versions]:
    """Load the exports at `paths`, and return each task's models by version number.

    A path is an export, or a folder of numbered version folders. A task's models count from 1, in
    the order of `oldest_first`, unless their folders number them.
    """
    by_task: dict[str, dict[Path, Model]] = {}
    for given in paths:
        children = sorted(path for path in given.glob("*/") if _folder_version(path) is not None)
        for path in children or [given]:
            model = load(path)
            models = by_task.setdefault(model.task, {})
            if any(real_path(path) == real_path(other) for other in models):
                raise InputError(f"{path} is given twice. Leave one out.")
            models[path] = model
    return {task: _numbered(task, models) for task, models in by_task.items()}


def _numbered(task: str, models: dict[Path, Model]) -> Versions:
    """Return one task's models by version number."""
    paths = oldest_first(list(models))
    numbers = [number for number in map(_folder_version, paths) if number is not None]
    if not numbers:
        numbers = list(range(1, len(paths) + 1))
    if len(set(numbers)) < len(paths):
        raise InputError(
            f"The models of {task!r} need a version number each. Give either folders with "
            "different numbers, or only files, which count from 1."
        )
    return {number: models[path] for number, path in zip(numbers, paths, strict=True)}

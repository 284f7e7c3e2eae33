"""What a set of records holds, and what it was made from. The manifest is written last."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mtl.config.load import map_paths
from mtl.config.schema import Config
from mtl.files import DamagedFile, check_version, content_hash, read_json, write_json

FORMAT_VERSION = 1
MANIFEST, WORDS, VECTORS = "manifest.json", "vocabulary.txt", "vectors.npz"
DEFAULT_DIM = 128
_TRAINING_ONLY = ("symmetric", "weight", "class_weights")


@dataclass
class TaskRecords:
    source: str  # the key under `tasks` that it comes from
    pair: bool
    labels: list[str]
    label_counts: list[int]  # in train
    columns: dict[str, Any]
    shards: dict[str, dict[str, int]]  # split: {file: rows}

    def rows(self, split: str) -> int:
        return sum(self.shards.get(split, {}).values())


@dataclass
class Manifest:
    inputs: dict[str, Any]
    dim: int
    tasks: dict[str, TaskRecords]
    warnings: list[str]
    checksums: dict[str, str]

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        stored = read_json(folder / MANIFEST)
        check_version(stored, FORMAT_VERSION, folder / MANIFEST)
        del stored["format_version"]
        stored["tasks"] = {name: TaskRecords(**task) for name, task in stored["tasks"].items()}
        return cls(**stored)


def by_content(config: Config) -> dict[str, Any]:
    """The config's plain form, with each path replaced by a hash of what is there."""
    plain = config.model_dump(mode="json")
    map_paths(plain, lambda path: f"sha256:{content_hash(Path(path))}")
    for task in plain["tasks"].values():
        for key, value in task.items():
            if isinstance(value, list) and len(value) == 1 and key != "labels":
                task[key] = value[0]
    return plain


def inputs_of(plain: dict[str, Any]) -> dict[str, Any]:
    """The part of `by_content` that decides what the records hold."""
    vectors = {key: plain["vectors"][key] for key in ("source", "dim", "max_words")}
    tasks = [
        [name, {key: value for key, value in task.items() if key not in _TRAINING_ONLY}]
        for name, task in plain["tasks"].items()
    ]
    return {
        "tasks": tasks,
        "text": plain["text"],
        "vectors": vectors,
        "split_seed": plain["split_seed"],
    }


def reusable(folder: Path, inputs: dict[str, Any]) -> Manifest | None:
    """The folder's manifest, if its records are whole and were made from `inputs`."""
    try:
        manifest = Manifest.read(folder)
    except DamagedFile:
        return None

    def settled(given: dict[str, Any]) -> dict[str, Any]:
        vectors = given["vectors"]
        auto = manifest.dim if vectors["source"].startswith("sha256:") else DEFAULT_DIM
        return given | {"vectors": vectors | {"dim": auto} if vectors["dim"] == "auto" else vectors}

    same = settled(manifest.inputs) == settled(inputs) and all(
        (folder / name).is_file() and content_hash(folder / name) == checksum
        for name, checksum in manifest.checksums.items()
    )
    return manifest if same else None

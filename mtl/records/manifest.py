"""What a set of records holds, and what it was made from. The manifest is written last."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mtl.config.load import encoder_name, map_paths
from mtl.config.schema import Config
from mtl.files import DamagedFile, check_version, content_hash, read_json, write_json
from mtl.runs.folder import MANIFEST, RunFolder

FORMAT_VERSION = 1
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
    taught: dict[str, int] = field(default_factory=dict)  # split: rows with a teacher's answer
    teacher_scores: dict[str, dict[str, float]] = field(default_factory=dict)  # on dev and test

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

    def identity(path: str) -> str:
        run = RunFolder(Path(path))  # a run is its kept models, whatever is logged or exported
        return f"sha256:{content_hash(run.path / 'kept' if run.is_run() else run.path)}"

    map_paths(plain, identity)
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
    inputs = {key: plain[key] for key in ("text", "split_seed", "teacher", "start_from")}
    if encoder_name(plain["teacher"]):
        inputs["teacher_tokens"] = plain["distill"]["max_tokens"]
        if plain["model"]["pools"] != "auto":
            inputs["teacher_pools"] = plain["model"]["pools"]
    elif plain["teacher"]:
        inputs["target"] = plain["target"]  # it can decide whom the teacher teaches
    return inputs | {"tasks": tasks, "vectors": vectors}


def reusable(
    folder: Path, inputs: dict[str, Any], ignoring: tuple[str, ...] = ()
) -> Manifest | None:
    """The folder's manifest, if its records are whole and were made from `inputs`."""
    try:
        manifest = Manifest.read(folder)
    except DamagedFile:
        return None

    def settled(given: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in given.items() if key not in ignoring}
        vectors = given["vectors"]
        auto = manifest.dim if vectors["source"].startswith("sha256:") else DEFAULT_DIM
        return given | {"vectors": vectors | {"dim": auto} if vectors["dim"] == "auto" else vectors}

    same = settled(manifest.inputs) == settled(inputs) and all(
        (folder / name).is_file() and content_hash(folder / name) == checksum
        for name, checksum in manifest.checksums.items()
    )
    return manifest if same else None

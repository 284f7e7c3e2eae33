"""What a set of records holds, and what it was made from. The manifest is written last."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import encoder_name
from mtl.core.objectives.kinds import objective_of
from mtl.core.scores import Scores
from mtl.core.stored import Stored, key
from mtl.core.task import Input, TaskSpec
from mtl.files import DamagedFile, content_hash
from mtl.text.tokenizer import Tokenizer

MANIFEST, WORDS, VECTORS, SEEN = "manifest.json", "vocabulary.txt", "vectors.npz", "seen.npz"
BACKBONE = "backbone.npz"
IDS, PUBLIC = ("ids", "ids_b"), ("public", "public_b")  # a record's features, for each of INPUTS
DEFAULT_DIM = 128
FORMAT_VERSION = 3
_TRAINING_ONLY = ("symmetric", "weight", "class_weights")


class TaskRecords(Stored):
    """What the records hold of one task."""

    source: str = key("source")  # the key under `tasks` that it comes from
    pair: bool = key("pair")
    labels: list[str] = key("labels")
    label_counts: list[int] = key("label_counts")  # in train
    columns: dict[str, Any] = key("columns")
    shards: dict[str, dict[str, int]] = key("shards", {})  # split: {file: rows}
    taught: dict[str, int] = key("taught", {})  # split: rows with a teacher's answer
    teacher_scores: dict[str, Scores] = key("teacher_scores", {})  # on dev and test
    objective: str | None = key("objective", None)
    # Of a task without labels. Its train and dev rows are then copies of these tasks'.
    labels_from: list[str] = key("labels_from", [])

    def own_split(self, split: str) -> str:
        """Return this split, or `unlabeled` if the split's texts are copies of other tasks'."""
        return "unlabeled" if self.labels_from and split != "test" else split

    def rows(self, split: str) -> int:
        """Return the number of rows in a split, which is 0 if the task lacks it."""
        return sum(self.shards.get(split, {}).values())

    def targets(self, classes: Sequence[Sequence[int]]) -> np.ndarray:
        """Return the targets of rows that have these classes."""
        return objective_of(self.objective).targets(classes, len(self.labels))

    def spec(self, name: str, symmetric: bool = False) -> TaskSpec:
        """Return what the task, under this name, reads and answers."""
        return TaskSpec(
            name=name,
            input=Input(self.pair, symmetric),
            labels=self.labels,
            objective=objective_of(self.objective),
        )


class Manifest(Stored):
    """manifest.json."""

    version = FORMAT_VERSION
    format_version: int = key("format_version", FORMAT_VERSION)  # the one that the file has
    inputs: dict[str, Any] = key("inputs")
    dim: int = key("dim")
    tasks: dict[str, TaskRecords] = key("tasks")
    warnings: list[str] = key("warnings")
    checksums: dict[str, str] = key("checksums")
    # The settings of a `Transformer`, whose weights are in BACKBONE.
    backbone: dict[str, Any] | None = key("backbone", None)
    rule: str = key("rule", "v1")  # the tokenizer's
    max_tokens: int | None = key("max_tokens", None)  # likewise; before version 3, the config's

    def tokenizer(self) -> Tokenizer:
        """Return the tokenizer that cut the rows into their ids."""
        text = self.inputs["text"]
        return Tokenizer(text["tokenizer"], self.max_tokens or text["max_tokens"], self.rule)


def inputs_of(plain: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a config, as `by_content` gives it, that decides what the records hold."""
    vectors = {k: plain["vectors"][k] for k in ("source", "dim", "max_words")}
    tasks = [[name, _reading_settings(task)] for name, task in plain["tasks"].items()]
    inputs = {k: plain[k] for k in ("split_seed", "teacher", "start_from")}
    inputs["text"] = {k: v for k, v in plain["text"].items() if (k, v) != ("rule", "v1")}
    if encoder_name(plain["teacher"]):
        inputs["teacher_tokens"] = plain["distill"]["max_tokens"]
        if plain["model"]["pools"] != "auto":
            inputs["teacher_pools"] = plain["model"]["pools"]
    elif plain["teacher"]:
        inputs["target"] = plain["target"]  # it can decide whom the teacher teaches
    if vectors["source"] == "auto":
        inputs["target"] = plain["target"]  # it decides whether corpus vectors pay
    if plain.get("backbone"):  # the target decides which other tasks are sampled
        inputs |= {"backbone": plain["backbone"], "target": plain["target"]}
    return inputs | {"tasks": tasks, "vectors": vectors}


def _reading_settings(task: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys that are not set, so that records still fit when a release adds one."""
    return {k: v for k, v in task.items() if k not in _TRAINING_ONLY and v not in (None, {})}


def reusable(folder: Path, inputs: dict[str, Any] | None) -> Manifest | None:
    """Return the folder's manifest, if its records are whole and, where given, made from `inputs`.

    Those of an earlier version are split by other rules, and serve only what began on them.
    """
    try:
        manifest = Manifest.read(folder / MANIFEST)
    except DamagedFile:
        return None
    if inputs is not None and manifest.format_version < Manifest.version:
        return None

    def with_dim(given: dict[str, Any]) -> dict[str, Any]:
        vectors = given["vectors"]
        auto = manifest.dim if vectors["source"].startswith("sha256:") else DEFAULT_DIM
        return given | {"vectors": vectors | {"dim": auto} if vectors["dim"] == "auto" else vectors}

    same = (inputs is None or with_dim(manifest.inputs) == with_dim(inputs)) and all(
        (folder / name).is_file() and content_hash(folder / name) == checksum
        for name, checksum in manifest.checksums.items()
    )
    return manifest if same else None

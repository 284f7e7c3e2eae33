"""What a set of records holds, and what it was made from. The manifest is written last."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import encoder_name
from mtl.core.objectives.kinds import HasObjective
from mtl.core.scores import Scores
from mtl.core.stored import Stored, key
from mtl.core.task import Input, TaskSpec, output_name
from mtl.files import DamagedFile, content_hash
from mtl.text.features import Feature
from mtl.text.rows import OutputColumn, Rows
from mtl.text.tokenizer import Tokenizer

MANIFEST, WORDS, VECTORS, SEEN = "manifest.json", "vocabulary.txt", "vectors.npz", "seen.npz"
BACKBONE = "backbone.npz"
IDS, PUBLIC = ("ids", "ids_b"), ("public", "public_b")  # a record's features, for each of INPUTS
EMPTY_CELL = -2  # as the label of a table's output
DEFAULT_DIM = 128
FORMAT_VERSION = 3
_TRAINING_ONLY = ("symmetric", "weight", "class_weights", "descriptions")
_AS_IF_UNSET = (("rule", "v1"), ("max_windows", "auto"), ("objective", "auto"))


class TaskRecords(HasObjective):
    """What the records hold of one task, or of one output of a task that has `outputs`.

    Such a task is a *table*. It has no labels itself. An output's rows are those that answer it.
    """

    source: str = key("source")  # the key under `tasks` that it comes from
    pair: bool = key("pair")
    labels: list[str] = key("labels")
    label_counts: list[int] = key("label_counts")  # in train
    columns: dict[str, Any] = key("columns")
    shards: dict[str, dict[str, int]] = key("shards", {})  # split: {file: rows}
    taught: dict[str, int] = key("taught", {})  # split: rows with a teacher's answer
    teacher_scores: dict[str, Scores] = key("teacher_scores", {})  # on dev and test
    # Of a task without labels. Its train and dev rows are then copies of these tasks'.
    labels_from: list[str] = key("labels_from", [])
    from_sheets: bool = key("from_sheets", False)  # whether `mtl suggest` picked most of its rows
    fields: int = key("fields", 1)  # the text columns that are read by themselves, if several
    features: list[Feature] = key("features", [])
    outputs: list["TaskRecords"] | None = key("outputs", None)  # of a table

    # Of a table's output:
    table: str | None = key("table", None)
    name: str | None = key("name", None)
    number: int = key("number", 0)
    # If it is the combination of other outputs: their numbers, and their classes for each label.
    members: list[int] | None = key("members", None)
    combinations: list[list[int]] | None = key("combinations", None)

    @property
    def feature_names(self) -> list[str]:
        """The names of its features' columns."""
        return [feature.name for feature in self.features]

    def each_output(self, task: str) -> dict[str, "TaskRecords"]:
        """Return the outputs of the task of this name, each under `output_name`."""
        return {output_name(task, output.name): output for output in self.outputs or [self]}

    def with_outputs(self, outputs: list["TaskRecords"]) -> "TaskRecords":
        """Return the task with these in place of `each_output`."""
        return outputs[0] if self.outputs is None else self.model_copy(update={"outputs": outputs})

    def record_key(self, kind: str) -> str:
        """Return the name of its `label`, `value` or `teacher` in a record."""
        return record_key(kind, None if self.table is None else self.number)

    def own_split(self, split: str) -> str:
        """Return this split, or `unlabeled` if the split's texts are copies of other tasks'."""
        return "unlabeled" if self.labels_from and split != "test" else split

    @property
    def holds_out(self) -> bool:
        """Whether it has dev rows. One without is learnt from its labels' names, or a teacher."""
        return "dev" in self.shards

    @property
    def typical_split(self) -> str:
        """The split that shows best what its texts are like."""
        if self.holds_out:
            return self.own_split("train")
        return "unlabeled" if self.rows("unlabeled") > self.rows("train") else "train"

    @property
    def rowless(self) -> np.ndarray:
        """A mask of the labels that no training row has."""
        return np.array(self.label_counts, int) == 0

    def rows(self, split: str) -> int:
        """Return the number of rows in a split, which is 0 if the task lacks it."""
        return sum(self.shards.get(split, {}).values())

    def targets(self, classes: Sequence[Sequence[Any]]) -> np.ndarray:
        """Return the targets of rows that have these classes."""
        return self.objective.targets(classes, len(self.labels))

    def column(
        self, classes: Sequence[Sequence[Any] | None], teacher: np.ndarray | None = None
    ) -> OutputColumn:
        """Return what rows with these classes have for it. A row's are None if it has no answer."""
        filled = np.array([each is not None for each in classes], bool)
        return OutputColumn(
            self.targets([(-1,) if x is None else x for x in classes]), filled, teacher
        )

    def with_answers(self, rows: Rows, columns: Sequence[OutputColumn]) -> Rows:
        """Return the rows of this task, with a column for each of its outputs."""
        if self.outputs is not None:
            return replace(rows, outputs=tuple(columns))
        return replace(rows, labels=columns[0].labels, teacher=columns[0].teacher)

    def spec(self, name: str, symmetric: bool = False) -> TaskSpec:
        """Return what the task, under this name, reads and answers."""
        return TaskSpec(
            name=name,
            input=Input(self.pair, symmetric),
            labels=self.labels,
            objective=self.objective,
        )


def record_key(kind: str, output: int | None) -> str:
    """Return the name of a `label`, `value` or `teacher` in a record. A table's have numbers."""
    return kind if output is None else f"{kind}/{output}"


class Manifest(Stored):
    """manifest.json."""

    version = FORMAT_VERSION
    format_version: int = key("format_version", FORMAT_VERSION)  # the one that the file has
    inputs: dict[str, Any] = key("inputs")
    dim: int = key("dim")
    tasks: dict[str, TaskRecords] = key("tasks")
    warnings: list[str] = key("warnings")
    notes: list[str] = key("notes", [])  # as `Corpus.notes`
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
    inputs["text"] = {k: v for k, v in plain["text"].items() if (k, v) not in _AS_IF_UNSET}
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
    found = {k: v for k, v in task.items() if k not in _TRAINING_ONLY and v not in (None, {})}
    if "outputs" in found:  # as a list, since their order matters
        found["outputs"] = [[name, _reading_settings(x)] for name, x in found["outputs"].items()]
    return {k: v for k, v in found.items() if (k, v) not in _AS_IF_UNSET}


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

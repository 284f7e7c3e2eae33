"""What stays in memory of a corpus: a few numbers for each row of each task."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import SPLITS
from mtl.config.task import Reading
from mtl.core.labels import LabelMap
from mtl.data.copies import Copies, groups_of
from mtl.data.feature_cells import FeatureCells
from mtl.data.outputs import OutputCorpus
from mtl.data.readers.reader import name_of
from mtl.data.sketches import Sketcher, Sketches
from mtl.data.splits import hold_out
from mtl.text.features import Feature

TRAIN, DEV, TEST, UNLABELED, UNUSED = range(5)
FEWEST_IN_A_STRATUM = 10


@dataclass
class TaskCorpus:
    """One task's rows, in the order read."""

    name: str
    source: str  # the key under `tasks` that it comes from
    columns: Reading
    files: dict[str, list[dict[str, Any]]]
    outputs: list[OutputCorpus]  # its `label` or its `outputs`, and after those any combinations
    feature_cells: list[FeatureCells]
    features: list[Feature] = field(default_factory=list)  # known once the rows are split
    raw: array = field(default_factory=lambda: array("q"))
    sketcher: Sketcher = field(default_factory=Sketcher)
    weights: array = field(default_factory=lambda: array("f"))
    guessed_label: str | None = None  # as `Layout.guessed_label`, of its first file
    labels_from: list["TaskCorpus"] = field(default_factory=list)  # if it has no labels of its own
    from_names: bool = False  # whether no rows are held out as dev, since it has too few or none
    split: np.ndarray = field(init=False)
    copies: Copies = field(init=False)
    # Whether the run in `start_from` had the row, or a near copy, among its training or dev rows.
    trained_before: np.ndarray = field(init=False)
    tuned_before: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.pair = self.columns.text_b is not None

    def file(self, split: int) -> Path | str:
        """Return the split's first file, as messages name it."""
        name = SPLITS[split]
        return name_of(Path(self.files[name][0]["path"]), f"tasks.{self.source}.{name}")

    @property
    def is_table(self) -> bool:
        """Whether it has `outputs`."""
        return self.outputs[0].name is not None

    @property
    def output(self) -> OutputCorpus:
        """The one output of a task without `outputs`."""
        (output,) = self.outputs
        return output

    @property
    def asked(self) -> list[OutputCorpus]:
        """The outputs that the config names."""
        return [output for output in self.outputs if not output.members]

    def training_counts(self, output: OutputCorpus) -> np.ndarray:
        """Return how many of the rows that it trains on have each of the output's labels."""
        if not self.labels_from or not output.labels:
            return output.counts(self.split == TRAIN)
        counts = []
        for task in self.labels_from:
            to_theirs = LabelMap.by_name(output.labels, task.output.labels)
            counts.append(to_theirs.fetch(task.output.counts(task.split == TRAIN)))
        return np.sum(counts, 0)

    def needed_for_labels(self, staying: np.ndarray) -> np.ndarray:
        """Return a mask of the rows with a label that none in the mask `staying` has."""
        needed = np.zeros(len(staying), bool)
        for output in self.asked:
            if output.labels:
                needed |= output.has_any(output.counts(staying) == 0)
        return needed

    def hold_out(
        self,
        rows: np.ndarray,
        groups: np.ndarray,
        count: int,
        seed: int,
        barred: np.ndarray | None = None,
        first: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return a mask over these rows of those to hold out, as `splits.hold_out` does."""
        if len(self.asked) == 1:
            return self.asked[0].hold_out(rows, groups, count, seed, barred, first)
        # The output with the most labels makes the strata. Others divide those that stay large.
        finest, *others = sorted(self.asked, key=lambda output: -len(output.labels))
        strata = finest.strata(rows)
        for output in others:
            own = output.strata(rows)
            _, finer, sizes = np.unique(
                strata * (own.max() + 1) + own, return_inverse=True, return_counts=True
            )
            apart = np.where(sizes[finer] >= FEWEST_IN_A_STRATUM, finer + strata.max() + 1, strata)
            strata = np.unique(apart, return_inverse=True)[1]
        held = hold_out(strata, groups, count, seed, barred, first)

        # A label that would be left without a training row keeps all its rows.
        staying = np.zeros(len(self.split), bool)
        staying[rows[~held]] = True
        return held & ~np.isin(groups, groups[self.needed_for_labels(staying)[rows]])

    def finish(self) -> None:
        """Turn what was gathered row by row into arrays, once all the files are read."""
        table = np.frombuffer(self.raw, np.int64).reshape(-1, 4)
        # given: the split of the row's file. suggested: whether that is a sheet of `mtl suggest`.
        self.given, self._named_group, self.line, self.suggested = table.T
        self.sketches = self.sketcher.sketches()
        self.content = self.sketches.hashes[:, 0]

    @cached_property
    def group(self) -> np.ndarray:
        """A number for each row, which is equal for rows that no split may part."""
        return groups_of(self._named_group, self.copies)


@dataclass
class Corpus:
    """All the tasks of a config."""

    tasks: dict[str, TaskCorpus] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was decided from the rows, and advice
    # The large tasks that are cut to a sample until that has helped, with their training rows.
    on_trial: dict[str, int] = field(default_factory=dict)
    reads_names: bool = False  # whether its labels' names can make up for too few rows

    def hashes(self, *splits: int) -> np.ndarray:
        """Return the distinct hashes of the texts in these splits, over all tasks."""
        found = [task.content[np.isin(task.split, splits)] for task in self.tasks.values()]
        return np.unique(np.concatenate(found))

    def hashes_with_copies(self, *splits: int) -> np.ndarray:
        """Return the hashes of the splits' rows, and of every near copy of one."""
        tasks = self.tasks.values()
        wanted = np.concatenate([task.copies.rows[np.isin(task.split, splits)] for task in tasks])
        copies = np.concatenate([task.copies.rows for task in tasks])
        return np.unique(np.concatenate([task.content for task in tasks])[np.isin(copies, wanted)])

    def sketches(self, *splits: int) -> Sketches:
        """Return the sketches of the rows in these splits, over all tasks."""
        return Sketches.joined([t.sketches[np.isin(t.split, splits)] for t in self.tasks.values()])

    @cached_property
    def trainers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each task's training rows as `Copies.rows`, sorted together, and their tasks' names."""
        found = {name: np.unique(t.copies.rows[t.split == TRAIN]) for name, t in self.tasks.items()}
        hashes = np.concatenate(list(found.values()))
        names = np.array(list(found), object)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], np.repeat(names, list(map(len, found.values())))[order]

"""The rows that an output's linear models learn from: its own, its pool's, and its sources'."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mtl.core.labels import Pool, pool_of, whole_pool_of
from mtl.linear.sample import training_sample
from mtl.parts.part import FitContext
from mtl.text.rows import Rows


class Stretch(NamedTuple):
    """The first rows of one split of a task, with one output's labels. Some may be unknown."""

    output: str
    split: str
    rows: Rows


class LinearRows:
    """The rows for one output, which also serve the other outputs in `served`.

    If the output is to be refitted, its dev rows follow its training rows. If it has few rows, its
    own come first. Targets are held apart from `rows`, since their form differs by output.
    """

    def __init__(
        self,
        output: str,
        context: FitContext,
        *,
        sharing: bool,
        most_rows: int | None = None,
        complete: Callable[[Stretch], Rows] = lambda stretch: stretch.rows,
    ) -> None:
        """`most_rows` bounds all outputs together. `complete` adds what features are made from."""
        self.output = output
        self.context = context
        self._task = context.outputs[output].task
        self.few_rows = self._task == context.few_rows
        self._pools = context.pools if sharing else []
        specs, input = context.outputs, context.outputs[output].input
        pool = self.pool(output)
        self.members = list(pool.maps)
        if self.few_rows and sharing:  # every output's model can then serve as a feature
            self.members = [
                name
                for name, spec in specs.items()
                if name in pool.maps
                or (spec.input.pair == input.pair and spec.task != self._task and not spec.hidden)
            ]
        self.served = [output]
        for name in self.members:
            has_its_pool = set(self.pool(name).maps) <= set(self.members)
            if has_its_pool and specs[name].input == input and specs[name].task != self._task:
                self.served.append(name)
        # Where only some labels are common, each output needs other rows, and a table of its own.
        self._in_part = not pool.is_whole and not self.few_rows
        if self._in_part:
            self.served = [output]

        read = [s._replace(rows=complete(s)) for s in self._read(most_rows)]
        self._stretches = [s._replace(rows=s.rows[self._telling(s)]) for s in read]
        sizes = [len(stretch.rows) for stretch in self._stretches]
        split = np.repeat([stretch.split for stretch in self._stretches], sizes)
        self.rows = Rows.joined([stretch.rows.unlabeled() for stretch in self._stretches])
        # These have an entry for each row.
        self.owner = np.repeat([stretch.output for stretch in self._stretches], sizes)
        self.own = (self.owner == output) & (split != "unlabeled")
        self.dev = split == "dev"
        self.labelled = np.concatenate(
            [specs[s.output].objective.is_known(s.rows.labels) for s in self._stretches]
        )
        self._targets, self.weights = self._targets_and_weights()

    @cached_property
    def key(self) -> Hashable:
        """What tells these rows from others. It is often the same for all of a table's outputs."""
        return self.rows.copies.tobytes(), self.rows.ids.tobytes(), self.own.tobytes()

    @cached_property
    def answered(self) -> np.ndarray:
        """A mask of the rows that have a label, or else a teacher's answer."""
        outputs = self.context.outputs
        taught = [outputs[s.output].answers(s.rows, 1).any(1) for s in self._stretches]
        return self.labelled | np.concatenate(taught)

    def pool(self, output: str) -> Pool:
        """Return the output's pool, or a pool of the output alone."""
        return pool_of(output, self.context.outputs[output].classes, self._pools)

    def whole_pool(self, output: str) -> Pool:
        """Return the output's pool if all its labels are common, else a pool of it alone."""
        return whole_pool_of(output, self.context.outputs[output].classes, self._pools)

    def _read(self, most_rows: int | None) -> list[Stretch]:
        records = self.context.records
        most = most_rows // len(self.members) if most_rows else None

        specs = self.context.outputs

        def stretch(output: str, split: str, rows: Rows) -> Stretch:
            return Stretch(output, split, rows.of_output(specs[output].number))

        def sample(outputs: list[str], split: str) -> list[Stretch]:
            samples = training_sample(records, [specs[x].task for x in outputs], most, split)
            return [stretch(x, split, rows) for x, rows in zip(outputs, samples, strict=True)]

        stretches = sample(self.members, "train")
        if self.few_rows:
            others = [each for each in stretches if each.output != self.output]
            stretches = [stretch(self.output, "train", records.rows(self._task, "train")), *others]
        if self._task == self.context.refitted:
            stretches.insert(1, stretch(self.output, "dev", records.rows(self._task, "dev")))
        taught = [name for name in self.members if self.context.outputs[name].learns_from_unlabeled]
        if taught:
            stretches += sample(taught, "unlabeled")
        return stretches

    def _telling(self, stretch: Stretch) -> np.ndarray | slice:
        """Select those of a stretch's rows that have something to teach."""
        spec, other = self.context.outputs[self.output], self.context.outputs[stretch.output]
        if self._in_part and stretch.output != self.output:
            to_other = self.pool(self.output).between(self.output, stretch.output)
            return spec.objective.is_known(spec.borrow(other, stretch.rows.labels, to_other))
        if stretch.split == "unlabeled":
            return np.asarray(other.answers(stretch.rows, 1).any(1))
        return slice(None)

    def _blended(self, stretch: Stretch) -> np.ndarray:
        """Return the teacher's answers, blended with the true labels."""
        spec, labels = self.context.outputs[stretch.output], stretch.rows.labels
        answers = spec.answers(stretch.rows, self.context.temperature)
        beside_label = np.where(answers.any(1), spec.teacher_weight, 0)
        share = np.where(spec.objective.is_known(labels), beside_label, 1).astype(np.float32)
        truth = spec.objective.as_probabilities(labels, len(spec.labels))
        return answers * share[:, None] + truth * (1 - share[:, None])

    def _targets_and_weights(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return each output's targets and all rows' weights. A teacher labels unlabeled rows."""
        targets: dict[str, list[np.ndarray]] = {}
        weights = []
        for stretch in self._stretches:
            spec, labels = self.context.outputs[stretch.output], stretch.rows.labels
            if stretch.split == "unlabeled":
                labels = spec.objective.decide(self._blended(stretch))
            targets.setdefault(stretch.output, []).append(labels)
            weights.append(spec.row_weights(replace(stretch.rows, labels=labels)))
        by_task = {output: np.concatenate(found) for output, found in targets.items()}
        return by_task, np.concatenate(weights)

    def targets(self, output: str, pool: Pool | None = None) -> np.ndarray:
        """Return every row's target in the output's terms. Only its pool's rows have any."""
        specs, own = self.context.outputs, self._targets[output]
        found = np.full((len(self.rows), *own.shape[1:]), -1, own.dtype)
        found[self.owner == output] = own
        if pool is not None:
            for other in pool.maps.keys() - {output}:
                found[self.owner == other] = specs[output].borrow(
                    specs[other], self._targets[other], pool.between(output, other)
                )
        return found

    def pooled_targets(self, pool: Pool) -> np.ndarray:
        """Return every row's target in the terms of a whole pool. Other rows' are unknown."""
        if len(pool.maps) == 1:
            (output,) = pool.maps
            return self.targets(output)
        found = np.full(len(self.rows), -1)
        for output, label_map in pool.maps.items():
            found[self.owner == output] = label_map.send(self._targets[output])
        return found

    def taught(self, pool: Pool) -> np.ndarray:
        """Return the probabilities to learn for the rows of a whole pool, in the pool's terms."""
        stretches = [stretch for stretch in self._stretches if stretch.output in pool.maps]
        return np.concatenate(
            [pool.maps[s.output].inverse().fetch(self._blended(s)) for s in stretches]
        )

    @cached_property
    def foreign(self) -> np.ndarray:
        """A mask of other tasks' labelled rows. Near copies of its own would flatter its folds."""
        own = set(self.rows[self.own].each())
        new = np.array([text not in own for text in self.rows.each()])
        new &= ~np.isin(self.rows.copies, self.rows.copies[self.own])
        return new & self.labelled

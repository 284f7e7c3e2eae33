"""What will be trained: every `auto` decided from the data, and the run's phases."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mtl.config.load import encoder_name
from mtl.config.schema import Config, Task
from mtl.corpora.labels import label_key
from mtl.errors import InputError, suggest
from mtl.model.architecture import Architecture
from mtl.records.store import Records
from mtl.runs.earlier import EarlierRun
from mtl.text.rows import Rows
from mtl.training.pools import Pool, checked_pools, find_pools

JOINT, FINETUNE = "joint", "finetune"
SMALLEST_SCALED_BATCH = 8
MOST_TAUGHT_SHARE = 3  # unlabeled rows in a step, for each labelled one
_ENCODERS = {"none": ("private",), "shared": ("shared",), "shared_private": ("shared", "private")}
_BY_KIND: dict[str, dict[str, float]] = {
    "hidden": {"texts": 0, "pairs": 128},
    "dropout": {"texts": 0.5, "pairs": 0.3},
    "word_dropout": {"texts": 0.2, "pairs": 0.03},
}
# What `max_epochs: auto` aims at: steps, and the fewest and most epochs.
_EFFORT = {JOINT: (4000, 3, 20), FINETUNE: (500, 2, 8), "alone": (2000, 3, 20)}


@dataclass(frozen=True)
class Phase:
    name: str  # joint, finetune or alone-TASK
    tasks: tuple[str, ...]
    sharing: str
    steps_per_epoch: int


class Inheritance(NamedTuple):
    """What the run in `start_from` hands on."""

    encoder_vectors: bool = False
    alignment: bool = False


class Plan:
    """`config` is the requested one with its `auto` values pinned."""

    def __init__(self, requested: Config, records: Records, state: dict[str, Any] | None = None):
        """`state` is that of the run, if it has begun: what was decided then stays."""
        begun = state["pinned"] if state else None
        earlier = EarlierRun(requested.start_from) if requested.start_from and not state else None
        self.records, self.tasks = records, records.tasks
        self.config = config = requested.model_copy(deep=True)
        model, train = config.model, config.train
        if config.target is not None and config.target not in self.tasks:
            raise InputError(
                f"target {config.target!r} is not a task. {suggest(config.target, self.tasks)}"
            )
        config.vectors.dim = records.manifest.dim
        for step in ("finetune", "guard"):
            possible = config.target is not None and len(self.tasks) > 1 and model.sharing != "none"
            if getattr(train, step) == "auto":
                setattr(train, step, possible and model.sharing == "auto")
            elif getattr(train, step) and config.target is None:
                raise InputError(f"train.{step} works on the target. Set `target`, or remove it.")
        if model.sharing == "auto":
            model.sharing = "shared_private" if len(self.tasks) > 1 else "none"
        kinds = sorted({self._kind(task) for task in self.tasks})
        for key, defaults in _BY_KIND.items():
            setattr(
                model, key, _pinned(getattr(model, key), {kind: defaults[kind] for kind in kinds})
            )
        if model.pools == "auto":
            symmetric = {task: self.settings(task).symmetric for task in self.tasks}
            unshared = model.sharing == "none"
            model.pools = (
                []
                if unshared
                else begun["model"]["pools"]
                if begun
                else find_pools(records, symmetric)
            )
        self._orders = self._pool_orders()

        self.inherited = Inheritance(**state.get("inherited", {})) if state else Inheritance()
        if earlier is not None:
            self.inherited = Inheritance(earlier.has_encoder_vectors, earlier.aligner is not None)
        if train.embedding_rate == "auto":
            slow = encoder_name(config.vectors.source) or self.inherited.encoder_vectors
            train.embedding_rate = (
                begun["train"]["embedding_rate"] if begun else 0.01 if slow else 0.15
            )
        if train.batch_size == "auto":
            rows = sum(task.rows("train") for task in self.tasks.values())
            train.batch_size = 32 << sum(rows > bound for bound in (50_000, 200_000, 800_000))
        self.phases = self._phases()
        self._pin_limits()

    def settings(self, task: str) -> Task:
        return self.config.tasks[self.tasks[task].source]

    def _kind(self, task: str) -> str:
        return "pairs" if self.tasks[task].pair else "texts"

    def by_kind(self, key: str, task: str) -> Any:
        return _value(getattr(self.config.model, key), self._kind(task))

    def epochs(self, phase: Phase) -> int:
        return _value(self.config.train.max_epochs, phase.name)

    def eval_every(self, phase: Phase) -> int:
        return _value(self.config.train.eval_every, phase.name)

    def batch_size(self, task: str) -> int:
        size, rows = int(self.config.train.batch_size), self.tasks[task].rows("train")
        if self.config.train.scale_batches and task != self._reference:
            size = max(SMALLEST_SCALED_BATCH, math.ceil(rows / self._batches(self._reference)))
        return min(size, rows)

    @property
    def _reference(self) -> str:
        return min(self.tasks, key=lambda task: task == self.config.target)

    def _batches(self, task: str) -> int:
        info = self.tasks[task]
        rows = max(
            info.rows("train"),
            info.rows("unlabeled") * self.learns_from_unlabeled(task) / MOST_TAUGHT_SHARE,
        )
        return math.ceil(rows / self.batch_size(task))

    def is_taught(self, task: str) -> bool:
        return self.config.distill.weight > 0 and any(self.tasks[task].taught.values())

    def learns_from_unlabeled(self, task: str) -> bool:
        return self.is_taught(task) and self.tasks[task].taught.get("unlabeled", 0) > 0

    def answers(self, task: str, rows: Rows) -> np.ndarray:
        """The teacher's probabilities, or zeros."""
        if rows.teacher is not None and self.is_taught(task):
            return rows.teacher
        return np.zeros((len(rows), len(self.tasks[task].labels)), np.float32)

    def unlabeled_size(self, task: str, adversary: bool) -> int:
        """The unlabeled rows that join each batch: for the teacher's answers, or the adversary."""
        info, share = self.tasks[task], self.config.train.unlabeled_share * adversary
        if self.learns_from_unlabeled(task):
            share = max(share, min(info.rows("unlabeled") / info.rows("train"), MOST_TAUGHT_SHARE))
        return math.ceil(self.batch_size(task) * share) if info.rows("unlabeled") else 0

    def frozen(self, phase: Phase) -> tuple[str, ...]:
        """The weight vectors that no step of the phase changes."""
        shared = self.config.train.freeze_shared and phase.sharing != "none"
        aligned = self.config.model.pairs == "aligned" and any(
            self.tasks[t].pair for t in phase.tasks
        )
        # Alignment taps that no earlier task has trained are new, and would stay random.
        alignment = shared and aligned and self.inherited.alignment
        frozen = {
            "embedding": self.config.vectors.frozen,
            "shared": shared,
            "shared_alignment": alignment,
        }
        return tuple(name for name, is_frozen in frozen.items() if is_frozen)

    def _phases(self) -> list[Phase]:
        train, sharing, target = self.config.train, self.config.model.sharing, self.config.target

        def alone(task: str) -> Phase:
            return Phase(f"alone-{task}", (task,), "none", self._batches(task))

        if sharing == "none":
            if train.max_steps is not None and train.max_steps < len(self.tasks):
                raise InputError("train.max_steps leaves a task without a step. Raise it.")
            return [alone(task) for task in sorted(self.tasks, key=lambda task: task != target)]
        batches = (self._batches(self._reference if train.scale_batches else t) for t in self.tasks)
        phases = [Phase(JOINT, tuple(self.tasks), sharing, sum(batches))]
        if target is not None and train.finetune:
            phases.append(Phase(FINETUNE, (target,), sharing, self._batches(target)))
        if target is not None and train.guard:
            phases.append(alone(target))
        return phases

    def _pin_limits(self) -> None:
        train = self.config.train
        epochs, intervals = {}, {}
        for phase in self.phases:
            steps, fewest, most = _EFFORT[phase.name.split("-")[0]]
            if any(self.tasks[task].pair for task in phase.tasks):
                steps //= 2  # a pair brings two texts, and matching is learnt early
            elif max(self.records.rows(t, "dev").lengths.mean() for t in phase.tasks) < 32:
                steps *= 2  # a step on short texts teaches less, and costs less
            size = phase.steps_per_epoch
            # A handful of rows needs more passes, just to make enough steps.
            least = math.ceil(steps / 20 / size)
            epochs[phase.name] = max(int(np.clip(round(steps / size), fewest, most)), least)
            intervals[phase.name] = (
                size if train.eval_every == "epoch" else int(np.clip(size, 25, 2000))
            )
        for key in ("max_epochs", "eval_every"):
            given = getattr(train, key)
            known = [JOINT, FINETUNE, *(f"alone-{task}" for task in self.tasks)]
            if isinstance(given, dict) and (
                unknown := [name for name in given if name not in known]
            ):
                raise InputError(
                    f"train.{key}: there is no phase {unknown[0]!r}. {suggest(unknown[0], known)}"
                )
        train.max_epochs = _pinned(train.max_epochs, epochs)
        train.eval_every = _pinned(train.eval_every, intervals)

    def _pool_orders(self) -> dict[str, tuple[int, list[int]]]:
        return {
            task: (number, self.order_in(task, listed))
            for number, pool in enumerate(checked_pools(self.pools, self.tasks))
            for task, listed in pool.items()
        }

    def order_in(self, task: str, listed: list[str]) -> list[int]:
        """Where each of the task's labels stands in a pool's list of them."""
        keys = list(map(label_key, listed))
        return [keys.index(label_key(label)) for label in self.tasks[task].labels]

    @property
    def pools(self) -> list[Pool]:
        assert self.config.model.pools != "auto"
        return self.config.model.pools

    def pool_of(self, task: str, phase: Phase) -> tuple[int, list[int]] | None:
        """The task's pool, and the pool's class for each of the task's."""
        return None if phase.sharing == "none" else self._orders.get(task)

    def architecture(self, task: str, phase: Phase) -> Architecture:
        model, info = self.config.model, self.tasks[task]
        return Architecture(
            classes=len(info.labels),
            pairs=model.pairs if info.pair else None,
            symmetric=self.settings(task).symmetric,
            encoders=_ENCODERS[phase.sharing],
            pooled=self.pool_of(task, phase) is not None,
            dim=self.records.manifest.dim,
            widths=tuple(model.widths),
            filters=model.filters,
            hidden=self.by_kind("hidden", task),
        )

    def class_weights(self, task: str) -> np.ndarray:
        """Scaled so that the mean over the training rows is 1."""
        info, setting = self.tasks[task], self.settings(task).class_weights
        counts = np.array(info.label_counts)
        if setting == "balanced":
            weights = 1 / np.maximum(counts, 1)
        else:
            given = {label_key(label): weight for label, weight in (setting or {}).items()}
            weights = np.array([given.get(label_key(label), 1.0) for label in info.labels])
        return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _pinned(given: Any, automatic: dict[str, Any]) -> Any:
    """One value where all are equal, else one for each kind or phase."""
    if not isinstance(given, str | dict):
        return given
    values = {k: given.get(k, v) if isinstance(given, dict) else v for k, v in automatic.items()}
    return values if len(set(values.values())) > 1 else next(iter(values.values()))


def _value(setting: Any, key: str) -> Any:
    return setting[key] if isinstance(setting, dict) else setting

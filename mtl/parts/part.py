"""What every part offers: its logits in a graph, and a fitter that makes one from rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.core.labels import Pool
from mtl.core.module import Module
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.network.architecture import Architecture
from mtl.network.batch import Batch
from mtl.ngrams.merge import EarlierNgrams
from mtl.planning.phases import Network
from mtl.planning.tasks import TrainingTask


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """What a run's fitters may read."""

    records: Records
    tasks: dict[str, TrainingTask]
    pools: list[Pool]
    settings: Model
    temperature: float  # softens a teacher's answers
    few_rows: str | None  # the task that has few rows, if any does
    refitted: str | None  # the task whose final model sees its dev rows too, if any does
    earlier_ngrams: Callable[[str], EarlierNgrams | None] | None  # by task, from `start_from`


class Trained(NamedTuple):
    """A task's network, as the loop left it at one moment."""

    network: Network
    snapshot: Arrays  # the phase's variables
    name: str  # tells this snapshot from the run's others
    sharing: bool  # whether the task may learn from other tasks' rows

    @property
    def task(self) -> TrainingTask:
        """The network's task."""
        return self.network.task


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The one or more models of a part. Held-out rows weigh them, and then they are added up."""

    names: list[str]  # of the models, for the log
    prior: np.ndarray  # their weights before any row has had its say
    dev_logits: Callable[[], np.ndarray]  # gives [dev rows, classes, models]
    part: Callable[[np.ndarray], "Part"]  # adds the models up, by shares whose sum is 1
    network_prior: float | None = None  # what the network should weigh beside them, if it matters


class Fitter(ABC):
    """Fits one kind of part for all the tasks of a run, and may keep what they have in common."""

    @abstractmethod
    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        """Fit the task's models on its training rows, and with `with_dev` on its dev rows too."""

    @abstractmethod
    def answer_fold(self, trained: Trained, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Return [rows, classes, models] for the training rows in the mask `asked`.

        The models may learn from the training rows in the mask `usable`, and from the dev rows.
        """


@dataclass(frozen=True, kw_only=True)
class Part(Module, ABC):
    """One term of an output's logits. Each subclass is listed in `kinds.PARTS`.

    Its `kind` is also its name in `mtl export --parts`. `Module` stores its fields and weights.
    """

    reads_encoder: ClassVar[bool] = False  # whether `logits` asks for `batch.encoded`
    reads_cnns: ClassVar[bool] = False  # whether it asks for `batch.features`
    weight_alone: ClassVar[float] = 1.0  # about what calibrates it, if an export has no other part

    @property
    def reads_characters(self) -> bool:
        """Whether `logits` needs the input `characters`."""
        return False

    @abstractmethod
    def logits(self, batch: Batch) -> tf.Tensor:
        """Return [rows, classes], in ops that every export format has."""

    @classmethod
    @abstractmethod
    def is_wanted(cls, shape: Architecture, settings: Model) -> bool:
        """Return whether a task whose network has this shape gets such a part."""

    @classmethod
    @abstractmethod
    def fitter(cls, context: FitContext) -> Fitter:
        """Return the fitter for one run. Making it must be quick, since it may never be used."""

"""What every part offers: its logits in a graph, and a fitter that makes one from rows."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.core.labels import Pool
from mtl.core.module import Module
from mtl.core.once import Once
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.network.batch import Batch
from mtl.ngrams.merge import EarlierNgrams
from mtl.planning.phases import Network
from mtl.planning.tasks import TrainingOutput


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """What a run's fitters may read."""

    records: Records
    outputs: dict[str, TrainingOutput]
    pools: list[Pool]
    settings: Model
    temperature: float  # softens a teacher's answers
    self_training: int  # its rounds
    few_rows: str | None  # the task that has few rows, if any does
    refitted: str | None  # the task whose final model sees its dev rows too, if any does
    earlier_ngrams: Callable[[str], EarlierNgrams | None] | None  # by output, from `start_from`
    # The outputs of a table ask for the same features.
    once: Once = dataclasses.field(default_factory=Once)


class Trained(NamedTuple):
    """One output of a task's network, as the loop left that at one moment."""

    network: Network
    snapshot: Arrays  # the phase's variables
    name: str  # tells this snapshot from the run's others
    sharing: bool  # whether the task may learn from other tasks' rows
    number: int = 0  # of the output

    @property
    def output(self) -> TrainingOutput:
        """The output in question."""
        return self.network.task.outputs[self.number]


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The one or more models of a part. Held-out rows weigh them, and then they are added up."""

    names: list[str]  # of the models, for the log
    prior: np.ndarray  # their weights before any row has had its say
    dev_logits: Callable[[], np.ndarray]  # gives [all the task's dev rows, classes, models]
    # Adds the models up, by shares whose sum is 1. Those of a field make a part of their own.
    parts: Callable[[np.ndarray], list["Part"]]
    network_prior: float | None = None  # what the network should weigh beside them, if it matters


class Fitter(ABC):
    """Fits one kind of part for all the tasks of a run, and may keep what they have in common."""

    @abstractmethod
    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        """Fit the output's models on its training rows, and with `with_dev` on its dev rows too."""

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

    is_optional: ClassVar[bool] = True  # whether `mtl export --parts` can leave it out

    field: int | None = None  # the one field that it reads, in place of the whole text

    @property
    def reads_characters(self) -> bool:
        """Whether `logits` needs the input `characters`."""
        return False

    @abstractmethod
    def logits(self, batch: Batch) -> tf.Tensor:
        """Return [rows, classes], in ops that every export format has."""

    @classmethod
    @abstractmethod
    def is_wanted(cls, trained: Trained, settings: Model) -> bool:
        """Return whether this output gets such a part."""

    @classmethod
    @abstractmethod
    def fitter(cls, context: FitContext) -> Fitter:
        """Return the fitter for one run. Making it must be quick, since it may never be used."""

"""All that depends on the kind of answer that an output gives.

A row's *target* is its answer as numbers, in a form that each objective chooses. `prob` and
`logits` are [rows, classes]. Methods that begin with `graph_` take and return tensors. Libraries
are imported where they are used, so that predicting does not wait for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mtl.core.scores import Scores

SMALLEST = 1e-12


class Choice(NamedTuple):
    """A choice among classes that exclude each other, which one linear model can learn."""

    rows: np.ndarray  # a mask of the rows that tell of it
    labels: np.ndarray  # the class of each of those rows
    classes: int


class Tensor(NamedTuple):
    """One of an export's outputs."""

    name: str
    dtype: str  # as TensorFlow Serving names it
    per_label: bool  # whether a row has a value for each label, and not just one


@dataclass(frozen=True, kw_only=True)
class Wording:
    """How messages, tables and the report speak of an objective."""

    answers: str  # completes "The model gives ..."
    probabilities: str  # what a table of probabilities must hold
    label: str
    labels: str
    score_of_rows: str  # stands between the main score and "200 test rows"
    note: str  # opens a task's section of the report; it may hold {accuracy}
    coverage: str  # what a threshold does; it holds {share}
    confusion: tuple[str, str]  # the headings over the two labels of a mistake
    confusion_matrix: bool  # whether each row stands in one cell, so that a matrix makes sense
    metrics: tuple[str, ...]  # the columns of a table of scores
    label_scores: tuple[str, ...]  # the columns of a table of labels


@dataclass(frozen=True)
class Objective(ABC):
    """A kind of answer. Each subclass is listed in `kinds.OBJECTIVES`."""

    name: ClassVar[str | None]  # in stored files
    metric: ClassVar[str]  # the one that people ask for first
    wording: ClassVar[Wording]
    tensors: ClassVar[tuple[Tensor, ...]]  # those that `graph_outputs` returns
    # Those of `more_answers` that `mtl predict` prints, each with its value for a row without text.
    line_keys: ClassVar[dict[str, Any]] = {}
    # Whether a row has exactly one label. Only counting, splitting and matching labels ask this.
    exclusive: ClassVar[bool]
    needs_bias: ClassVar[bool]  # whether a mix of models always has a bias for each label
    thresholds: tuple[float, ...] = ()  # for each class, where `tuned` has chosen any

    # Targets

    @abstractmethod
    def reading(self, multi_label: str) -> str | None:
        """Return the `multi_label` setting that reads its labels, given the user's.

        Returns None where the user's setting contradicts this objective.
        """

    @abstractmethod
    def targets(self, rows: Sequence[Sequence[int]], classes: int) -> np.ndarray:
        """Return the targets of rows whose classes `classes_of` has numbered.

        An unlabeled row has [-1].
        """

    @abstractmethod
    def is_known(self, targets: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that a model can learn from."""

    @abstractmethod
    def as_probabilities(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """Return the `prob` of a model that is sure of these targets."""

    @abstractmethod
    def from_presence(self, presence: np.ndarray) -> np.ndarray:
        """Return targets for [rows, classes] of 1 for present, 0 for absent and -1 for unknown."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return a number for each row. Folds get equal shares of the rows of each number."""

    @abstractmethod
    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        """Return each row's answer as a user sees it."""

    @abstractmethod
    def shown(self, labels: Sequence[str]) -> Any:
        """Return one row's labels in the form that `names` gives."""

    # Weights of rows and classes

    @abstractmethod
    def is_uneven(self, label_counts: Sequence[int]) -> bool:
        """Return whether a model that is judged by `metric` could afford to overlook a class."""

    @abstractmethod
    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """Return the weight that each row gets from its classes."""

    @abstractmethod
    def evened(self, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        """Return the weights, scaled so that no class outweighs another, where that can be done."""

    @abstractmethod
    def unweighting(self, class_weights: np.ndarray) -> np.ndarray | None:
        """Return what to add to the logits to undo these weights, or None to leave them."""

    # Linear models

    @abstractmethod
    def choices(self, targets: np.ndarray, classes: int) -> list[Choice]:
        """Return the choices whose linear models, side by side, give a margin for each class."""

    @abstractmethod
    def margin_columns(self, prob: np.ndarray) -> np.ndarray:
        """Return the columns of `prob` that those linear models store a kernel for."""

    @abstractmethod
    def second_of_two(self, targets: np.ndarray, classes: int) -> np.ndarray | None:
        """Return a mask of the second class's rows, or None unless there are two opposed ones."""

    # From logits to answers

    @abstractmethod
    def offset(self, classes: int) -> float:
        """Return what a network adds to each logit, so that it starts near the labels' shares."""

    @abstractmethod
    def link(self, logits: np.ndarray) -> np.ndarray:
        """Return the probabilities for these logits."""

    @abstractmethod
    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the logarithm of the probability that the logits give each row's target."""

    @abstractmethod
    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's log loss. A label that the model lacks adds nothing to it."""

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        """Return a copy with whatever `decide` has to learn from these held-out rows."""
        return self

    @abstractmethod
    def decide(self, prob: np.ndarray) -> np.ndarray:
        """Return the targets that these probabilities stand for."""

    @abstractmethod
    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        """Return each row's log-odds for one label."""

    @abstractmethod
    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return how sure each row's decision is, to rank the mistakes by."""

    def more_answers(
        self, prob: np.ndarray, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        """Return what an answer holds besides `label` and `prob`: by key, a value for each row."""
        return {}

    def more_columns(self, labels: Sequence[str]) -> list[str]:
        """Return the names of the columns that `more_answers` adds to a table of predictions."""
        return []

    def more_cells(self, answer: dict[str, Any], labels: Sequence[str]) -> list[Any]:
        """Return one answer's cells in those columns."""
        return []

    # Teachers

    @abstractmethod
    def from_table(self, values: Sequence[float]) -> np.ndarray | None:
        """Return one row of a user's table as probabilities, or None if the values are none."""

    @abstractmethod
    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        """Return what logits divided by `temperature` would give. Rows of zeros stay so."""

    @abstractmethod
    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """Return a teacher's probabilities as `graph_distillation` takes them."""

    # Labelling

    @abstractmethod
    def doubt(self, prob: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what each row's label would be worth, and the class that is most in doubt.

        `rarity` has a factor for each class, which favours those with few rows.
        """

    @abstractmethod
    def contradiction(self, prob: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each row the probability of its given answer, and that of the model's."""

    def sheet_advice(self, none_applies: str) -> str | None:
        """Return what a user must know to fill in a sheet. `none_applies` spells "no label"."""
        return None

    # Scores, baselines and the verdict

    @abstractmethod
    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        """Return the number of `examples`, the `loss`, and each of the wording's `metrics`."""

    @abstractmethod
    def quick_score(self, predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
        """Return one score of decided targets, quickly enough for a bootstrap."""

    @abstractmethod
    def report(
        self,
        prob: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        """Return the scores with their details. `groups` numbers the rows, for the intervals."""

    @abstractmethod
    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        """Return targets among which is the best to give all these rows alike, under any metric."""

    @abstractmethod
    def baseline_answers(
        self, classifier: Any, features: Any, targets: np.ndarray, asked: Any
    ) -> np.ndarray:
        """Fit a scikit-learn classifier to the targets, and return those that it gives `asked`."""

    @abstractmethod
    def in_words(self, target: np.ndarray, labels: Sequence[str]) -> str:
        """Return one answer as it completes "always answering ..."."""

    def weak_class_advice(self, class_weights: object, metric: str) -> str | None:
        """Return a sentence on the settings that would find more rows of a neglected class."""
        return None

    # In a graph

    @abstractmethod
    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        """Return each row's loss, and whether it is right. `targets` has all rows' end to end."""

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        """Return the Kullback-Leibler divergence from `answers`, whose rows sum to their weights.

        The temperature's square keeps its gradient at the scale of the labels' loss.
        """
        from mtl.backend import tf

        answers = tf.reshape(answers, [-1, logits.shape[1]])
        teacher = tf.math.divide_no_nan(answers, tf.reduce_sum(answers, 1, keepdims=True))
        cross = answers * tf.nn.log_softmax(logits / temperature)
        return temperature**2 * tf.reduce_sum(tf.math.xlogy(answers, teacher) - cross)

    @abstractmethod
    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        """Return an export's output tensors, each under its own name."""

"""All that depends on the kind of answer that an output gives.

A row's *target* is its answer as numbers, in a form that each objective chooses. `logits` is [rows,
classes], and so is `prob`, except that a number has its value and its interval there. Methods that
begin with `graph_` take and return tensors. Libraries are imported where they are used, so that
predicting does not wait for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mtl.core.labels import classes_of
from mtl.core.scores import Scores

SMALLEST = 1e-12


class Choice(NamedTuple):
    """A choice among classes that exclude each other, which one linear model can learn."""

    rows: np.ndarray  # a mask of the rows that tell of it
    labels: np.ndarray  # the class of each of those rows
    classes: int


class Amounts(NamedTuple):
    """A number for each row, which one ridge regression can learn, and its use in logits."""

    rows: np.ndarray  # a mask of the rows that have one
    values: np.ndarray  # of those rows, with a spread of about 1
    # Each class's logit is its slope times the regression's answer, plus its offset.
    slopes: np.ndarray
    offsets: np.ndarray


class Answer(NamedTuple):
    """What one output says about some rows."""

    prob: np.ndarray
    decided: np.ndarray  # targets; those of `decide`, unless outputs are decoded together

    def where(self, rows: np.ndarray | slice) -> "Answer":
        """Return the answer for some of its rows."""
        return Answer(self.prob[rows], self.decided[rows])

    @classmethod
    def joined(cls, answers: Sequence["Answer"]) -> "Answer":
        """Return the answer for the rows of all these."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*answers, strict=True)))


class Tensor(NamedTuple):
    """One of an export's outputs."""

    name: str
    dtype: str  # as TensorFlow Serving names it
    per_label: bool = False  # whether a row has a value for each label
    size: int | None = None  # else how many values it has, if more than one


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
    """A kind of answer. Each subclass is listed in `kinds.OBJECTIVES`.

    Its fields are stored under their names, with the records and with the model.
    """

    name: ClassVar[str | None]  # in stored files
    metric: ClassVar[str]  # the one that people ask for first
    wording: ClassVar[Wording]
    tensors: ClassVar[tuple[Tensor, ...]]  # those that `graph_outputs` returns
    prob_tensors: ClassVar[tuple[str, ...]] = ("prob",)  # those that make `prob`, side by side
    # Those of `answers` that `mtl predict` prints, each with its value for a row without text.
    line_keys: ClassVar[dict[str, Any]] = {}
    # Whether a row has exactly one label. Only counting, splitting and matching labels ask this.
    exclusive: ClassVar[bool]
    needs_bias: ClassVar[bool]  # whether a mix of models always has a bias for each label
    has_order: ClassVar[bool] = False  # whether its labels must keep their order
    averages: ClassVar[bool] = False  # whether a mix of models should weigh about 1 in all
    self_trains: ClassVar[bool] = False  # whether a pool's soft labels can teach it
    combines: ClassVar[bool] = False  # whether it may be decoded together with other outputs

    thresholds: tuple[float, ...] = ()  # for each class, where `tuned` has chosen any

    def classes(self, labels: Sequence[str]) -> int:
        """Return the number of logits of an output with these labels."""
        return len(labels)

    def width(self, labels: Sequence[str]) -> int:
        """Return the number of columns that its `prob` has."""
        return len(labels)

    def answer(self, prob: np.ndarray) -> Answer:
        """Return these probabilities with the targets that they stand for."""
        return Answer(prob, self.decide(prob))

    # Metrics

    def judged_by(self, metric: str, own: str | None = None) -> str:
        """Return `metric` if its scores have that. Else return `own`, or its usual one."""
        return metric if self.offers(metric) else own or self.metric

    def own_metric(self, label_counts: Sequence[int]) -> str:
        """Return the metric that suits training rows with these labels."""
        return self.metric

    def offers(self, metric: str) -> bool:
        """Return whether its scores have this metric."""
        return metric in (*self.wording.metrics, "loss")

    def counted(self, metric: str) -> str:
        """Return the metric for baselines and intervals. They have answers, and so no loss."""
        return "accuracy" if metric == "loss" else metric

    def judging(self, metric: str) -> str:
        """Return the metric by which to compare two models, if `metric` has chosen the new one."""
        return metric if metric == "macro_f1" else self.metric

    def unit(self, truth: np.ndarray, metric: str) -> float:
        """Return what the metric differs by between no skill and full skill on these rows."""
        return 1.0

    # Targets

    @abstractmethod
    def reading(self, multi_label: str) -> str | None:
        """Return the `multi_label` setting that reads its labels, given the user's.

        Returns None where the user's setting contradicts this objective.
        """

    @abstractmethod
    def targets(self, rows: Sequence[Sequence[Any]], classes: int) -> np.ndarray:
        """Return the targets of rows whose classes `classes_of` has numbered.

        An unlabeled row has [-1].
        """

    def numbered(self, meant: Sequence[Any], places: Mapping[str, int]) -> tuple[Any, ...]:
        """Return what a cell means as a row for `targets`. `places` numbers the labels."""
        return classes_of(meant, places)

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
    def wants_weights(self, label_counts: Sequence[int], metric: str) -> bool:
        """Return whether rare classes should weigh more in a model that is judged by `metric`."""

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

    def amounts(self, targets: np.ndarray, classes: int) -> Amounts | None:
        """Return what a regression can learn of the targets, or None if they have no order."""
        return None

    @abstractmethod
    def taught_margins(self, prob: np.ndarray) -> np.ndarray:
        """Return the margins that linear models should give rows with a teacher's `prob`."""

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

    def residuals(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the gradient of each row's negative `log_likelihood` by its logits."""
        return self.link(logits) - self.as_probabilities(targets, logits.shape[1])

    @abstractmethod
    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's log loss. A label that the model lacks adds nothing to it."""

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        """Return a copy with whatever `link` and `decide` have to learn from held-out rows."""
        return self

    def untuned(self, classes: int) -> Self:
        """Return a copy with what stands in for that, where no rows are held out."""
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

    def wrong(self, answer: Answer, targets: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that count as mistakes."""
        return np.asarray((answer.decided != targets).reshape(len(targets), -1).any(1))

    # Answers as users see them

    @abstractmethod
    def answers(
        self, answer: Answer, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        """Return what the server says: by key, a value for each row.

        No label is given whose probability is below `threshold`.
        """

    def more_columns(self, labels: Sequence[str]) -> list[str]:
        """Return the names of the columns that `line_keys` add to a table of predictions."""
        return []

    def more_cells(self, line: dict[str, Any], labels: Sequence[str]) -> list[Any]:
        """Return the cells in those columns for one line of `mtl predict`."""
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
        answer: Answer,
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

    def on_the_errors(self, report: Mapping[str, Any]) -> list[str]:
        """Return the verdict's sentences on what a report has besides the main score."""
        return []

    @abstractmethod
    def in_words(self, target: np.ndarray, labels: Sequence[str]) -> str:
        """Return one answer as it completes "always answering ..."."""

    def for_weak_classes(self, metric: str) -> list[str] | None:
        """Return the run's settings under which balanced class weights find more of a rare class.

        Return None if such weights would not help.
        """
        return None

    # In a graph

    @abstractmethod
    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        """Return each row's loss, and whether it is right, given its `step_targets` as floats."""

    def step_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return the targets as a training step is fed them, as [rows, values]."""
        return targets.clip(0).reshape(len(targets), -1)

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        """Return the Kullback-Leibler divergence from `answers`, whose rows sum to their weights.

        The temperature's square keeps its gradient at the scale of the labels' loss.
        """
        from mtl.backend import tf

        answers = tf.reshape(answers, [-1, logits.shape[1]])
        teacher = tf.math.divide_no_nan(answers, tf.reduce_sum(answers, 1, keepdims=True))
        cross = answers * tf.nn.log_softmax(logits / temperature)
        return temperature**2 * tf.reduce_sum(tf.math.xlogy(answers, teacher) - cross)

    def graph_with_rowless(self, logits: Any, by_names: Any, rowless: Any) -> Any:
        """Return logits under which the labels in the mask `rowless` go by those `by_names`."""
        from mtl.backend import tf

        return tf.where(rowless, by_names, logits)

    @abstractmethod
    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        """Return an export's output tensors, each under its own name."""

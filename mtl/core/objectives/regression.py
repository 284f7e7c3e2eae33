"""Outputs that answer with a number, and with an interval around it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mtl.core.numbers import in_words
from mtl.core.objectives.objective import Amounts, Answer, Choice, Objective, Tensor, Wording
from mtl.core.scores import Scores

COVERAGE = 0.9  # of the interval
SKEWED = 1.0  # numbers with more skewness than this may be learnt on a logarithmic scale
FARTHEST = 4.0  # in standard deviations: a row that lies further out is learnt as if it lay there
PRECISION = 2.0  # of a standard score's error, in the likelihood that blends models
MOST_POINTS = 400  # of the plot in a report
STRATA = 5


@dataclass(frozen=True)
class Regression(Objective):
    """A target is the number, and then 1 if it is known. `prob` has the value and its interval.

    The models learn *standard scores*, with a mean of 0 and a spread of 1. They have two logits, as
    two classes do, and the standard score is the second one's lead.
    """

    name = "regression"
    metric = "spearman"
    exclusive = False
    needs_bias = True
    averages = True
    line_keys: ClassVar[dict[str, Any]] = {"value": None, "interval": None}
    tensors = (Tensor("value", "DT_FLOAT"), Tensor("interval", "DT_FLOAT", size=2))
    prob_tensors = ("value", "interval")
    wording = Wording(
        answers="a number",
        probabilities="a number",
        label="number",
        labels="numbers",
        score_of_rows="Spearman's rho on",
        note="",
        coverage="",
        confusion=("true", "predicted"),
        confusion_matrix=False,
        metrics=("spearman", "pearson", "mae", "covered"),
        label_scores=(),
    )

    # Skewed numbers become asinh(number / knee), which is logarithmic well above the knee.
    knee: float | None = None
    mean: float = 0.0
    spread: float = 1.0
    bounds: tuple[float, float] = (-1e30, 1e30)  # the training rows'; no answer lies outside
    margins: tuple[float, float] = (-1.645, 1.645)  # from a standard score to its interval's ends

    @classmethod
    def of(cls, numbers: np.ndarray) -> Self:
        """Return the objective for training rows with these numbers, which are not all equal."""
        knee = float(np.quantile(np.abs(numbers[numbers != 0]), 0.05)) / 2
        logarithms = np.arcsinh(numbers / knee)
        skewed = abs(_skewness(numbers)) > max(SKEWED, abs(_skewness(logarithms)))
        scaled = logarithms if skewed else numbers
        return cls(
            knee=knee if skewed else None,
            mean=float(scaled.mean()),
            spread=float(scaled.std()),
            bounds=(_rounded(numbers.min(), math.floor), _rounded(numbers.max(), math.ceil)),
        )

    def standard(self, numbers: np.ndarray) -> np.ndarray:
        """Return the numbers' standard scores."""
        numbers = numbers.astype(float)
        scaled = numbers if self.knee is None else np.arcsinh(numbers / self.knee)
        return (scaled - self.mean) / self.spread

    def _learnt(self, numbers: np.ndarray) -> np.ndarray:
        return self.standard(numbers).clip(-FARTHEST, FARTHEST)

    def _errors(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.standard(targets[:, 0]) - self.standard(prob[:, 0])

    def classes(self, labels: Sequence[str]) -> int:
        return 2

    def width(self, labels: Sequence[str]) -> int:
        return 3

    def counted(self, metric: str) -> str:
        return self.metric if metric == "loss" else metric

    def judging(self, metric: str) -> str:
        """A correlation would not notice a model whose answers are all too large."""
        return "mae"

    def unit(self, truth: np.ndarray, metric: str) -> float:
        if metric != "mae":
            return 1.0
        return self.quick_score(self.constant_answers(truth, 2), truth, metric) or 1.0

    def reading(self, multi_label: str) -> str | None:
        return None if multi_label == "all" else multi_label

    def numbered(self, meant: Sequence[Any], places: Mapping[str, int]) -> tuple[Any, ...]:
        return float(meant[0]), 1.0

    def targets(self, rows: Sequence[Sequence[Any]], classes: int) -> np.ndarray:
        known = [row if len(row) == 2 else (-1, -1) for row in rows]
        return np.array(known, np.float32).reshape(-1, 2)

    def is_known(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 1] > 0

    def as_probabilities(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return np.repeat(targets[:, :1], 3, 1)

    def from_presence(self, presence: np.ndarray) -> np.ndarray:
        """Labels say nothing of a number."""
        return np.full((len(presence), 2), -1, np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        ranks = np.argsort(np.argsort(targets[:, 0], kind="stable"))
        return ranks * STRATA // max(len(targets), 1)

    def names(self, targets: np.ndarray, labels: Sequence[str]) -> list[Any]:
        return _plain(targets[:, 0])

    def shown(self, labels: Sequence[Any]) -> Any:
        return labels[0]

    def wants_weights(self, label_counts: Sequence[int], metric: str) -> bool:
        return False

    def row_weights(self, targets: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return np.ones(len(targets), np.float32)

    def evened(self, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        return row_weights

    def unweighting(self, class_weights: np.ndarray) -> np.ndarray | None:
        return None

    def choices(self, targets: np.ndarray, classes: int) -> list[Choice]:
        return []

    def amounts(self, targets: np.ndarray, classes: int) -> Amounts:
        known = self.is_known(targets)
        return Amounts(known, self._learnt(targets[known, 0]), np.array([0, 1]), np.zeros(2))

    def taught_margins(self, prob: np.ndarray) -> np.ndarray:
        return self._learnt(prob[:, :1])

    def second_of_two(self, targets: np.ndarray, classes: int) -> np.ndarray | None:
        return None

    def offset(self, classes: int) -> float:
        return 0.0

    def link(self, logits: np.ndarray) -> np.ndarray:
        lowest, highest = self.standard(np.array(self.bounds))
        score = (logits[:, 1:] - logits[:, :1]).clip(lowest, highest)
        scaled = (score + np.array([0, *self.margins])) * self.spread + self.mean
        numbers = scaled if self.knee is None else np.sinh(scaled) * self.knee
        return numbers.clip(*self.bounds).astype(np.float32)

    def log_likelihood(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -PRECISION / 2 * (logits[:, 1] - logits[:, 0] - self._learnt(targets[:, 0])) ** 2

    def residuals(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        errors = logits[:, 1] - logits[:, 0] - self._learnt(targets[:, 0])
        return PRECISION * np.outer(errors, [-1, 1])

    def losses(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A row's loss is the square of its error in standard scores."""
        return (self._learnt(targets[:, 0]) - self._learnt(prob[:, 0])) ** 2

    def tuned(self, prob: np.ndarray, targets: np.ndarray) -> Self:
        """The interval is a conformal one: of the held-out errors, 5% lie beyond each end."""
        errors = self._errors(prob, targets)
        low, high = np.quantile(errors, [0.5 - COVERAGE / 2, 0.5 + COVERAGE / 2], method="weibull")
        return replace(self, margins=(min(float(low), 0.0), max(float(high), 0.0)))

    def decide(self, prob: np.ndarray) -> np.ndarray:
        return np.column_stack([prob[:, 0], np.ones(len(prob))]).astype(np.float32)

    def log_odds(self, prob: np.ndarray, label: int) -> np.ndarray:
        """What speaks for an answer is what raises it."""
        return prob[:, 0].astype(float)

    def confidence(self, prob: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """It is the share of ordinary rows that have a smaller error."""
        from scipy.special import erf

        usual = max(np.ptp(self.margins), 1e-6) / (2 * 1.645)
        return erf(np.abs(self._errors(prob, targets)) / usual / math.sqrt(2))

    def wrong(self, answer: Answer, targets: np.ndarray) -> np.ndarray:
        """A number is wrong where the true one lies outside its interval."""
        return (targets[:, 0] < answer.prob[:, 1]) | (targets[:, 0] > answer.prob[:, 2])

    def answers(
        self, answer: Answer, labels: Sequence[str], threshold: float
    ) -> dict[str, list[Any]]:
        values, *ends = map(_plain, answer.prob.T)
        return {"value": values, "interval": [list(pair) for pair in zip(*ends, strict=True)]}

    def more_columns(self, labels: Sequence[str]) -> list[str]:
        return ["predicted_value", "interval_low", "interval_high"]

    def more_cells(self, line: dict[str, Any], labels: Sequence[str]) -> list[Any]:
        return ["", "", ""] if line["value"] is None else [line["value"], *line["interval"]]

    def from_table(self, values: Sequence[float]) -> np.ndarray | None:
        """The interval is made up, so that the answer 0 differs from no answer."""
        (value,) = values
        return np.array([value, value - 1, value + 1], "f") if math.isfinite(value) else None

    def softened(self, prob: np.ndarray, temperature: float) -> np.ndarray:
        return prob

    def weighted_answers(self, answers: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """A row has its weight times the teacher's standard score, and then its weight."""
        weights = answers.any(1)
        return np.column_stack([weights * self._learnt(answers[:, 0]), weights]).astype(np.float32)

    def doubt(self, prob: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All intervals are alike in standard scores, so rows are spread over the range instead."""
        return np.ones(len(prob)), self.strata(prob)

    def contradiction(self, prob: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A number's probability is that of an error as large as its own."""
        smaller = self.confidence(prob, targets)
        return 1 - smaller, smaller

    def score(self, prob: np.ndarray, targets: np.ndarray) -> Scores:
        from mtl.core.objectives import amount_metrics

        return {
            "examples": len(targets),
            **amount_metrics.scores(prob[:, 0], targets[:, 0]),
            "covered": float(1 - self.wrong(self.answer(prob), targets).mean()),
            "loss": float(self.losses(prob, targets).mean()),
        }

    def quick_score(self, predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
        from mtl.core.objectives import amount_metrics

        return amount_metrics.METRICS[metric](predicted[:, 0], truth[:, 0])

    def report(
        self,
        answer: Answer,
        targets: np.ndarray,
        groups: np.ndarray,
        labels: list[str],
        precision: float | None,
    ) -> dict[str, Any]:
        """`points` has the true number and the answer of some rows, for a plot."""
        every = math.ceil(len(targets) / MOST_POINTS)
        points = zip(_plain(targets[::every, 0]), _plain(answer.prob[::every, 0]), strict=True)
        plot = {"points": list(map(list, points)), "skewed": self.knee is not None}
        return self.score(answer.prob, targets) | plot

    def constant_answers(self, targets: np.ndarray, classes: int) -> np.ndarray:
        return np.array([[np.median(targets[:, 0]), 1]], np.float32)

    def baseline_answers(
        self, classifier: Any, features: Any, targets: np.ndarray, asked: Any
    ) -> np.ndarray:
        """It is a ridge regression, on the same scale as the model's."""
        from sklearn.linear_model import Ridge

        scores = Ridge().fit(features, self._learnt(targets[:, 0])).predict(asked)
        return self.decide(self.link(np.outer(scores, [0, 1])))

    def on_the_errors(self, report: Mapping[str, Any]) -> list[str]:
        return [
            f"It is off by {in_words(report['mae'])} on average (MAE), and always answering the "
            f"median by {in_words(report['constant_mae'])}. Pearson's r is "
            f"{report['pearson']:.3f}. The {COVERAGE:.0%} intervals hold {report['covered']:.1%} "
            "of the true numbers."
        ]

    def in_words(self, target: np.ndarray, labels: Sequence[str]) -> str:
        return in_words(float(target[0]))

    def step_targets(self, targets: np.ndarray) -> np.ndarray:
        return self._learnt(targets[:, :1])

    def graph_loss(self, logits: Any, targets: Any) -> tuple[Any, Any]:
        """A row counts as right within half a standard deviation."""
        from mtl.backend import tf

        errors = logits[:, 1] - logits[:, 0] - targets[:, 0]
        return tf.square(errors), tf.abs(errors) < 0.5

    def graph_distillation(self, logits: Any, answers: Any, temperature: float) -> Any:
        from mtl.backend import tf

        weighted, weights = tf.unstack(tf.reshape(answers, [-1, 2]), axis=1)
        errors = logits[:, 1] - logits[:, 0] - tf.math.divide_no_nan(weighted, weights)
        return tf.reduce_sum(weights * tf.square(errors))

    def graph_outputs(self, logits: Any, labels: Sequence[str]) -> dict[str, Any]:
        from mtl.backend import tf

        def clipped(values: Any, lowest: float, highest: float) -> Any:
            return tf.minimum(tf.maximum(values, lowest), highest)

        score = clipped(logits[:, 1:] - logits[:, :1], *self.standard(np.array(self.bounds)))
        numbers = (score + np.array([0, *self.margins], np.float32)) * self.spread + self.mean
        if self.knee is not None:
            growth = tf.exp(numbers)
            numbers = (growth - 1 / growth) * (self.knee / 2)
        numbers = clipped(numbers, *self.bounds)
        return {
            "value": tf.identity(numbers[:, 0], name="value"),
            "interval": tf.identity(numbers[:, 1:], name="interval"),
        }


def _rounded(number: float, direction: Callable[[float], int]) -> float:
    """Return a number with two digits that matter, so that an export shows no row's own."""
    if number == 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(abs(number))) - 1)
    return float(f"{direction(round(number / step, 4)) * step:.3g}")


def _skewness(numbers: np.ndarray) -> float:
    return float(np.mean(((numbers - numbers.mean()) / numbers.std()) ** 3))


def _plain(numbers: np.ndarray) -> list[float]:
    """Return float32 numbers as the shortest decimals that stand for them, such as 4.1."""
    return [float(str(number)) for number in numbers.astype(np.float32)]

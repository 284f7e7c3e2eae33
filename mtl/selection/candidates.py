"""A task's possible models, each with its mix and its answers for held-out rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mtl.core.objectives.objective import Objective, Scores
from mtl.files import Arrays
from mtl.linear.mixing import MARGIN_WEIGHT, PULL, PULL_TO_POOL, Mix, default_mix, fit_mix
from mtl.linear.models import Linear
from mtl.model.calibration import Calibration, fit_calibration
from mtl.network.layers import SENTENCE
from mtl.parts.ngrams import NgramPath
from mtl.planning.phases import Network
from mtl.text.rows import Rows
from mtl.training.progress import Evaluation

# Under folds: the weights of the network and of the calibrated linear models, and their pull.
FOLDED_PRIOR, FOLDED_PULL = np.array([0.17, 0.85]), 40.0

# On a transformer: the prior weights of the network, the n-grams' and the sentence vectors' models.
BACKBONE_PRIOR, BACKBONE_FOLDED_PRIOR = (0.4, 0.45, 0.6), np.array([0.35, 0.55])


class LinearParts(NamedTuple):
    """What is mixed with a network."""

    ngrams: NgramPath | None
    sentence: dict[str, Linear]  # on a transformer

    @property
    def names(self) -> list[str]:
        ngrams = [f"{whose} n-grams" for whose in (self.ngrams.models if self.ngrams else ())]
        return [*ngrams, *(f"{whose} sentence vectors" for whose in self.sentence)]

    @property
    def prior(self) -> np.ndarray:
        """Of the network, and then of each model."""
        prior = self.ngrams.prior if self.ngrams else default_mix(0)
        if not self.sentence:
            return prior
        (network, ngrams, sentence), count = BACKBONE_PRIOR, len(self.sentence)
        return np.array([network, *prior[1:] * ngrams / MARGIN_WEIGHT, *[sentence / count] * count])

    def margins(self, ngrams: Any, sentences: Any) -> list[np.ndarray]:
        """Each model's, from the rows' two kinds of features."""
        found = [m.margins(ngrams) for m in (self.ngrams.models.values() if self.ngrams else ())]
        return found + [model.margins(sentences) for model in self.sentence.values()]

    def weights(self, mix: Mix, exclusive: bool) -> Arrays:
        """As a kept model has them: each kind's models weighted, and added up."""
        found = {"network_weight": np.array(mix.weights[0], np.float32)}
        found |= self.ngrams.table.arrays if self.ngrams else {}
        kinds = {"ngrams": self.ngrams.models if self.ngrams else {}, SENTENCE: self.sentence}
        shares = iter(mix.weights[1:].tolist())
        for kind, models in kinds.items():
            mixed = [(next(shares), model) for model in models.values()]
            if mixed:
                found[f"{kind}/kernel"] = np.sum([w * model.kernel for w, model in mixed], 0)
                found[f"{kind}/bias"] = np.sum([w * model.bias for w, model in mixed], 0)
        if mix.bias is not None and (self.sentence or not exclusive):
            found["mix_bias"] = mix.bias.astype(np.float32)
        elif mix.bias is not None:
            found["ngrams/bias"] += Linear.of(np.zeros((0, len(mix.bias))), mix.bias).bias
        return found


@dataclass
class Candidate:
    network: Network
    evaluation: Evaluation
    linear: LinearParts  # fitted without the dev rows
    rows: Rows  # the dev rows; under folds, the training rows before them
    parts: np.ndarray  # their logits from the network and each linear model, which did not see them
    folded: int = 0  # the training rows among them. The network saw those, so it gives them zeros.
    mix: Mix = field(init=False)
    calibration: Calibration | None = field(init=False)
    logits: np.ndarray = field(init=False)  # before that
    prob: np.ndarray = field(init=False)
    objective: Objective = field(init=False)  # with the thresholds that suit `prob`

    def __post_init__(self) -> None:
        plain = default_mix(self.parts.shape[2] - 1)
        self.use(Mix(self.linear.prior if self.linear.sentence else plain))

    def use(self, mix: Mix, without_network: Mix | None = None) -> None:
        if self.linear.sentence:  # a part of weight 0 would be lost to `mtl export --parts`
            mix = mix._replace(weights=np.maximum(mix.weights, 1e-3 * self.linear.prior))
        folded, dev = np.split(self.parts, [self.folded])
        self.mix, self.calibration = mix, None
        self.logits = np.concatenate([(without_network or mix).logits(folded), mix.logits(dev)])
        self.prob = self.network.task.objective.link(self.logits)
        self.objective = self.network.task.objective.tuned(self.prob, self.rows.labels)

    def undo_class_weights(self) -> None:
        """Calibrate for the classes as they occur. No row's label changes."""
        task, rows = self.network.task, self.rows
        self.calibration = fit_calibration(
            task.objective, self.logits, rows.labels, rows.weights, task.class_weights
        )
        if self.calibration is not None:
            self.prob = task.objective.link(self.calibration.apply(self.logits))

    def losses(self) -> np.ndarray:
        return self.objective.losses(self.prob, self.rows.labels)

    def scores(self) -> Scores:
        return self.objective.score(self.prob, self.rows.labels)


def calibrate(candidates: Sequence[Candidate], target: str | None, few_rows: str | None) -> None:
    """`few_rows` names the task that has them, if any does."""
    pools = defaultdict(list)
    for candidate in candidates:
        network, prior = candidate.network, candidate.linear.prior
        uneven = network.task.settings.class_weights == "square_root"
        if candidate.folded:
            _calibrate_on_folds(candidate, prior)
        # Equal tasks of a pool learn their mix together; a target's is its own affair.
        elif target is None and network.shape.pooled and network.pool.is_whole and not uneven:
            pools[*network.pool.maps, len(prior)].append((candidate, prior))
        else:
            with_bias = len(prior) > 1 and (uneven or network.task.name == few_rows)
            candidate.use(
                _fit([candidate], prior, PULL, with_bias or not network.task.objective.exclusive)
            )
    for group in pools.values():
        common = _fit([candidate for candidate, _ in group], group[0][1], PULL)
        for candidate, _ in group:
            candidate.use(_fit([candidate], common.weights, PULL_TO_POOL))
    for candidate in candidates:
        candidate.undo_class_weights()


def _fit(group: list[Candidate], prior: np.ndarray, pull: float, with_bias: bool = False) -> Mix:
    parts = np.concatenate([c.parts for c in group])
    labels = np.concatenate([c.rows.labels for c in group])
    weights = np.concatenate([c.network.task.row_weights(c.rows) for c in group])
    return fit_mix(group[0].network.task.objective, parts, labels, weights, prior, pull, with_bias)


def _calibrate_on_folds(candidate: Candidate, prior: np.ndarray) -> None:
    """All rows weigh the linear models. The dev rows then weigh their sum against the network."""
    task, rows, dev = candidate.network.task, candidate.rows, slice(candidate.folded, None)
    parts, weights = candidate.parts.copy(), task.row_weights(rows)
    parts[:, :, 0] = 0
    linear = fit_mix(task.objective, parts, rows.labels, weights, prior, PULL, with_bias=True)
    two = np.stack([candidate.parts[dev, :, 0], linear.logits(parts[dev])], 2)
    prior = BACKBONE_FOLDED_PRIOR if candidate.linear.sentence else FOLDED_PRIOR
    found = fit_mix(task.objective, two, rows.labels[dev], weights[dev], prior, FOLDED_PULL)
    network, share = found.weights
    whole = Mix(np.array([network, *share * linear.weights[1:]]), share * linear.bias)
    candidate.use(whole, linear)

"""A task's possible models, each with its mix and its answers for held-out rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mtl.core.objective import Scores
from mtl.model.mixing import PULL, PULL_TO_POOL, Mix, default_mix, fit_mix
from mtl.text.rows import Rows
from mtl.training.ngram_models import NgramPath
from mtl.training.phases import Network
from mtl.training.progress import Evaluation

# Under folds: the weights of the network and of the calibrated linear models, and their pull.
FOLDED_PRIOR, FOLDED_PULL = np.array([0.17, 0.85]), 40.0


@dataclass
class Candidate:
    network: Network
    evaluation: Evaluation
    ngrams: NgramPath | None  # fitted without the dev rows
    rows: Rows  # the dev rows; under folds, the training rows before them
    parts: np.ndarray  # their logits from the network and each linear model, which did not see them
    folded: int = 0  # the training rows among them. The network saw those, so it gives them zeros.
    mix: Mix = field(init=False)
    prob: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.use(Mix(default_mix(self.parts.shape[2] - 1)))

    def use(self, mix: Mix, without_network: Mix | None = None) -> None:
        folded, dev = np.split(self.parts, [self.folded])
        logits = np.concatenate([(without_network or mix).logits(folded), mix.logits(dev)])
        self.mix, self.prob = mix, self.network.task.objective.link(logits)

    def scores(self) -> Scores:
        return self.network.task.objective.score(self.prob, self.rows.labels)


def calibrate(candidates: Sequence[Candidate], target: str | None, few_rows: str | None) -> None:
    """`few_rows` names the task that has them, if any does."""
    pools = defaultdict(list)
    for candidate in candidates:
        network, ngrams = candidate.network, candidate.ngrams
        prior = ngrams.prior if ngrams else candidate.mix.weights
        uneven = network.task.settings.class_weights == "square_root"
        if candidate.folded:
            _calibrate_on_folds(candidate, prior)
        # Equal tasks of a pool learn their mix together; a target's is its own affair.
        elif target is None and network.shape.pooled and network.pool.is_whole and not uneven:
            pools[*network.pool.maps, len(prior)].append((candidate, prior))
        else:
            with_bias = bool(ngrams) and (uneven or network.task.name == few_rows)
            candidate.use(_fit([candidate], prior, PULL, with_bias))
    for group in pools.values():
        common = _fit([candidate for candidate, _ in group], group[0][1], PULL)
        for candidate, _ in group:
            candidate.use(_fit([candidate], common.weights, PULL_TO_POOL))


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
    found = fit_mix(task.objective, two, rows.labels[dev], weights[dev], FOLDED_PRIOR, FOLDED_PULL)
    network, share = found.weights
    whole = Mix(np.array([network, *share * linear.weights[1:]]), share * linear.bias)
    candidate.use(whole, linear)

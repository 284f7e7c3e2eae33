"""An output's possible models, and blending each one's parts by its held-out rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mtl.core.labels import Pool
from mtl.core.objectives.objective import Objective
from mtl.linear.mixing import PULL, PULL_TO_POOL, Blend, Logits, ModelWeights, fit_blend
from mtl.model.calibration import Calibration, fit_calibration
from mtl.model.output import Mix, Output
from mtl.parts.kinds import PARTS
from mtl.parts.network import NetworkPart
from mtl.parts.part import Fit
from mtl.planning.phases import Network
from mtl.planning.tasks import TrainingOutput
from mtl.selection.rowless import RowlessFit
from mtl.text.rows import Rows
from mtl.training.progress import Evaluation

NETWORK = NetworkPart.kind
# Under folds: the priors of the network and of all the other parts together, and their pull.
FOLDED_PRIOR, FOLDED_PRIOR_ON_A_TRANSFORMER, FOLDED_PULL = (0.17, 0.85), (0.35, 0.55), 40.0


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One output's network at one evaluation, with its other parts fitted without the dev rows."""

    network: Network
    output: TrainingOutput
    evaluation: Evaluation
    fits: dict[str, Fit]  # by the part's kind, the network's first
    rows: Rows  # the dev rows; under folds, the training rows before them
    filled: np.ndarray  # a mask of those that answer this output
    logits: Logits  # for those rows, from models that did not see them
    rowless: RowlessFit | None = None
    folded: int = 0  # the training rows among them. The network saw those, so it gives them zeros.

    @property
    def prior(self) -> ModelWeights:
        """Each model's weight before any row has had its say."""
        prior = {kind: fit.prior for kind, fit in self.fits.items()}
        for fit in self.fits.values():
            if fit.network_prior is not None:
                prior[NETWORK] = np.array([fit.network_prior])
        if self.output.objective.averages:
            total = sum(weights.sum() for weights in prior.values())
            return {kind: weights / total for kind, weights in prior.items()}
        return prior

    def logits_of(self, rows: slice) -> Logits:
        """Return `logits` for some of its rows."""
        return {kind: logits[rows] for kind, logits in self.logits.items()}

    def blended(self, blend: Blend, without_network: Blend | None = None) -> "Blended":
        """Return it with this blend. The folded rows have a blend of their own, if one is given."""
        if self.network.shape.encoder.pretrained:
            # A part of weight 0 could not be chosen with `mtl export --parts`.
            least = {kind: 1e-3 * prior for kind, prior in self.prior.items()}
            raised = {kind: np.maximum(blend.weights[kind], least[kind]) for kind in least}
            blend = blend._replace(weights=raised)
        of_folded = (without_network or blend).apply(self.logits_of(slice(self.folded)))
        logits = np.concatenate([of_folded, blend.apply(self.logits_of(slice(self.folded, None)))])
        objective = self.output.objective
        objective = objective.tuned(
            objective.link(logits[self.filled]), self.rows.labels[self.filled]
        )
        if self.rowless is not None and objective.thresholds:  # no held-out row can tune theirs
            mask = self.rowless.module.weights["labels"] > 0
            thresholds = np.where(mask, 0.5, objective.thresholds)
            objective = replace(objective, thresholds=tuple(thresholds.tolist()))
        return Blended(candidate=self, blend=blend, logits=logits, objective=objective)


@dataclass(frozen=True, kw_only=True)
class Blended:
    """A candidate with the weights of its models, and its answers for its held-out rows."""

    candidate: Candidate
    blend: Blend
    logits: np.ndarray  # before the calibration
    objective: Objective  # with the thresholds or the interval that suit them
    calibration: Calibration | None = None

    @property
    def final_logits(self) -> np.ndarray:
        """The logits after the calibration, and with those of any labels without rows."""
        logits = self.logits if self.calibration is None else self.calibration.apply(self.logits)
        rowless = self.candidate.rowless
        if rowless is None:
            return logits
        own, by_names = (x.astype(np.float32) for x in (logits, rowless.logits))
        mask = rowless.module.weights["labels"] > 0
        return np.asarray(self.objective.graph_with_rowless(own, by_names, mask))

    @property
    def prob(self) -> np.ndarray:
        """The probabilities that this output alone gives the rows."""
        return self.objective.link(self.final_logits)

    def calibrated(self) -> Self:
        """Return it calibrated for the classes as they occur. No row's label changes."""
        candidate = self.candidate
        return replace(
            self, calibration=fit_calibration(candidate.output, self.logits, candidate.rows)
        )

    def output(self, fits: dict[str, Fit]) -> Output:
        """Return the output that blends these fits: the candidate's, or those of its refit."""
        output, rowless = self.candidate.output, self.candidate.rowless
        by_names = None
        if rowless is not None:
            by_names = rowless.module if fits is self.candidate.fits else rowless.with_dev
        parts = []
        shares = {}
        for kind in (part.kind for part in PARTS if part.kind in fits):
            weights = self.blend.weights[kind]
            shares[kind] = float(weights.sum())
            within = weights if weights.any() else fits[kind].prior
            parts += fits[kind].parts(within / within.sum())
        bias = np.zeros(output.classes) if self.blend.bias is None else self.blend.bias
        return Output(
            name=output.stored.name,
            hidden=output.hidden,
            columns=None if output.stored.table is None else output.stored.columns,
            labels=output.labels,
            objective=self.objective,
            parts=tuple(parts),
            mix=Mix.of(shares, bias),
            calibration=self.calibration,
            rowless=by_names,
        )


def blend_all(
    candidates: Sequence[Candidate], target: str | None, few_rows: str | None
) -> list[Blended]:
    """Fit each candidate's blend and calibration. `few_rows` names the task that has few."""
    found: dict[int, Blended] = {}
    pools = defaultdict(list)
    for number, candidate in enumerate(candidates):
        output = candidate.output
        pool = candidate.network.pools[output.number]
        uneven = output.settings.class_weights == "square_root"
        sizes = tuple(len(fit.prior) for fit in candidate.fits.values())
        if candidate.folded:
            found[number] = _blend_on_folds(candidate)
        # Equal tasks of a pool learn their blend together; a target's is its own affair.
        elif target is None and _may_blend_together(candidate, pool) and not uneven:
            pools[tuple(pool.maps), sizes].append(number)
        else:
            # Models that weighed the classes otherwise than they occur need a bias.
            reweighed = len(sizes) > 1 and (uneven or output.task == few_rows)
            with_bias = reweighed or output.objective.needs_bias
            found[number] = candidate.blended(_fit([candidate], candidate.prior, PULL, with_bias))
    for numbers in pools.values():
        members = [candidates[number] for number in numbers]
        common = _fit(members, members[0].prior, PULL)
        for number, candidate in zip(numbers, members, strict=True):
            found[number] = candidate.blended(_fit([candidate], common.weights, PULL_TO_POOL))
    return [found[number].calibrated() for number in range(len(candidates))]


def _may_blend_together(candidate: Candidate, pool: Pool) -> bool:
    return len(pool.maps) > 1 and pool.is_whole and not candidate.output.objective.needs_bias


def _fit(
    group: list[Candidate], prior: ModelWeights, pull: float, with_bias: bool = False
) -> Blend:
    logits = {kind: np.concatenate([each.logits[kind] for each in group]) for kind in prior}
    targets = np.concatenate([each.rows.labels for each in group])
    weights = np.concatenate([each.output.row_weights(each.rows) for each in group])
    objective = group[0].output.objective
    return fit_blend(objective, logits, targets, weights, prior, pull=pull, with_bias=with_bias)


def _blend_on_folds(candidate: Candidate) -> Blended:
    """All rows weigh the other parts. The dev rows then weigh their sum against the network."""
    objective, rows = candidate.output.objective, candidate.rows
    weights = candidate.output.row_weights(rows)
    silent = {**candidate.logits, NETWORK: np.zeros_like(candidate.logits[NETWORK])}
    others = fit_blend(objective, silent, rows.labels, weights, candidate.prior, with_bias=True)

    dev = slice(candidate.folded, None)
    two = {NETWORK: candidate.logits[NETWORK][dev], "others": others.apply(silent)[dev, :, None]}
    pretrained = candidate.network.shape.encoder.pretrained
    of_network, of_others = FOLDED_PRIOR_ON_A_TRANSFORMER if pretrained else FOLDED_PRIOR
    prior = {NETWORK: np.array([of_network]), "others": np.array([of_others])}
    found = fit_blend(objective, two, rows.labels[dev], weights[dev], prior, pull=FOLDED_PULL)

    (share,) = found.weights["others"]
    scaled = {kind: share * models for kind, models in others.weights.items()}
    whole = Blend(scaled | {NETWORK: found.weights[NETWORK]}, share * others.bias)
    return candidate.blended(whole, without_network=others)

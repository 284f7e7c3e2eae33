"""From a finished loop to each task's kept model: the best weights, the n-gram path and the mix."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.core.objective import Scores, merit
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.model.mixing import PULL, PULL_TO_POOL, default_mix, fit_mix
from mtl.ngrams.matrices import matrix_of
from mtl.training import validation
from mtl.training.checkpoints import read_weights
from mtl.training.ngram_models import Inherit, NgramPath, fit_paths
from mtl.training.phases import Network, shares
from mtl.training.progress import Evaluation
from mtl.training.resolve import ResolvedConfig
from mtl.training.stopping import best_for
from mtl.version import VERSION

log = logging.getLogger(__name__)


@dataclass
class Candidate:
    network: Network
    evaluation: Evaluation
    ngrams: NgramPath | None
    parts: np.ndarray  # the dev logits of the network and each linear model
    labels: np.ndarray
    mix: np.ndarray

    def probabilities(self) -> np.ndarray:
        return self.network.task.objective.link(self.parts @ self.mix)

    def score(self, metric: str) -> float:
        return self.network.task.objective.score(self.probabilities(), self.labels)[metric]


class Selected(NamedTuple):
    model: KeptModel
    dev: np.ndarray  # its probabilities
    contest: Scores  # the dev scores `shared` and `alone`, where the task was trained both ways


class Selector:
    def __init__(
        self, resolved: ResolvedConfig, records: Records, checkpoints: Path, inherit: Inherit | None
    ) -> None:
        self.resolved, self.config, self.records = resolved, resolved.config, records
        self._checkpoints, self._inherit = checkpoints, inherit
        self._paths: dict[bool, dict[str, NgramPath]] = {True: {}, False: {}}  # pooled, and not

    def select(self, evaluations: Sequence[Evaluation], metric: str) -> Iterator[Selected]:
        rivals = {task: self._rivals(task, evaluations, metric) for task in self.resolved.tasks}
        if self.config.model.calibrate:
            self._calibrate([candidate for group in rivals.values() for candidate in group])
        for task, group in rivals.items():
            scores = [candidate.score(metric) for candidate in group]
            # The first, with sharing, wins a tie.
            chosen = group[int(np.argmax([merit(score, metric) for score in scores]))]
            contest = dict(zip(("shared", "alone"), scores, strict=True)) if group[1:] else {}
            if contest:
                verdict = "the shared model" if chosen is group[0] else "the model trained alone"
                message = "%s: dev %s is %.4f with sharing and %.4f alone, so %s is kept."
                log.info(message, task, metric, *scores, verdict)
            self._explain(chosen, metric)
            yield Selected(self._keep(chosen, metric), chosen.probabilities(), contest)

    def _rivals(self, task: str, scored: Sequence[Evaluation], metric: str) -> list[Candidate]:
        groups, target = validation.rivals(scored, task), self.config.target
        return [self._candidate(task, best_for(task, group, metric, target)) for group in groups]

    def _candidate(self, task: str, evaluation: Evaluation) -> Candidate:
        network = next(p for p in self.resolved.phases if p.name == evaluation.phase).networks[task]
        snapshot, dev = read_weights(self._checkpoints, evaluation), self.records.rows(task, "dev")
        parts, path = [validation.dev_logits(network, snapshot, self.records)], None
        if self.config.model.ngrams:
            if task not in (paths := self._paths[network.shape.pooled]):
                paths |= fit_paths(network, self.resolved, self.records, self._inherit)
            matrix = matrix_of((path := paths[task]).table, dev)
            parts += [model.margins(matrix) for model in path.models.values()]
        mix = default_mix(len(parts) - 1)
        return Candidate(network, evaluation, path, np.stack(parts, 2), dev.labels, mix)

    def _calibrate(self, candidates: Sequence[Candidate]) -> None:
        def fit(group: Sequence[Candidate], prior: np.ndarray, pull: float) -> np.ndarray:
            objective = group[0].network.task.objective
            rows = [objective.row_weights(c.labels, c.network.task.class_weights) for c in group]
            parts = np.concatenate([c.parts for c in group])
            labels = np.concatenate([c.labels for c in group])
            return fit_mix(objective, parts, labels, np.concatenate(rows), prior, pull)

        pools = defaultdict(list)
        for candidate in candidates:
            candidate.mix = candidate.ngrams.prior if candidate.ngrams else candidate.mix
            # Equal tasks of a pool learn their mix together; a target's is its own affair.
            if self.config.target is None and candidate.network.shape.pooled:
                pools[*candidate.network.pool.maps, len(candidate.mix)].append(candidate)
            else:
                candidate.mix = fit([candidate], candidate.mix, PULL)
        for group in pools.values():
            common = fit(group, group[0].mix, PULL)
            for candidate in group:
                candidate.mix = fit([candidate], common, PULL_TO_POOL)

    def _explain(self, chosen: Candidate, metric: str) -> None:
        task, at = chosen.network.task.name, chosen.evaluation
        models = chosen.ngrams.models if chosen.ngrams else ()
        names = ["network", *(f"{whose} n-grams" for whose in models)]
        mix = ", ".join(f"{name} {w:.2f}" for name, w in zip(names, chosen.mix, strict=True))
        steps = f"the mean of steps {at.averaged}" if at.averaged else f"step {at.step}"
        level = logging.INFO if self.config.target in (None, task) else logging.DEBUG
        log.log(
            level, "%s: kept %s (%s), best by dev %s; mix: %s.", task, steps, at.phase, metric, mix
        )

    def _keep(self, chosen: Candidate, metric: str) -> KeptModel:
        network, evaluation, records = chosen.network, chosen.evaluation, self.records
        task, weights = network.task, network.weights(read_weights(self._checkpoints, evaluation))
        weights |= {"keys": records.vocabulary.keys, "stems": records.vocabulary.stems}
        weights["network_weight"] = np.array(chosen.mix[0], np.float32)
        if chosen.ngrams is not None:
            weights |= chosen.ngrams.table.arrays
            mixed = list(zip(chosen.mix[1:].tolist(), chosen.ngrams.models.values(), strict=True))
            for name in ("kernel", "bias"):
                weights[f"ngrams/{name}"] = np.sum([w * getattr(m, name) for w, m in mixed], 0)
        origin = {
            "mtl": VERSION,
            "seed": self.config.seed,
            "tasks": list(self.resolved.tasks) if shares(evaluation.phase) else [task.name],
            "phase": evaluation.phase,
            "step": evaluation.step,
            "averaged": evaluation.averaged,
            "metric": metric,
            "mix": chosen.mix.tolist(),
        }
        named = task.name, task.labels, task.stored.columns
        return KeptModel(*named, origin, records.tokenizer, network.shape, weights)

"""From a finished loop to each task's kept model: the best weights, the n-gram path and the mix."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from mtl.evaluation import Scores, merit, score, softmax
from mtl.files import Arrays
from mtl.model.kept import KeptModel
from mtl.training import validation
from mtl.training.checkpoints import Checkpoints
from mtl.training.heritage import Heritage
from mtl.training.mixing import PULL, PULL_TO_POOL, even_mix, fit_mix
from mtl.training.paths import NgramPath, Paths
from mtl.training.plan import Phase, Plan
from mtl.training.progress import Evaluation
from mtl.training.state import task_weights
from mtl.training.stopping import best_for
from mtl.version import VERSION

log = logging.getLogger(__name__)


@dataclass
class Candidate:
    task: str
    phase: Phase
    evaluation: Evaluation
    ngrams: NgramPath | None
    parts: np.ndarray  # the dev logits of the network and each linear model
    labels: np.ndarray
    mix: np.ndarray = field(init=False)

    def scores(self) -> Scores:
        return score(softmax(self.parts @ self.mix), self.labels)


class Selector:
    def __init__(
        self, plan: Plan, checkpoints: Checkpoints, heritage: Heritage | None = None
    ) -> None:
        self.plan = plan
        self._paths = Paths(plan, heritage)
        # By task and metric: the whole model's dev score, where it was trained both ways.
        self.contests: dict[tuple[str, str], dict[str, float]] = {}
        self._snapshot = lru_cache(2)(checkpoints.weights)

    def kept_models(
        self, evaluations: Sequence[Evaluation], metric: str, tasks: Sequence[str]
    ) -> Iterator[KeptModel]:
        plan = self.plan
        candidates = [
            self._candidate(task, best_for(task, group, metric, plan.config.target))
            for task in tasks
            for group in validation.rivals(evaluations, task)
        ]
        self._mix(candidates)
        for task in tasks:
            rivals = [candidate for candidate in candidates if candidate.task == task]
            # The first, with sharing, wins a tie.
            chosen = max(rivals, key=lambda candidate: merit(candidate.scores(), metric))
            self._explain(chosen, rivals, metric)
            yield self._keep(chosen, metric)

    def _candidate(self, task: str, evaluation: Evaluation) -> Candidate:
        plan = self.plan
        phase = next(phase for phase in plan.phases if phase.name == evaluation.phase)
        parts = [validation.dev_logits(plan, phase, self._snapshot(evaluation.file), [task])[task]]
        dev, path = plan.records.rows(task, "dev"), None
        if plan.config.model.ngrams:
            path = self._paths.of(task, phase)
            matrix = path.featurizer.matrix(dev)
            parts += [model.margins(matrix) for model in path.models.values()]
        return Candidate(task, phase, evaluation, path, np.stack(parts, 2), dev.labels)

    def _mix(self, candidates: Sequence[Candidate]) -> None:
        plan = self.plan

        def fit(group: Sequence[Candidate], prior: np.ndarray, pull: float) -> np.ndarray:
            weights = np.concatenate([plan.class_weights(c.task)[c.labels] for c in group])
            parts, labels = (
                np.concatenate(x) for x in zip(*((c.parts, c.labels) for c in group), strict=True)
            )
            return fit_mix(parts, labels, weights, prior, pull)

        pools: dict[tuple[int, int], list[Candidate]] = {}
        for candidate in candidates:
            candidate.mix = even_mix(candidate.parts.shape[2] - 1)
            if not plan.config.model.calibrate:
                continue
            if candidate.ngrams is not None:
                candidate.mix = candidate.ngrams.prior
            # Equal tasks of a pool learn their mix together; a target's is its own affair.
            if plan.config.target is None and (
                pool := plan.pool_of(candidate.task, candidate.phase)
            ):
                pools.setdefault((pool[0], len(candidate.mix)), []).append(candidate)
            else:
                candidate.mix = fit([candidate], candidate.mix, PULL)
        for group in pools.values():
            common = fit(group, group[0].mix, PULL)
            for candidate in group:
                candidate.mix = fit([candidate], common, PULL_TO_POOL)

    def _explain(self, chosen: Candidate, rivals: Sequence[Candidate], metric: str) -> None:
        evaluation = chosen.evaluation
        models = chosen.ngrams.models if chosen.ngrams else ()
        names = ["network", *(f"{whose} n-grams" for whose in models)]
        mix = ", ".join(
            f"{name} {weight:.2f}" for name, weight in zip(names, chosen.mix, strict=True)
        )
        steps = (
            f"the mean of steps {evaluation.averaged}"
            if evaluation.averaged
            else f"step {evaluation.step}"
        )
        level = logging.INFO if self.plan.config.target in (None, chosen.task) else logging.DEBUG
        if len(rivals) > 1:
            shared, alone = (candidate.scores()[metric] for candidate in rivals)
            self.contests[chosen.task, metric] = {"shared": shared, "alone": alone}
            verdict = "the shared model" if chosen is rivals[0] else "the model trained alone"
            log.info(
                "%s: dev %s is %.4f with sharing and %.4f alone, so %s is kept.",
                *(chosen.task, metric, shared, alone, verdict),
            )
        log.log(
            level,
            "%s: kept %s (%s), best by dev %s; mix: %s.",
            chosen.task,
            steps,
            chosen.phase.name,
            metric,
            mix,
        )

    def _keep(self, chosen: Candidate, metric: str) -> KeptModel:
        plan, task, evaluation = self.plan, chosen.task, chosen.evaluation
        vocabulary, info = plan.records.vocabulary, plan.tasks[task]
        weights: Arrays = task_weights(plan, chosen.phase, task, self._snapshot(evaluation.file))
        weights |= {"keys": vocabulary.keys, "stems": vocabulary.stems}
        weights["network_weight"] = np.array(chosen.mix[0], np.float32)
        if chosen.ngrams is not None:
            weights |= chosen.ngrams.featurizer.table
            mixed = list(zip(chosen.mix[1:].tolist(), chosen.ngrams.models.values(), strict=True))
            for name in ("kernel", "bias"):
                weights[f"ngrams/{name}"] = np.sum([w * getattr(m, name) for w, m in mixed], 0)
        origin = {
            "mtl": VERSION,
            "seed": plan.config.seed,
            "tasks": list(plan.tasks) if chosen.phase.sharing != "none" else [task],
            "phase": chosen.phase.name,
            "step": evaluation.step,
            "averaged": evaluation.averaged,
            "metric": metric,
            "mix": chosen.mix.tolist(),
        }
        shape = plan.architecture(task, chosen.phase)
        return KeptModel(
            task, info.labels, info.columns, origin, plan.records.tokenizer, shape, weights
        )

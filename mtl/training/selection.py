"""From a finished loop to each task's kept model: the best weights, the n-gram path and the mix."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from mtl.evaluation import Scores, merit, score, softmax
from mtl.files import Arrays
from mtl.model.kept import KeptModel
from mtl.text.rows import Rows
from mtl.training import validation
from mtl.training.checkpoints import Checkpoints
from mtl.training.linear import Featurizer, Linear, fit_featurizer, fit_linear, training_sample
from mtl.training.mixing import even_mix, fit_mix
from mtl.training.plan import Phase, Plan
from mtl.training.progress import Evaluation
from mtl.training.state import task_weights
from mtl.training.stopping import best_for
from mtl.version import VERSION

log = logging.getLogger(__name__)
# How firmly a mix is held: to the even one, and to that of its pool's dev rows together.
PULL, PULL_TO_POOL = 4.0, 40.0


@dataclass
class NgramPath:
    featurizer: Featurizer
    models: list[Linear]  # fitted on the task's rows; then, if it has one, on its pool's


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
    def __init__(self, plan: Plan, checkpoints: Checkpoints) -> None:
        self.plan = plan
        self._paths: dict[tuple[str, bool], NgramPath] = {}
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
            path = self._path(task, phase)
            matrix = path.featurizer.matrix(dev)
            parts += [model.margins(matrix) for model in path.models]
        return Candidate(task, phase, evaluation, path, np.stack(parts, 2), dev.labels)

    def _path(self, task: str, phase: Phase) -> NgramPath:
        plan, pool = self.plan, self.plan.pool_of(task, phase)
        if (task, pool is not None) not in self._paths:
            classes, symmetric = len(plan.tasks[task].labels), plan.settings(task).symmetric
            orders = {task: list(range(classes))}
            if pool is not None:
                orders = {t: plan.pool_of(t, phase)[1] for t in plan.pools[pool[0]]}  # type: ignore[index]
            samples = training_sample(plan.records, list(orders))
            members = list(zip(orders, samples, strict=True))
            labels = np.concatenate([np.array(orders[t])[rows.labels] for t, rows in members])
            weights = np.concatenate([plan.class_weights(t)[rows.labels] for t, rows in members])
            rows = Rows.joined(samples)
            featurizer = fit_featurizer(
                rows, plan.records.vocabulary.stems, classes, symmetric, labels
            )
            matrix = featurizer.matrix(rows)
            pooled = fit_linear(matrix, labels, classes, weights) if pool else None
            end = 0
            for member, sample in members:
                start, end = end, end + len(sample)
                if plan.settings(member).symmetric == symmetric:
                    models = [
                        fit_linear(matrix[start:end], sample.labels, classes, weights[start:end])
                    ]
                    models += [pooled.reordered(orders[member])] if pooled else []
                    self._paths[member, pool is not None] = NgramPath(featurizer, models)
        return self._paths[task, pool is not None]

    def _mix(self, candidates: Sequence[Candidate]) -> None:
        plan = self.plan

        def fit(group: Sequence[Candidate], prior: np.ndarray, pull: float) -> np.ndarray:
            weights = np.concatenate([plan.class_weights(c.task)[c.labels] for c in group])
            parts, labels = (
                np.concatenate(x) for x in zip(*((c.parts, c.labels) for c in group), strict=True)
            )
            return fit_mix(parts, labels, weights, prior, pull)

        pools: dict[int, list[Candidate]] = {}
        for candidate in candidates:
            candidate.mix = even_mix(candidate.parts.shape[2] - 1)
            if not plan.config.model.calibrate:
                continue
            # Equal tasks of a pool learn their mix together; a target's is its own affair.
            if plan.config.target is None and (
                pool := plan.pool_of(candidate.task, candidate.phase)
            ):
                pools.setdefault(pool[0], []).append(candidate)
            else:
                candidate.mix = fit([candidate], candidate.mix, PULL)
        for group in pools.values():
            common = fit(group, group[0].mix, PULL)
            for candidate in group:
                candidate.mix = fit([candidate], common, PULL_TO_POOL)

    def _explain(self, chosen: Candidate, rivals: Sequence[Candidate], metric: str) -> None:
        evaluation = chosen.evaluation
        names = ("network", "its own n-grams", "its pool's n-grams")
        mix = ", ".join(
            f"{name} {weight:.2f}" for name, weight in zip(names, chosen.mix, strict=False)
        )
        steps = (
            f"the mean of steps {evaluation.averaged}"
            if evaluation.averaged
            else f"step {evaluation.step}"
        )
        level = logging.INFO if self.plan.config.target in (None, chosen.task) else logging.DEBUG
        if len(rivals) > 1:
            shared, alone = (candidate.scores()[metric] for candidate in rivals)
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
            mixed = list(zip(chosen.mix[1:].tolist(), chosen.ngrams.models, strict=True))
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

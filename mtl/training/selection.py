"""From a finished loop to each task's kept model: the best weights, the n-gram path and the mix."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.config.load import BUILT_IN_VECTORS
from mtl.core.objective import merit
from mtl.data.records.store import Records
from mtl.data.splits import deal_folds
from mtl.files import Arrays
from mtl.model.kept import KeptModel
from mtl.ngrams.linear import Linear
from mtl.ngrams.matrices import matrix_of
from mtl.training import validation
from mtl.training.candidates import Candidate, calibrate
from mtl.training.checkpoints import read_weights
from mtl.training.ngram_models import Inherit, NgramPath, PathFitter
from mtl.training.phases import Network, shares
from mtl.training.progress import Evaluation
from mtl.training.resolve import ResolvedConfig
from mtl.training.stopping import best_for
from mtl.version import VERSION

log = logging.getLogger(__name__)

TRAINING_FOLDS = 4  # the dev rows are one more
Refit = Callable[[Network, Arrays], Arrays]  # from the chosen weights to those that have seen dev


def training_folds(records: Records, task: str) -> np.ndarray:
    """Each training row's fold. The verdict's baseline is scored on the same ones."""
    labels, groups = records.rows(task, "train").labels, records.groups(task, "train")
    return deal_folds(labels, groups, TRAINING_FOLDS)


class Selected(NamedTuple):
    model: KeptModel
    before_refit: KeptModel | None
    chosen: Candidate
    rivals: list[Candidate]  # with sharing, then alone; whichever the task was trained as


class Selector:
    def __init__(
        self,
        resolved: ResolvedConfig,
        records: Records,
        checkpoints: Path,
        inherit: Inherit | None,
        refit: Refit,
    ) -> None:
        self.resolved, self.config, self.records = resolved, resolved.config, records
        self._checkpoints, self._inherit, self._refit = checkpoints, inherit, refit
        self._fitters: dict[tuple[str, bool], PathFitter] = {}

    def select(self, evaluations: Sequence[Evaluation], metric: str) -> Iterator[Selected]:
        config, main = self.config, self.resolved.main
        # The main task goes first, since its table of n-grams may serve the others.
        order = sorted(self.resolved.tasks, key=lambda task: task != main)
        rivals = {task: self._rivals(task, evaluations, metric) for task in order}
        if config.model.calibrate:
            everyone = [candidate for group in rivals.values() for candidate in group]
            calibrate(everyone, config.target, main if config.train.few_rows else None)
        for task in self.resolved.tasks:
            chosen = self._choose(rivals[task], metric)
            self._explain(chosen, metric)
            snapshot = read_weights(self._checkpoints, chosen.evaluation)
            model, before = self._keep(chosen, metric, snapshot, chosen.ngrams), None
            if task == main and config.train.refit:
                log.info("%s: training the chosen model on the dev rows too.", task)
                path, snapshot = None, self._refit(chosen.network, snapshot)
                if chosen.ngrams:
                    fitter = self._fitter(task, chosen.evaluation)
                    path = fitter.path(task, np.zeros_like(fitter.dev))
                model, before = self._keep(chosen, metric, snapshot, path), model
                model.origin["refit"] = True
            yield Selected(model, before, chosen, rivals[task])

    def _rivals(self, task: str, scored: Sequence[Evaluation], metric: str) -> list[Candidate]:
        groups, target = validation.rivals(scored, task), self.config.target
        return [self._candidate(task, best_for(task, group, metric, target)) for group in groups]

    def _fitter(self, task: str, evaluation: Evaluation) -> PathFitter:
        if (task, sharing := shares(evaluation.phase)) not in self._fitters:
            fitter = PathFitter(task, sharing, self.resolved, self.records, self._inherit)
            self._fitters = {(served, sharing): fitter for served in fitter.tasks} | self._fitters
        return self._fitters[task, sharing]

    def _candidate(self, task: str, evaluation: Evaluation) -> Candidate:
        network = next(p for p in self.resolved.phases if p.name == evaluation.phase).networks[task]
        snapshot = read_weights(self._checkpoints, evaluation)
        logits = validation.dev_logits(network, snapshot, self.records)
        if not self.config.model.ngrams:
            dev = self.records.rows(task, "dev")
            return Candidate(network, evaluation, None, dev, logits[..., None])
        fitter = self._fitter(task, evaluation)
        path = fitter.path(task, fitter.dev)
        dev = self.records.rows(task, "dev", spelled=fitter.spelled)
        matrix = matrix_of(path.table, dev)
        parts = np.stack([logits, *(model.margins(matrix) for model in path.models.values())], 2)
        if not self._uses_folds(task):
            return Candidate(network, evaluation, path, dev, parts)
        folded = self._out_of_fold(fitter, parts.shape[1:])
        rows, parts = fitter.rows[fitter.own], np.concatenate([folded, parts])
        return Candidate(network, evaluation, path, rows, parts, len(folded))

    def _uses_folds(self, task: str) -> bool:
        """Not where the network has borrowed knowledge: the linear models would undersell it."""
        config, own_vectors = self.config, self.config.vectors.source in BUILT_IN_VECTORS
        small = task == self.resolved.main and config.train.few_rows and config.train.refit
        return bool(small and own_vectors and not config.teacher and not config.start_from)

    def _out_of_fold(self, fitter: PathFitter, shape: tuple[int, ...]) -> np.ndarray:
        """The training rows' parts, each from linear models that were fitted without its fold."""
        rows = np.flatnonzero(fitter.own & ~fitter.dev)
        fold = training_folds(self.records, fitter.task)
        parts = np.zeros((len(rows), *shape), np.float32)
        for number in np.unique(fold):
            left_out = np.isin(np.arange(len(fitter.rows)), rows[fold == number])
            models, matrix = fitter.path(fitter.task, left_out).models, fitter.matrix[left_out]
            parts[fold == number, :, 1:] = np.stack([m.margins(matrix) for m in models.values()], 2)
        return parts

    def _choose(self, rivals: list[Candidate], metric: str) -> Candidate:
        if len(rivals) == 1:
            return rivals[0]
        shared, alone = (candidate.scores() for candidate in rivals)
        better = merit(alone[metric], metric) > merit(shared[metric], metric)
        scores = f"{metric} is {shared[metric]:.4f} with sharing and {alone[metric]:.4f} alone"
        # The loss tells more finely than a few rows that change sides.
        if better and rivals[0].folded and alone["loss"] >= shared["loss"]:
            better, scores = False, f"{scores}, but the loss is lower with sharing"
        kept = "the model trained alone" if better else "the shared model"
        log.info("%s: dev %s, so %s is kept.", rivals[0].network.task.name, scores, kept)

        return rivals[better]

    def _explain(self, chosen: Candidate, metric: str) -> None:
        task, at = chosen.network.task.name, chosen.evaluation
        models = chosen.ngrams.models if chosen.ngrams else ()
        names = ["network", *(f"{whose} n-grams" for whose in models)]
        mix = ", ".join(map("{} {:.2f}".format, names, chosen.mix.weights))
        steps = f"the mean of steps {at.averaged}" if at.averaged else f"step {at.step}"
        log.debug("%s: kept %s (%s), best by dev %s; mix: %s.", task, steps, at.phase, metric, mix)

    def _keep(
        self, chosen: Candidate, metric: str, snapshot: Arrays, path: NgramPath | None
    ) -> KeptModel:
        network, evaluation, records = chosen.network, chosen.evaluation, self.records
        task, weights, mix = network.task, network.weights(snapshot), chosen.mix
        weights |= {"keys": records.vocabulary.keys, "stems": records.vocabulary.stems}
        weights["network_weight"] = np.array(mix.weights[0], np.float32)
        if path is not None:
            weights |= path.table.arrays
            mixed = list(zip(mix.weights[1:].tolist(), path.models.values(), strict=True))
            for name in ("kernel", "bias"):
                weights[f"ngrams/{name}"] = np.sum([w * getattr(m, name) for w, m in mixed], 0)
            if mix.bias is not None:
                weights["ngrams/bias"] += Linear.of(np.zeros((0, len(mix.bias))), mix.bias).bias
        origin = {
            "mtl": VERSION,
            "seed": self.config.seed,
            "tasks": list(self.resolved.tasks) if shares(evaluation.phase) else [task.name],
            "phase": evaluation.phase,
            "step": evaluation.step,
            "averaged": evaluation.averaged,
            "metric": metric,
            "mix": mix.weights.tolist(),
        }
        named = task.name, task.labels, task.stored.columns
        return KeptModel(*named, origin, records.tokenizer, network.shape, weights)

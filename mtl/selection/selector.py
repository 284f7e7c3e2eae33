"""From a finished loop to each task's kept model: the best weights, the n-gram path and the mix."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.config.load import BUILT_IN_VECTORS
from mtl.data.records.store import Records
from mtl.data.splits import deal_folds, each_fold
from mtl.files import Arrays
from mtl.model.kept import KeptModel
from mtl.ngrams.matrices import matrix_of
from mtl.parts.linear_rows import LinearFitter
from mtl.parts.ngrams import Inherit, PathFitter
from mtl.parts.sentence import SentenceFitter
from mtl.planning.phases import REFIT, Network, shares
from mtl.planning.plan import Plan
from mtl.selection.candidates import Candidate, LinearParts, calibrate
from mtl.selection.guard import guarded
from mtl.selection.self_training import self_train
from mtl.training import validation
from mtl.training.checkpoints import read_weights
from mtl.training.progress import Evaluation
from mtl.training.stopping import best_for
from mtl.version import VERSION

log = logging.getLogger(__name__)

TRAINING_FOLDS = 4  # the dev rows are one more
Refit = Callable[[Network, Arrays], Arrays]  # from the chosen weights to those that have seen dev


def training_folds(records: Records, task: str) -> np.ndarray:
    """Each training row's fold. The verdict's baseline is scored on the same ones."""
    rows = records.rows(task, "train")
    return deal_folds(rows.labels, rows.groups, TRAINING_FOLDS)


class Selected(NamedTuple):
    model: KeptModel
    before_refit: KeptModel | None
    chosen: Candidate
    rivals: list[Candidate]  # with sharing, then alone; whichever the task was trained as


class _Fitters(NamedTuple):
    ngrams: PathFitter | None
    sentence: SentenceFitter | None

    def fit(self, task: str, left_out: Callable[[LinearFitter], np.ndarray]) -> LinearParts:
        ngrams, sentence = self
        path = ngrams.path(task, left_out(ngrams)) if ngrams else None
        return LinearParts(path, sentence.models(task, left_out(sentence)) if sentence else {})


class Selector:
    def __init__(
        self,
        resolved: Plan,
        records: Records,
        checkpoints: Path,
        inherit: Inherit | None,
        refit: Refit,
    ) -> None:
        self.resolved, self.config, self.records = resolved, resolved.config, records
        self._checkpoints, self._inherit, self._refit = checkpoints, inherit, refit
        self._fitters: dict[tuple[str, Hashable], Any] = {}

    def select(
        self, evaluations: Sequence[Evaluation], metric: str, tasks: Collection[str]
    ) -> Iterator[Selected]:
        config, main = self.config, self.resolved.main
        # The main task goes first, since its table of n-grams may serve the others.
        order = sorted(tasks, key=lambda task: task != main)
        rivals = {task: self._rivals(task, evaluations, metric) for task in order}
        if config.model.calibrate:
            everyone = [candidate for group in rivals.values() for candidate in group]
            calibrate(everyone, config.target, main if config.train.few_rows else None)
        for task in tasks:
            chosen = rivals[task][0]
            if len(rivals[task]) > 1:
                chosen = guarded(shared=chosen, alone=rivals[task][1], metric=metric)
            snapshot = read_weights(self._checkpoints, chosen.evaluation)
            rounds = int(config.train.self_training)
            if rounds and config.model.ngrams and self.records.tasks[task].labels_from:
                log.info("%s: learning from the surest answers for its unlabeled rows.", task)
                plain = self._keep(chosen, metric, snapshot, chosen.linear)
                chosen = self_train(chosen, plain, self.records, rounds)
            self._explain(chosen, metric)
            model, before = self._keep(chosen, metric, snapshot, chosen.linear), None
            if task == main and config.train.refit:
                log.info("%s: training the chosen model on the dev rows too.", task)
                snapshot = self._refit(chosen.network, snapshot)
                name = f"{REFIT} of {chosen.evaluation.file}"
                fitters = self._fitters_of(chosen.network, chosen.evaluation.phase, snapshot, name)
                linear = fitters.fit(task, lambda fitter: np.zeros_like(fitter.dev))
                model, before = self._keep(chosen, metric, snapshot, linear), model
                model.origin["refit"] = True
            yield Selected(model, before, chosen, rivals[task])

    def _rivals(self, task: str, scored: Sequence[Evaluation], metric: str) -> list[Candidate]:
        groups, target = validation.rivals(scored, task), self.config.target
        return [self._candidate(task, best_for(task, group, metric, target)) for group in groups]

    def _fitters_of(self, network: Network, phase: str, snapshot: Arrays, name: str) -> _Fitters:
        """`name` is the snapshot's. One that is fine-tuned has sentence vectors of its own."""
        task, transformer = network.task.name, network.shape.transformer
        given = shares(phase), self.resolved, self.records

        def shared(kind: Hashable, make: Callable[[], Any]) -> Any:
            if (task, key := (shares(phase), kind)) not in self._fitters:
                fitter = make()
                self._fitters = {(served, key): fitter for served in fitter.tasks} | self._fitters
            return self._fitters[task, key]

        ngrams = sentence = None
        if self.config.model.ngrams:
            ngrams = shared(None, partial(PathFitter, task, *given, self._inherit))
        if transformer:
            kind = name if transformer.tuned else "frozen"
            sentence = shared(kind, partial(SentenceFitter, network, snapshot, *given))
        return _Fitters(ngrams, sentence)

    def _candidate(self, task: str, evaluation: Evaluation) -> Candidate:
        network = next(p for p in self.resolved.phases if p.name == evaluation.phase).networks[task]
        snapshot = read_weights(self._checkpoints, evaluation)
        logits = validation.dev_logits(network, snapshot, self.records)
        fitters = self._fitters_of(network, evaluation.phase, snapshot, evaluation.file)
        linear, (ngrams, sentence) = fitters.fit(task, lambda fitter: fitter.dev), fitters
        dev = self.records.rows(task, "dev", spelled=bool(ngrams and ngrams.spelled))
        matrices = ngrams and matrix_of(ngrams.table, dev), sentence and sentence.features(dev)
        parts = np.stack([logits, *linear.margins(*matrices)], 2)
        if (fitter := ngrams or sentence) is None or not self._uses_folds(network):
            return Candidate(network, evaluation, linear, dev, parts)
        folded = self._out_of_fold(task, fitters, parts.shape[1:])
        rows, parts = fitter.own_rows, np.concatenate([folded, parts])
        return Candidate(network, evaluation, linear, rows, parts, len(folded))

    def _uses_folds(self, network: Network) -> bool:
        """Not where the network knows more than the linear models, which would undersell it."""
        config, own_vectors = self.config, self.config.vectors.source in BUILT_IN_VECTORS
        small = network.task.name == self.resolved.main and config.train.few_rows
        borrows = config.teacher or config.start_from or config.train.backbone_layers
        return bool(small and config.train.refit and own_vectors and not borrows)

    def _out_of_fold(self, task: str, fitters: _Fitters, shape: tuple[int, ...]) -> np.ndarray:
        """The training rows' parts, each from linear models that were fitted without its fold."""
        fold = training_folds(self.records, task)
        parts = np.zeros((len(fold), *shape), np.float32)

        def padded(mask: np.ndarray, fitter: LinearFitter) -> np.ndarray:
            return np.pad(mask, (0, len(fitter.rows) - len(mask)))  # its own rows come first

        for asked, left_out in each_fold(fold, self.records.rows(task, "train").copies):
            matrices = (fitter and fitter.matrix[padded(asked, fitter)] for fitter in fitters)
            margins = fitters.fit(task, partial(padded, left_out)).margins(*matrices)
            parts[asked, :, 1:] = np.stack(margins, 2)
        return parts

    def _explain(self, chosen: Candidate, metric: str) -> None:
        task, at = chosen.network.task.name, chosen.evaluation
        names = ["network", *chosen.linear.names]
        mix = ", ".join(map("{} {:.2f}".format, names, chosen.mix.weights))
        steps = f"the mean of steps {at.averaged}" if at.averaged else f"step {at.step}"
        log.debug("%s: kept %s (%s), best by dev %s; mix: %s.", task, steps, at.phase, metric, mix)

    @cached_property
    def _pretrained(self) -> Arrays:
        return self.records.backbone_weights()

    def _keep(
        self, chosen: Candidate, metric: str, snapshot: Arrays, linear: LinearParts
    ) -> KeptModel:
        network, evaluation, records = chosen.network, chosen.evaluation, self.records
        task, weights, mix = network.task, network.weights(snapshot), chosen.mix
        weights |= {"keys": records.vocabulary.keys, "stems": records.vocabulary.stems}
        weights |= linear.weights(mix, task.objective.exclusive)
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
        if network.shape.transformer:
            origin["sentence_models"] = len(linear.sentence)  # they end the mix
            weights = self._pretrained | weights
        named = task.name, task.labels, task.stored.columns
        kept = KeptModel(*named, origin, records.tokenizer, network.shape, weights)
        return kept.calibrated(chosen.calibration).deciding(chosen.objective)

"""From a finished loop to each task's kept model: the best weights, the other parts and the mix."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.linear.mixing import Blend
from mtl.model.kept import KeptModel
from mtl.model.output import Output
from mtl.ngrams.merge import EarlierNgrams
from mtl.parts.kinds import PARTS
from mtl.parts.ngrams import NgramPart
from mtl.parts.part import Fit, FitContext, Trained
from mtl.planning.phases import REFIT, Network
from mtl.planning.plan import Plan
from mtl.runtime.meta import Origin
from mtl.selection.candidates import NETWORK, Blended, Candidate, blend_all
from mtl.selection.guard import guarded
from mtl.selection.self_training import self_train
from mtl.text.rows import Rows
from mtl.training.checkpoints import read_weights
from mtl.training.progress import Evaluation
from mtl.training.stopping import best_for
from mtl.training.validation import rivals
from mtl.version import VERSION

log = logging.getLogger(__name__)

TRAINING_FOLDS = 4  # the dev rows are one more
Refit = Callable[[Network, Arrays], Arrays]  # from the chosen weights to those that have seen dev


def training_folds(records: Records, task: str) -> Folds:
    """Return the folds of a task's training rows. The verdict's baseline gets the same ones."""
    return Folds.deal(records.rows(task, "train"), records.spec(task).objective, TRAINING_FOLDS)


class Selected(NamedTuple):
    """A task's final model, and how it was chosen."""

    model: KeptModel
    before_refit: KeptModel | None
    chosen: Blended
    rivals: list[Blended]  # with sharing, then alone; whichever the task was trained as


class Selector:
    """Chooses the models of one run, whose loop has left its weights in `checkpoints`."""

    def __init__(
        self,
        plan: Plan,
        records: Records,
        checkpoints: Path,
        refit: Refit,
        earlier_ngrams: Callable[[str], EarlierNgrams | None] | None = None,
    ) -> None:
        self._plan = plan
        self._records = records
        self._checkpoints = checkpoints
        self._refit = refit
        context = FitContext(
            records=records,
            tasks=plan.tasks,
            pools=plan.pools,
            settings=plan.config.model,
            temperature=plan.config.distill.temperature,
            few_rows=plan.few_rows,
            refitted=plan.refitted,
            earlier_ngrams=earlier_ngrams,
        )
        network_first = sorted(PARTS, key=lambda part: part.kind != NETWORK)
        self._fitters = {part: part.fitter(context) for part in network_first}
        self._untrained_weights = cache(lambda encoder: encoder.untrained_weights(records))

    def select(
        self, evaluations: Sequence[Evaluation], metric: str, tasks: Sequence[str]
    ) -> Iterator[Selected]:
        """Yield the model of each of these tasks that is best by `metric`."""
        blended = self._blended(evaluations, metric, tasks)
        for task in tasks:
            own = [each for each in blended if each.candidate.network.task.name == task]
            chosen = own[0] if len(own) == 1 else guarded(own[0], own[1], metric)
            trained = self._trained(task, chosen.candidate.evaluation)
            model = self._keep(chosen, metric, trained, chosen.output(chosen.candidate.fits))
            rounds = int(self._plan.config.train.self_training)
            if rounds and trained.task.stored.labels_from and model.output.part(NgramPart):
                log.info("%s: learning from the surest answers for its unlabeled rows.", task)
                chosen = self_train(chosen, model, self._records, rounds)
                model = model.with_outputs(chosen.output(chosen.candidate.fits))
            _log_choice(chosen, metric)
            if task == self._plan.refitted:
                yield Selected(self._refitted(chosen, metric, trained), model, chosen, own)
            else:
                yield Selected(model, None, chosen, own)

    def _blended(
        self, evaluations: Sequence[Evaluation], metric: str, tasks: Sequence[str]
    ) -> list[Blended]:
        plan, target = self._plan, self._plan.config.target
        candidates = [
            self._candidate(task, best_for(task, group, metric, target))
            # The main task goes first, since its table of n-grams may serve the others.
            for task in sorted(tasks, key=lambda task: task != plan.main)
            for group in rivals(evaluations, task, plan.phases)
        ]
        if plan.config.model.calibrate:
            return blend_all(candidates, target, plan.few_rows)
        return [candidate.blended(Blend(candidate.prior)) for candidate in candidates]

    def _trained(self, task: str, evaluation: Evaluation) -> Trained:
        phase = self._plan.phase(evaluation.phase)
        snapshot = read_weights(self._checkpoints, evaluation)
        return Trained(phase.networks[task], snapshot, evaluation.file, phase.sharing)

    def _fit(self, trained: Trained, *, with_dev: bool) -> dict[str, Fit]:
        return {
            part.kind: fitter.fit(trained, with_dev=with_dev)
            for part, fitter in self._fitters.items()
            if part.is_wanted(trained.network.shape, self._plan.config.model)
        }

    def _candidate(self, task: str, evaluation: Evaluation) -> Candidate:
        trained = self._trained(task, evaluation)
        fits = self._fit(trained, with_dev=False)
        candidate = Candidate(
            network=trained.network,
            evaluation=evaluation,
            fits=fits,
            rows=self._records.rows(task, "dev"),
            logits={kind: fit.dev_logits() for kind, fit in fits.items()},
        )
        if task == self._plan.folded and len(fits) > 1:
            return self._with_folds(candidate, trained)
        return candidate

    def _with_folds(self, candidate: Candidate, trained: Trained) -> Candidate:
        """Put the training rows before the dev rows, each answered without its fold."""
        task = trained.task.name
        folds = training_folds(self._records, task)
        logits = {}
        for part, fitter in self._fitters.items():
            if part.kind in candidate.fits:
                folded = folds.answer(partial(fitter.answer_fold, trained))
                logits[part.kind] = np.concatenate([folded, candidate.logits[part.kind]])
        train = self._records.rows(task, "train")
        rows = Rows.joined([train, candidate.rows])
        return replace(candidate, rows=rows, logits=logits, folded=len(train))

    def _refitted(self, chosen: Blended, metric: str, trained: Trained) -> KeptModel:
        log.info("%s: training the chosen model on the dev rows too.", trained.task.name)
        snapshot = self._refit(trained.network, trained.snapshot)
        trained = trained._replace(snapshot=snapshot, name=f"{REFIT} of {trained.name}")
        output = chosen.output(self._fit(trained, with_dev=True))
        return self._keep(chosen, metric, trained, output).with_origin(refit=True)

    def _keep(self, chosen: Blended, metric: str, trained: Trained, output: Output) -> KeptModel:
        task, evaluation = trained.task, chosen.candidate.evaluation
        _, encoder, cnns = trained.network.trunk(trained.snapshot)
        assert encoder is not None
        # The snapshot lacks a transformer's frozen layers. All tasks get the same copy of them.
        untrained = self._untrained_weights(trained.network.shape.encoder)
        origin = Origin(
            mtl=VERSION,
            seed=self._plan.config.seed,
            tasks=list(self._plan.tasks) if trained.sharing else [task.name],
            phase=evaluation.phase,
            step=evaluation.step,
            averaged=evaluation.averaged,
            metric=metric,
        )
        return KeptModel(
            task=task.name,
            input=task.input,
            columns=task.stored.columns,
            origin=origin,
            tokenizer=self._records.tokenizer,
            vocabulary=self._records.vocabulary,
            encoder=encoder.with_weights({**untrained, **encoder.weights}),
            cnns=cnns,
            outputs=(output,),
        )


def _log_choice(chosen: Blended, metric: str) -> None:
    candidate, at = chosen.candidate, chosen.candidate.evaluation
    mix = ", ".join(
        f"{name} {weight:.2f}"
        for kind, fit in candidate.fits.items()
        for name, weight in zip(fit.names, chosen.blend.weights[kind], strict=True)
    )
    steps = f"the mean of steps {at.averaged}" if at.averaged else f"step {at.step}"
    task = candidate.network.task.name
    log.debug("%s: kept %s (%s), best by dev %s; mix: %s.", task, steps, at.phase, metric, mix)

"""From a finished loop to each task's kept model: the best weights, the other parts and the mix."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.linear.mixing import Blend
from mtl.model.kept import KeptModel
from mtl.ngrams.merge import EarlierNgrams
from mtl.parts.kinds import PARTS
from mtl.parts.ngrams import NgramPart
from mtl.parts.part import Fit, FitContext, Trained
from mtl.parts.sentence import SentencePart
from mtl.planning.phases import REFIT, Network
from mtl.planning.plan import Plan
from mtl.runtime.meta import Origin
from mtl.selection.candidates import NETWORK, Blended, Candidate, blend_all
from mtl.selection.contenders import Contender
from mtl.selection.guard import guarded
from mtl.selection.rowless import fit_rowless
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
    finest = max(records.tasks[task].each_output(task).values(), key=lambda x: len(x.labels))
    rows = records.rows(task, "train").of_output(finest.number)
    return Folds.deal(rows, finest.objective, TRAINING_FOLDS)


class Selected(NamedTuple):
    """A task's final model, and how it was chosen."""

    model: KeptModel
    before_refit: KeptModel | None
    chosen: Contender
    rivals: list[Contender]  # with sharing, then alone; whichever the task was trained as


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
            outputs=plan.outputs,
            pools=plan.pools,
            settings=plan.config.model,
            temperature=plan.config.distill.temperature,
            self_training=int(plan.config.train.self_training),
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
        contenders = self._contenders(evaluations, metric, tasks)
        for task in tasks:
            own = [each for each in contenders if each.task.name == task]
            chosen = own[0] if len(own) == 1 else guarded(own[0], own[1], metric)
            trained = self._trained(task, chosen.first.evaluation)
            model = self._keep(chosen, metric, trained, [x.candidate.fits for x in chosen.outputs])
            rounds = int(self._plan.config.train.self_training)
            borrows_labels = chosen.task.stored.labels_from and chosen.task.stored.labels
            if rounds and borrows_labels and model.output.part(NgramPart):
                log.info("%s: learning from the surest answers for its unlabeled rows.", task)
                output = self_train(chosen.outputs[0], model, self._records, rounds)
                chosen = Contender((output,))
                model = self._keep(chosen, metric, trained, [output.candidate.fits])
            for output in chosen.outputs:
                _log_choice(output, metric)
            if task == self._plan.refitted:
                yield Selected(self._refitted(chosen, metric, trained), model, chosen, own)
            else:
                yield Selected(model, None, chosen, own)

    def _contenders(
        self, evaluations: Sequence[Evaluation], metric: str, tasks: Sequence[str]
    ) -> list[Contender]:
        plan, target = self._plan, self._plan.config.target
        by_contender = [
            self._candidates(task, best_for(task, group, metric, target))
            # The main task goes first, since its table of n-grams may serve the others.
            for task in sorted(tasks, key=lambda task: task != plan.main)
            for group in rivals(evaluations, task, plan.phases)
        ]
        candidates = list(chain.from_iterable(by_contender))
        calibrate = plan.config.model.calibrate
        if calibrate:
            blended = iter(blend_all(candidates, target, plan.few_rows))
        else:
            blended = (candidate.blended(Blend(candidate.prior)) for candidate in candidates)
        return [
            Contender.of(list(islice(blended, len(own))), calibrate=calibrate)
            for own in by_contender
        ]

    def _trained(self, task: str, evaluation: Evaluation) -> Trained:
        phase = self._plan.phase(evaluation.phase)
        snapshot = read_weights(self._checkpoints, evaluation)
        return Trained(phase.networks[task], snapshot, evaluation.file, phase.sharing)

    def _fit(self, trained: Trained, *, with_dev: bool) -> dict[str, Fit]:
        return {
            part.kind: fitter.fit(trained, with_dev=with_dev)
            for part, fitter in self._fitters.items()
            if part.is_wanted(trained, self._plan.config.model)
        }

    def _candidates(self, task: str, evaluation: Evaluation) -> list[Candidate]:
        trained = self._trained(task, evaluation)
        return [self._candidate(each, evaluation) for each in _each_output(trained)]

    def _candidate(self, trained: Trained, evaluation: Evaluation) -> Candidate:
        fits = self._fit(trained, with_dev=False)
        dev = self._records.rows(trained.output.task, "dev")
        candidate = Candidate(
            network=trained.network,
            output=trained.output,
            evaluation=evaluation,
            fits=fits,
            rows=dev.of_output(trained.number),
            filled=dev.filled(trained.number),
            logits={kind: fit.dev_logits() for kind, fit in fits.items()},
        )
        # Without the network, which sits the folds out, some other part must read the text.
        reads_texts = any(x.is_optional and x.kind in fits.keys() - {NETWORK} for x in PARTS)
        folds = None
        if trained.output.task == self._plan.folded and reads_texts:
            folds = training_folds(self._records, trained.output.task)
            candidate = self._with_folds(candidate, trained, folds)
        if SentencePart.kind in fits:
            rowless = fit_rowless(self._fitters[SentencePart], trained, folds)
            candidate = replace(candidate, rowless=rowless)
        return candidate

    def _with_folds(self, candidate: Candidate, trained: Trained, folds: Folds) -> Candidate:
        """Put the training rows before the dev rows, each answered without its fold."""
        task = trained.output.task
        logits = {}
        for part, fitter in self._fitters.items():
            if part.kind in candidate.fits:
                folded = folds.answer(partial(fitter.answer_fold, trained))
                logits[part.kind] = np.concatenate([folded, candidate.logits[part.kind]])
        train = self._records.rows(task, "train")
        return replace(
            candidate,
            rows=Rows.joined([train.of_output(trained.number), candidate.rows]),
            filled=np.append(train.filled(trained.number), candidate.filled),
            logits=logits,
            folded=len(train),
        )

    def _refitted(self, chosen: Contender, metric: str, trained: Trained) -> KeptModel:
        log.info("%s: training the chosen model on the dev rows too.", chosen.task.name)
        snapshot = self._refit(trained.network, trained.snapshot)
        trained = trained._replace(snapshot=snapshot, name=f"{REFIT} of {trained.name}")
        fits = [self._fit(each, with_dev=True) for each in _each_output(trained)]
        return self._keep(chosen, metric, trained, fits).with_origin(refit=True)

    def _keep(
        self, chosen: Contender, metric: str, trained: Trained, fits: list[dict[str, Fit]]
    ) -> KeptModel:
        """Return the model that blends these fits of each output, as `chosen` does its own."""
        task, evaluation = chosen.task, chosen.first.evaluation
        outputs = (
            replace(x.output(own), metric=x.candidate.output.judged_by(metric))
            for x, own in zip(chosen.outputs, fits, strict=True)
        )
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
            outputs=tuple(outputs),
            joints=chosen.joints,
            is_table=task.is_table,
            fields=task.stored.fields,
            features=task.stored.features,
        )


def _each_output(trained: Trained) -> list[Trained]:
    return [trained._replace(number=output.number) for output in trained.network.task.outputs]


def _log_choice(chosen: Blended, metric: str) -> None:
    candidate, at = chosen.candidate, chosen.candidate.evaluation
    mix = ", ".join(
        f"{name} {weight:.2f}"
        for kind, fit in candidate.fits.items()
        for name, weight in zip(fit.names, chosen.blend.weights[kind], strict=True)
    )
    steps = f"the mean of steps {at.averaged}" if at.averaged else f"step {at.step}"
    task = candidate.output.name
    log.debug("%s: kept %s (%s), best by dev %s; mix: %s.", task, steps, at.phase, metric, mix)

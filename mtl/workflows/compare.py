"""`mtl compare`: train each variant on the same splits and seeds, and store its predictions."""

import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mtl.analysis.baseline import best_constant, ten_lines_predictions, tfidf_predictions
from mtl.analysis.summary import Result, Scored, summarize
from mtl.config.schema import Config, Model
from mtl.console import OnStep
from mtl.data.records.store import Records
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError
from mtl.export.graph import freeze
from mtl.files import Arrays, check_version, read_arrays, read_json, write_arrays, write_json
from mtl.model.kept import KeptModel
from mtl.parts.network import NetworkPart
from mtl.pipeline.keeping import Predictions
from mtl.pipeline.trial import plan_for, run_trial
from mtl.planning.plan import Plan, make_plan
from mtl.report.data import report_data
from mtl.report.pages import write_comparison_page
from mtl.runs.changes import as_begun, by_content, changed_keys, describe
from mtl.runs.folder import RunFolder, another_out, locked
from mtl.runs.state import Inheritance, Metrics, RunState
from mtl.training.distributed.cluster import read_cluster
from mtl.training.distributed.devices import Devices, find_devices
from mtl.workflows.prepare import prepare

log = logging.getLogger(__name__)
FORMAT_VERSION = 2  # its config is stored as a run's of the same version


def compare(config: Config, out: Path, seeds: int, on_step: OnStep | None = None) -> dict[str, Any]:
    """Train what the folder `out` still lacks, and return what `mtl compare --json` prints."""
    if read_cluster() is not None:
        raise InputError("mtl compare runs on one machine. Unset TF_CONFIG.")
    if config.start_from is not None:
        raise InputError(
            "With `start_from`, a task that trains alone would still share the earlier run's "
            "weights. Leave it out, and give mtl compare all the corpora."
        )
    if config.teacher is not None:
        log.warning(
            "Every variant learns from the teacher, which may itself share between tasks. Leave "
            "`teacher` out to see all that sharing brings."
        )
    config = with_unlabeled_target(config)
    plain = by_content(config)
    with locked(out):
        begun = _claim(out, plain)
        config = as_begun(config, begun) if begun else config
        devices = find_devices(config.train)
        prepare(config, out / "data", on_step, begun=begun is not None)
        if not begun:
            write_json(out / "inputs.json", {"format_version": FORMAT_VERSION, "config": plain})
        records = Records(out / "data" / "records")
        if not all(task.holds_out for task in records.tasks.values()):
            raise InputError(
                "mtl compare needs labelled rows to hold out, and this task has too few. Train it "
                "with `mtl train`, and label what `mtl suggest` picks."
            )
        comparison = _Comparison(config, records, out, devices, on_step)
        results = comparison.baselines()
        for seed in range(config.seed, config.seed + seeds):
            for name, result in comparison.variants(seed).items():
                results.setdefault(name, []).append(result)
        summary = summarize(results, comparison.scored, comparison.metric)
        write_json(out / "compare.json", {"format_version": FORMAT_VERSION, **summary})
        write_comparison_page(summary, results["defaults"][0].header["story"], out / "report.html")
        return summary


class _Comparison:
    """Gives each result from the folder `out`, and trains those that are not there yet."""

    def __init__(
        self, config: Config, records: Records, out: Path, devices: Devices, on_step: OnStep | None
    ) -> None:
        self._config = config
        self._records = records
        self._out = out
        self._devices = devices
        self._on_step = on_step
        self._plan = make_plan(config, records, Inheritance())
        self._is_version_1 = read_json(out / "inputs.json")["format_version"] == 1
        self.scored = {}
        for task in [config.target] if config.target is not None else records.tasks:
            info = records.tasks[task]
            split = "test" if info.rows("test") else "dev"
            if info.own_split(split) != split:
                raise InputError(
                    f"{task!r} has no labels to compare by. Set tasks.{info.source}.test."
                )
            for output in self._plan.tasks[task].asked:
                own_split = split if output.stored.rows(split) else "dev"
                rows = records.rows(output.name, own_split)
                metric = output.counted(self._plan.config.train.metric)
                self.scored[output.name] = Scored(output.objective, metric, own_split, rows)
        metrics = {scored.metric for scored in self.scored.values()}
        self.metric = metrics.pop() if len(metrics) == 1 else "score"
        self._splits = {name: scored.split for name, scored in self.scored.items()}

    def baselines(self) -> dict[str, list[Result]]:
        constants = {
            f"model/{task}": best_constant(
                self._plan.outputs[task], scored.rows.labels, scored.metric
            )
            for task, scored in self.scored.items()
        }
        results = {"majority": [Result(constants, {"seconds": 0.0})]}
        fits = {"tfidf": partial(tfidf_predictions, self._records, self._plan.pools)}
        if not self._is_version_1:
            fits["ten_lines"] = partial(ten_lines_predictions, self._records)
        for name, fit in fits.items():
            results[name] = [_stored(self._out, name, partial(_baseline, fit, self._splits))]
        return results

    def variants(self, seed: int) -> dict[str, Result]:
        configs = _variants(self._config, self._plan.config.model, seed)
        if self._is_version_1:
            configs = {name: _as_version_1(each, self._records) for name, each in configs.items()}
        plans = {n: make_plan(each, self._records, Inheritance()) for n, each in configs.items()}
        keys = {name: plan.config.model_dump_json() for name, plan in plans.items()}
        done: dict[str, Result] = {}  # variants that come to the same config are trained once
        for name, key in keys.items():
            if key not in done:
                log.info("Variant %s, seed %d.", name, seed)
                run = RunFolder(self._out / "runs" / f"{name}-{seed}")
                in_report = seed == self._config.seed and key == keys["defaults"]
                work = partial(self._train, configs[name], plans[name], run, in_report)
                done[key] = _stored(self._out, run.path.name, work)
                shutil.rmtree(run.path, ignore_errors=True)
        return {name: done[key] for name, key in keys.items()}

    def _train(self, config: Config, plan: Plan, run: RunFolder, in_report: bool) -> Result:
        records = self._records
        if run.has_training():
            plan = plan_for(run, as_begun(config, run.state()), records)
        run.path.mkdir(parents=True, exist_ok=True)
        held_out = run_trial(by_content(config), plan, records, run, self._devices, self._on_step)
        result = _result(run, records, self._splits, held_out)
        result.header["story"] = report_data(plan, records, run, held_out) if in_report else None
        return result


def _claim(out: Path, plain: dict[str, Any]) -> RunState | None:
    """Return what the comparison in the folder began with, if it has any results."""
    if not (out / "inputs.json").exists():
        ours = ("runs", "results", "compare.json", "report.html", "run.json")
        if any((out / name).exists() for name in ours):
            raise InputError(f"{out} holds other work, which would be overwritten. {another_out()}")
        return None
    before = read_json(out / "inputs.json")
    check_version(before, FORMAT_VERSION, out / "inputs.json")
    if not (out / "results").exists():
        return None
    forms = dict.fromkeys(("requested", "pinned"), before["config"])
    state = RunState.from_json(before | forms, out)
    changed = changed_keys(plain, state)
    if changed:
        listed = describe(changed, plain, state)
        raise InputError(f"{out} compares another config. What differs: {listed}. {another_out()}")
    return state


def _stored(out: Path, name: str, work: Callable[[], Result]) -> Result:
    """Return the result of this name. `work` is done only if it is not stored yet."""
    path = out / "results" / f"{name}.npz"
    if not path.exists():
        arrays, header = work()
        write_arrays(path, arrays, {"format_version": FORMAT_VERSION} | header)
    arrays, header = read_arrays(path)
    check_version(header, FORMAT_VERSION, path)
    return Result(arrays, header)


def _variants(config: Config, decided: Model, seed: int) -> dict[str, Config]:
    """Return configs that each add one thing to the one before. All have the `decided` pools."""
    adversarial = config.model.adversarial or Model().adversarial
    orthogonality = config.model.orthogonality or Model().orthogonality
    ladder: dict[str, tuple[Any, float, float]] = {
        "alone": ("none", 0.0, 0.0),
        "shared": ("shared", 0.0, 0.0),
        "shared_private": ("shared_private", 0.0, 0.0),
        "adversarial": ("shared_private", adversarial, 0.0),
        "orthogonality": ("shared_private", adversarial, orthogonality),
    }
    variants = {
        name: config.model_copy(deep=True, update={"seed": seed}) for name in [*ladder, "defaults"]
    }
    for name, variant in variants.items():
        if config.model.sharing != "none":
            variant.model.pools = decided.pools
        if name in ladder:
            model = variant.model
            model.sharing, model.adversarial, model.orthogonality = ladder[name]
            variant.train.finetune = variant.train.guard = False
    return variants


def _as_version_1(variant: Config, records: Records) -> Config:
    """Version 1 closed with a phase on any target, and trained as long with n-grams as without."""
    train = variant.train
    shares = variant.model.sharing == "auto" and len(records.tasks) > 1
    if train.finetune == "auto":
        train.finetune = variant.target is not None and shares
    plain = variant.model_copy(deep=True)
    plain.model.ngrams = False
    train.max_epochs = make_plan(plain, records, Inheritance()).config.train.max_epochs
    return variant


def _baseline(fit: Callable[..., Arrays], splits: dict[str, str]) -> Result:
    began = time.monotonic()
    predictions = {f"model/{task}": labels for task, labels in fit(splits).items()}
    return Result(predictions, {"seconds": time.monotonic() - began})


def _result(run: RunFolder, records: Records, splits: dict[str, str], prob: Predictions) -> Result:
    predictions = {}
    sizes = {}
    for task in dict.fromkeys(map(records.task_of, splits)):
        kept = KeptModel.load(run.kept(task))
        size = freeze(kept).ByteSize()
        own = {name: split for name, split in splits.items() if records.task_of(name) == task}
        if "dev" in own.values():
            kept = KeptModel.load(run.before_refit(task))
        network = kept.only(NetworkPart.kind).predict_splits(records, ["dev", *own.values()])
        for name, split in own.items():
            number = records.info(name).number
            filled = records.rows(task, split).filled(number)
            # Under folds, the training rows come before the dev rows.
            decided = prob[task].answers[split][number].decided[-len(filled) :]
            predictions[f"model/{name}"] = decided[filled]
            of_network = network[split][number]
            objective = kept.asked[number].objective
            if objective.thresholds:  # those of the whole model do not suit the network alone
                dev = network["dev"][number].prob[records.rows(task, "dev").filled(number)]
                tuned = objective.tuned(dev, records.rows(name, "dev").labels)
                of_network = tuned.answer(of_network.prob)
            predictions[f"network/{name}"] = of_network.decided[filled]
            sizes[name] = size
    header = {
        "seconds": sum(run.state().seconds.values()),
        "export_bytes": sizes,
        "probe": Metrics.read(run.metrics).probe,
    }
    return Result(predictions, header)

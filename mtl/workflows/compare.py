"""`mtl compare`: train each variant on the same splits and seeds, and store its predictions."""

import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mtl.analysis.baseline import best_constant, ten_lines_predictions, tfidf_predictions
from mtl.analysis.significance import counted_metric
from mtl.analysis.summary import Result, summarize
from mtl.config.schema import Config, Model
from mtl.console import OnStep
from mtl.data.records.store import Records
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError
from mtl.export.graph import freeze
from mtl.files import Arrays, check_version, read_arrays, read_json, write_arrays, write_json
from mtl.model.kept import KeptModel
from mtl.model.parts import only
from mtl.pipeline.trial import Predictions, resolve_for, run_trial
from mtl.planning.plan import resolve
from mtl.report.data import report_data
from mtl.report.pages import write_comparison_page
from mtl.runs.changes import as_begun, by_content, changed_keys, describe
from mtl.runs.folder import RunFolder, another_out, locked
from mtl.runs.state import Inheritance, Metrics, RunState
from mtl.training.distributed.cluster import read_cluster
from mtl.training.distributed.devices import find_devices
from mtl.workflows.prepare import prepare

log = logging.getLogger(__name__)
FORMAT_VERSION = 2  # its config is stored as a run's of the same version


def compare(config: Config, out: Path, seeds: int, on_step: OnStep | None = None) -> dict[str, Any]:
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
        resolved = resolve(config, records, Inheritance())
        tasks = [config.target] if config.target is not None else list(records.tasks)
        splits = {task: "test" if records.tasks[task].rows("test") else "dev" for task in tasks}
        for task, split in splits.items():
            if (info := records.tasks[task]).own_split(split) != split:
                raise InputError(
                    f"{task!r} has no labels to compare by. Set tasks.{info.source}.test."
                )

        def trained(variant: Config, run: RunFolder, in_report: bool) -> Result:
            decided = resolve_for(run, variant, records)
            run.path.mkdir(parents=True, exist_ok=True)
            prob = run_trial(by_content(variant), decided, records, run, devices, on_step)
            result = _result(run, records, splits, prob)
            result.header["story"] = report_data(decided, records, run, prob) if in_report else None
            return result

        tfidf = partial(tfidf_predictions, records, resolved.pools)
        baselines = {"tfidf": tfidf}
        if not (old := read_json(out / "inputs.json")["format_version"] == 1):
            baselines["ten_lines"] = partial(ten_lines_predictions, records)
        metric = counted_metric(resolved.config.train.metric)
        results = {"majority": [Result(_constants(records, metric, splits), {"seconds": 0.0})]}
        results |= {k: [_stored(out, k, _baseline, fit, splits)] for k, fit in baselines.items()}
        for seed in range(config.seed, config.seed + seeds):
            done: dict[str, Result] = {}  # variants that come to the same config are trained once
            variants = _variants(config, resolved.config, seed)
            variants = {k: _as_version_1(v, records) if old else v for k, v in variants.items()}
            decided = {name: resolve(v, records, Inheritance()) for name, v in variants.items()}
            keys = {name: variant.config.model_dump_json() for name, variant in decided.items()}
            for name, key in keys.items():
                if key not in done:
                    log.info("Variant %s, seed %d.", name, seed)
                    run = RunFolder(out / "runs" / f"{name}-{seed}")
                    in_report = seed == config.seed and key == keys["defaults"]
                    done[key] = _stored(out, run.path.name, trained, variants[name], run, in_report)
                    shutil.rmtree(run.path, ignore_errors=True)
                results.setdefault(name, []).append(done[key])
        truth = {task: records.rows(task, split) for task, split in splits.items()}
        summary = summarize(results, truth, splits, metric)
        write_json(out / "compare.json", {"format_version": FORMAT_VERSION, **summary})
        write_comparison_page(summary, results["defaults"][0].header["story"], out / "report.html")
        return summary


def _claim(out: Path, plain: dict[str, Any]) -> RunState | None:
    """Returns what the comparison in the folder began with, if it has any results."""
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
    if changed := changed_keys(plain, state):
        listed = describe(changed, plain, state)
        raise InputError(f"{out} compares another config. What differs: {listed}. {another_out()}")
    return state


def _stored(out: Path, name: str, work: Callable[..., Result], *arguments: Any) -> Result:
    """`work` is done only if its result is not there yet."""
    if not (path := out / "results" / f"{name}.npz").exists():
        arrays, header = work(*arguments)
        write_arrays(path, arrays, {"format_version": FORMAT_VERSION} | header)
    arrays, header = read_arrays(path)
    check_version(header, FORMAT_VERSION, path)
    return Result(arrays, header)


def _variants(config: Config, resolved: Config, seed: int) -> dict[str, Config]:
    """Each adds one thing to the one before. All else, the n-gram path too, is as configured."""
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
            variant.model.pools = resolved.model.pools
        if name in ladder:
            model = variant.model
            model.sharing, model.adversarial, model.orthogonality = ladder[name]
            variant.train.finetune = variant.train.guard = False
    return variants


def _as_version_1(variant: Config, records: Records) -> Config:
    """It closed on any target, and trained as long with the n-gram path as without."""
    train, shares = variant.train, variant.model.sharing == "auto" and len(records.tasks) > 1
    if train.finetune == "auto":
        train.finetune = variant.target is not None and shares
    plain = variant.model_copy(deep=True)
    plain.model.ngrams = False
    train.max_epochs = resolve(plain, records, Inheritance()).config.train.max_epochs
    return variant


def _constants(records: Records, metric: str, splits: dict[str, str]) -> Arrays:
    return {
        f"model/{task}": best_constant(
            records.tasks[task], records.rows(task, split).labels, metric
        )
        for task, split in splits.items()
    }


def _baseline(fit: Callable[..., Arrays], splits: dict[str, str]) -> Result:
    began = time.monotonic()
    predictions = {f"model/{task}": labels for task, labels in fit(splits).items()}
    return Result(predictions, {"seconds": time.monotonic() - began})


def _result(run: RunFolder, records: Records, splits: dict[str, str], prob: Predictions) -> Result:
    predictions, sizes = {}, {}
    for task, split in splits.items():
        kept, rows = KeptModel.load(run.kept(task)), records.tasks[task].rows(split)
        decide, sizes[task] = kept.shape.objective.decide, freeze(kept).ByteSize()
        kept = KeptModel.load(run.before_refit(task)) if split == "dev" else kept
        predictions[f"model/{task}"] = decide(prob[task].prob[split][-rows:])
        network = only(kept, {"network": 1}).predict_splits(records, list({"dev", split}))
        objective = kept.shape.objective.tuned(network["dev"], records.rows(task, "dev").labels)
        predictions[f"network/{task}"] = objective.decide(network[split])
    seconds, probe = sum(run.state().seconds.values()), Metrics.read(run.metrics).probe
    return Result(predictions, {"seconds": seconds, "export_bytes": sizes, "probe": probe})

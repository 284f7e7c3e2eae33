"""`mtl compare`: train each variant on the same splits and seeds, and store its predictions."""

import logging
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.schema import Config, Model
from mtl.errors import InputError
from mtl.export.graph import freeze
from mtl.files import Arrays, check_version, read_arrays, read_json, write_arrays, write_json
from mtl.model.kept import KeptModel
from mtl.records.manifest import by_content
from mtl.records.store import Records
from mtl.report.pages import write_comparison_page
from mtl.runs.changes import changed_keys, describe
from mtl.runs.folder import RunFolder, locked
from mtl.training.baseline import Baseline
from mtl.training.cluster import read_cluster
from mtl.training.plan import Plan
from mtl.training.progress import OnStep
from mtl.training.team import form_team
from mtl.workflows.evaluate import kept_path
from mtl.workflows.prepare import prepare
from mtl.workflows.story import story_of
from mtl.workflows.train import share_records, train
from mtl.workflows.verdicts import Result, summarize

log = logging.getLogger(__name__)
FORMAT_VERSION = 1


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
    plain = by_content(config)
    with locked(out):
        _claim(out, plain)
        form_team(config.train)
        prepare(config, out / "data")
        write_json(out / "inputs.json", {"format_version": FORMAT_VERSION, "config": plain})
        records = Records(out / "data" / "records")
        plan = Plan(config, records)
        tasks = [config.target] if config.target is not None else list(records.tasks)
        splits = {task: "test" if records.tasks[task].rows("test") else "dev" for task in tasks}

        def stored(name: str, work: Any) -> Result:
            path = out / "results" / f"{name}.npz"
            if not path.exists():
                began = time.monotonic()
                arrays, header = work()
                write_arrays(
                    path,
                    arrays,
                    {"format_version": FORMAT_VERSION, "seconds": time.monotonic() - began}
                    | header,
                )
            arrays, header = read_arrays(path)
            check_version(header, FORMAT_VERSION, path)
            return Result(arrays, header)

        results = {
            "majority": [stored("majority", lambda: _majority(records, splits))],
            "tfidf": [stored("tfidf", lambda: _tfidf(plan, splits))],
        }
        for seed in range(config.seed, config.seed + seeds):
            done: dict[str, Result] = {}  # variants that come to the same config are trained once
            variants = _variants(config, plan, seed)
            keys = {n: Plan(v, records).config.model_dump_json() for n, v in variants.items()}
            for name, key in keys.items():
                if key not in done:
                    log.info("Variant %s, seed %d.", name, seed)
                    run = RunFolder(out / "runs" / f"{name}-{seed}")
                    told = seed == config.seed and key == keys["defaults"]  # in the report
                    work = partial(_trained, variants[name], run, records, splits, on_step, told)
                    done[key] = stored(run.path.name, work)
                    shutil.rmtree(run.path, ignore_errors=True)
                results.setdefault(name, []).append(done[key])
        truth = {task: records.rows(task, split).labels for task, split in splits.items()}
        summary = summarize(
            results, truth, splits, "macro_f1" if config.train.metric == "macro_f1" else "accuracy"
        )
        write_json(out / "compare.json", {"format_version": FORMAT_VERSION, **summary})
        write_comparison_page(summary, results["defaults"][0].header["story"], out / "report.html")
        return summary


def _claim(out: Path, plain: dict[str, Any]) -> None:
    if not (out / "inputs.json").exists():
        if any(
            (out / name).exists()
            for name in ("runs", "results", "compare.json", "report.html", "run.json")
        ):
            raise InputError(
                f"{out} holds other work, which would be overwritten. Choose another --out."
            )
        return
    before = read_json(out / "inputs.json")
    check_version(before, FORMAT_VERSION, out / "inputs.json")
    state = {"requested": before["config"], "pinned": before["config"]}
    if (changed := changed_keys(plain, state)) and (out / "results").exists():
        listed = "; ".join(describe(key, plain, state) for key in changed[:8])
        raise InputError(
            f"{out} compares another config. What differs: {listed}. Choose another --out."
        )


def _variants(config: Config, plan: Plan, seed: int) -> dict[str, Config]:
    """Each adds one thing to the one before. All else, the n-gram path too, is as configured."""
    adversarial = config.model.adversarial or Model().adversarial
    orthogonality = config.model.orthogonality or Model().orthogonality
    ladder = {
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
            variant.model.pools = plan.pools
        if name in ladder:
            keys = ("sharing", "adversarial", "orthogonality")
            variant.model = variant.model.model_copy(
                update=dict(zip(keys, ladder[name], strict=True))
            )
            variant.train.finetune = variant.train.guard = False
    return variants


def _majority(records: Records, splits: dict[str, str]) -> tuple[Arrays, dict[str, Any]]:
    tasks = records.tasks
    return {
        f"model/{t}": np.full(tasks[t].rows(s), np.argmax(tasks[t].label_counts))
        for t, s in splits.items()
    }, {}


def _tfidf(plan: Plan, splits: dict[str, str]) -> tuple[Arrays, dict[str, Any]]:
    return {f"model/{task}": p for task, p in tfidf_predictions(plan, splits).items()}, {}


def tfidf_predictions(plan: Plan, splits: dict[str, str]) -> Arrays:
    """Pooled text tasks are fitted together. Dev rows that are not scored are trained on too."""
    records, fitted, predictions = plan.records, {}, {}
    for task, split in splits.items():
        alone = {task: records.tasks[task].labels}
        pool = (
            alone if records.tasks[task].pair else next((p for p in plan.pools if task in p), alone)
        )
        orders = {t: np.array(plan.order_in(t, names)) for t, names in pool.items()}
        if tuple(pool) not in fitted:
            texts, labels = [], []
            for member in pool:
                for part in ("train", "dev") if splits.get(member) != "dev" else ("train",):
                    truth = records.rows(member, part).labels
                    texts += [
                        row
                        for row, x in zip(records.texts(member, part), truth, strict=True)
                        if x >= 0
                    ]
                    labels.append(orders[member][truth[truth >= 0]])
            fitted[tuple(pool)] = Baseline(records.tokenizer, texts, np.concatenate(labels))
        predicted = fitted[tuple(pool)].predict(records.texts(task, split))
        predictions[task] = np.argsort(orders[task])[predicted]
    return predictions


def _trained(
    config: Config,
    run: RunFolder,
    records: Records,
    splits: dict[str, str],
    on_step: OnStep | None,
    with_story: bool,
) -> tuple[Arrays, dict[str, Any]]:
    if not run.has_training():
        shutil.rmtree(run.path, ignore_errors=True)
        share_records(records.folder, run)
    train(config, run.path, on_step=on_step, export=False)
    predictions, sizes = {}, {}
    for task, split in splits.items():
        kept, rows = KeptModel.load(kept_path(run, task, None)), records.rows(task, split)
        network = replace(
            kept, weights={k: v for k, v in kept.weights.items() if not k.startswith("ngrams/")}
        )
        predictions[f"model/{task}"] = kept.probabilities(rows).argmax(1)
        predictions[f"network/{task}"] = network.probabilities(rows).argmax(1)
        sizes[task] = freeze(kept).ByteSize()
    seconds = sum(run.state()["seconds"].values())
    return predictions, {
        "seconds": seconds,
        "export_bytes": sizes,
        "probe": read_json(run.metrics).get("probe"),
        "story": story_of(Plan(config, records), run) if with_story else None,
    }

"""Test accuracy on the suites: the exported graphs, the baselines, and what each part is worth.

    python benchmarks/accuracy.py                       the defaults, three seeds
    python benchmarks/accuracy.py --variant backbone    the same with `--backbone auto`
    python benchmarks/accuracy.py --variant bandit --seeds 1

Each result is stored under runs/benchmarks and not measured again. The table shows all of them.
"""

import argparse
import json
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

import common
from mtl.analysis.baseline import ten_lines_predictions, tfidf_predictions
from mtl.config.load import load_config
from mtl.config.schema import Config, Train
from mtl.core.objectives.multi_label import MultiLabel
from mtl.data import identifiers
from mtl.data.records.store import Records
from mtl.data.sketches import text_hash
from mtl.files import write_json
from mtl.model.kept import KeptModel
from mtl.planning.plan import make_plan
from mtl.planning.tasks import training_tasks
from mtl.runs.folder import RunFolder
from mtl.runs.state import Inheritance
from mtl.runtime.load import load
from mtl.runtime.model import Model
from mtl.selection.refit import refit_network
from mtl.selection.selector import Selector
from mtl.training import loop
from mtl.training.distributed.devices import find_devices
from mtl.workflows.parts import remixer_of
from mtl.workflows.prepare import prepare
from mtl.workflows.train import train

SUITES = (*common.SUITES, "demo")
JOINT_ONLY = ["train.finetune=false", "train.guard=false"]
EXPORTED = ("defaults", "label-map", "backbone", "fine-tuned")
PART_NAMES = {"network": "network", "ngrams": "n-grams", "backbone": "sentence vectors"}
VARIANTS = {
    "defaults": [],
    "backbone": ["backbone=auto"],
    "mpnet": ["backbone=hf:sentence-transformers/all-mpnet-base-v2"],
    "fine-tuned": ["backbone=auto", "train.backbone_layers=all"],
    "alone": ["model.sharing=none"],
    "no-adversary": ["model.adversarial=0"],
    "no-bottleneck": ["model.bottleneck=0"],
    "only-bottleneck": ["model.adversarial=0", "model.bottleneck=16"],
    "no-orthogonality": ["model.orthogonality=0"],
    "no-characters": ["model.char_ngrams=false"],
    "no-refit": ["train.refit=false"],
    "no-head-start": ["train.head_start=0"],
    "label-map": ["tasks.news.label_map={negative: bearish, positive: bullish}"],  # finance only
    "no-rare-words": [],  # every word that only one text has is left out, as identifiers are
    "no-pools": ["model.pools=[]"],
    "random-vectors": ["vectors.source=random"],
    "every-stage": ["vectors.source=corpus", "train.average=3"],
    # A schedule has tasks to choose from only in the joint phase.
    **{
        name: [f"train.schedule={name}", *JOINT_ONLY]
        for name in ("alternating", "bandit", "lessons")
    },
}


def scored_tasks(config: Config, records: Records) -> list[str]:
    return [config.target] if config.target else list(records.tasks)


def accuracy(
    records: Records, predicted: dict[str, np.ndarray], split: str = "test", metric: str = ""
) -> float:
    """Macro-F1 for the finance suite, and micro-F1 where a row has several labels."""
    metric = metric or ("macro_f1" if "news" in records.tasks else "micro_f1")
    return 100 * fmean(
        records.spec(task).objective.quick_score(found, records.rows(task, split).labels, metric)
        for task, found in predicted.items()
    )


def without_leaks(records: Records, predicted: dict[str, np.ndarray]) -> float:
    """Over the test rows whose text is in no task's training file."""

    def hashes(task: str, split: str) -> list[int]:
        return [text_hash("\0".join(row)) for row in records.texts(task, split)]

    seen = [h for task in records.tasks for split in ("train", "dev") for h in hashes(task, split)]
    right = {task: p == records.rows(task, "test").labels for task, p in predicted.items()}
    return 100 * fmean(r[~np.isin(hashes(t, "test"), seen)].mean() for t, r in right.items())


def both_f1(records: Records, name: str, predicted: dict[str, np.ndarray]) -> dict[str, float]:
    macro = accuracy(records, predicted, metric="macro_f1")
    return {name: accuracy(records, predicted), f"{name} macro-F1".strip(): macro}


def words_with_thresholds(records: Records, task: str) -> np.ndarray:
    """Ten lines on words alone, and for each label the threshold with the best F1 on dev."""
    texts = {s: [text for (text,) in records.texts(task, s)] for s in ("train", "dev", "test")}
    train, dev = (records.rows(task, split).labels[:, :-1].T for split in ("train", "dev"))
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    x = {"train": words.fit_transform(texts.pop("train"))}
    x |= {split: words.transform(found) for split, found in texts.items()}
    chosen = []
    for present, held_out in zip(train, dev, strict=True):
        model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
        margins = model.fit(x["train"], present).decision_function
        precision, recall, cuts = precision_recall_curve(held_out, margins(x["dev"]))
        f1 = precision * recall / (precision + recall + 1e-12)
        chosen.append(margins(x["test"]) >= cuts[f1[:-1].argmax()])
    return MultiLabel().from_presence(np.array(chosen, np.int8).T)


def baselines(suite: str) -> dict[str, float]:
    records = common.records_of(suite)
    plan = common.plan_for(suite, records)
    tasks, began = scored_tasks(plan.config, records), time.monotonic()
    if suite == "goemotions":
        return both_f1(records, "ten lines", {suite: words_with_thresholds(records, suite)})
    if suite == "nlupp":
        return both_f1(records, "ten lines", ten_lines_predictions(records, {tasks[0]: "test"}))
    linear = tfidf_predictions(records, plan.pools, dict.fromkeys(tasks, "test"))
    found = {"tf-idf seconds": time.monotonic() - began, "tf-idf": accuracy(records, linear)}
    found["tf-idf without leaks"] = without_leaks(records, linear)
    if suite in common.SMALL_SUITES:
        linear = ten_lines_predictions(records, dict.fromkeys(tasks, "test"))
        return found | {"ten lines": accuracy(records, linear)}

    def predictions(model: object, group: list[str], split: str) -> dict[str, np.ndarray]:
        answers = {t: model.predict(common.fasttext_lines(records, t, split))[0] for t in group}
        return {
            t: np.array([int(x[0].removeprefix("__label__")) for x in a])
            for t, a in answers.items()
        }

    # The review domains are pooled. fastText's rate and epochs are chosen on dev.
    chosen = {}
    for group in [tasks] if suite == "reviews" else [[task] for task in tasks]:
        tried = []
        for rate, epochs in ((0.5, 10), (0.5, 25), (1.0, 50))[: 2 if suite == "reviews" else 3]:
            try:
                model, _ = common.fit_fasttext(records, group, lr=rate, epoch=epochs, thread=1)
            except RuntimeError:  # "Encountered NaN", at the higher rates
                continue
            dev = accuracy(records, predictions(model, group, "dev"), "dev")
            tried.append((dev, predictions(model, group, "test")))
        chosen |= max(tried, key=lambda result: result[0])[1]
    return found | {"fastText": accuracy(records, chosen)}


def decided(model: KeptModel | Model, records: Records) -> np.ndarray:
    """The test rows' targets, as the model gives them."""
    if isinstance(model, KeptModel):
        return model.predict_splits(records, ["test"])["test"][0].decided
    return model.answers(records.texts(model.task, "test"))[0].decided


def measure(
    suite: str, variant: str, seed: int, threads: int | None, views: bool
) -> dict[str, float]:
    settings = [*VARIANTS[variant], f"seed={seed}", f"train.threads={json.dumps(threads)}"]
    if views:
        settings.append("train.keep_checkpoints=99")
    if variant == "every-stage" and load_config([common.config_of(suite)]).target:
        settings.append("train.finetune=true")
    config = load_config([common.config_of(suite)], settings)
    run = RunFolder(common.OUT / suite / f"{variant}-{seed}")
    if variant == "no-rare-words":
        with mock.patch.object(identifiers, "IDENTIFIER", re.compile(r"\w+")):
            prepare(config, run.path)
    if not run.is_run() and not config.backbone and config.vectors.source == "auto":
        common.share_records(common.records_of(suite).folder, run)
    train(config, run.path, export=variant in EXPORTED)
    records = Records(run.records)
    tasks = scored_tasks(config, records)

    def of_kept(models: Iterable[KeptModel]) -> float:
        return accuracy(records, {m.task: decided(m, records) for m in models if m.task in tasks})

    found = {"": of_kept(KeptModel.load(run.kept(task)) for task in tasks)}
    # Each part would take another pass through the transformer, or need thresholds of its own.
    if variant != "fine-tuned" and suite not in common.MULTI_LABEL_SUITES:
        planned = training_tasks(load_config([run.config]), records.tasks)
        remixers = [remixer_of(run, records, planned[task]) for task in tasks]
        first, _ = remixers[0]
        for part in first.output.shares:
            alone = (remixer.model(kept, remixer.blends([part])) for kept, remixer in remixers)
            found[f"{PART_NAMES[part]} only"] = of_kept(alone)
    for name, share in json.loads(run.metrics.read_text()).get("probe", {}).items():
        found[f"probe, {name}"] = 100 * share
    if variant in EXPORTED:
        exported = {task: decided(load(run.export(task)), records) for task in tasks}
        if suite in common.MULTI_LABEL_SUITES:
            found |= both_f1(records, "", exported)
        else:
            found[""] = accuracy(records, exported)
            found["without leaks"] = without_leaks(records, exported)
        found["export MB"] = max(run.export(task).stat().st_size for task in tasks) / 1e6
    if views:
        # The same training, with fewer candidates to keep.
        plan = make_plan(load_config([run.config]), records, Inheritance())
        ended = loop.train(plan, records, run, devices := find_devices(config.train))
        refit = partial(refit_network, plan, records, devices, ended)
        selector = Selector(plan, records, run.checkpoints, refit)
        every = ended.evaluations
        fewer = {"no averaging": [e for e in every if not e.averaged]}
        if config.target:
            fewer["joint phase only"] = [e for e in every if e.phase == "joint"]
            fewer["target alone"] = [
                e for e in every if e.phase != "finetune" and e.phase != "joint"
            ]
        metric = plan.config.train.metric
        for name, evaluations in fewer.items():
            found[name] = of_kept([s.model for s in selector.select(evaluations, metric, tasks)])
    shutil.rmtree(run.path)
    return found


def print_table(folder: Path, suites: Sequence[str]) -> None:
    rows: dict[str, dict[str, list[float]]] = {}
    for path in sorted(path for suite in suites for path in folder.glob(f"{suite}/*-*.json")):
        for name, value in json.loads(path.read_text()).items():
            label = ": ".join(filter(None, [path.stem.rpartition("-")[0], name]))
            rows.setdefault(label, {}).setdefault(path.parent.name, []).append(value)
    print("| |", " | ".join(suites), "|\n" + "|---" * (len(suites) + 1) + "|")
    for label, by_suite in rows.items():
        cells = [by_suite.get(suite) for suite in suites]
        shown = (f"{fmean(v):.2f} ({' '.join(f'{x:.1f}' for x in v)})" if v else "" for v in cells)
        print(f"| {label} |", " | ".join(shown), "|")


def store(path: Path, work: object, *arguments: object) -> None:
    if not path.exists():
        write_json(path, work(*arguments))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suite", nargs="*", choices=SUITES, default=common.SUITES)
    parser.add_argument(
        "--variant", nargs="*", choices=["baselines", *VARIANTS], default=["defaults", "baselines"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--views", action="store_true", help="also keep from fewer evaluations")
    arguments = parser.parse_args()
    find_devices(Train(threads=arguments.threads))
    for variant in arguments.variant:
        for suite in arguments.suite:
            if variant == "baselines":
                store(common.OUT / suite / "baselines-0.json", baselines, suite)
                continue
            for seed in range(arguments.seeds):
                store(
                    common.OUT / suite / f"{variant}-{seed}.json",
                    measure,
                    suite,
                    variant,
                    seed,
                    arguments.threads,
                    arguments.views,
                )
    print_table(common.OUT, SUITES)


if __name__ == "__main__":
    main()

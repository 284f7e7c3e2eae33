"""Starting from the labels' names, and how well familiarity tells "none of these".

    python benchmarks/names.py                       accuracy with no, one and ten rows a label
    python benchmarks/names.py --variant zero-shot   the usual pipeline, on a sample
    python benchmarks/names.py --variant strange strange-offline

With --spare, the scores are on rows outside the test files, which are there to tune on. Each result
is stored under runs/benchmarks and not measured again. The table shows all of them.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd

import common
import mtl
from accuracy import print_table, store
from mtl.api.inputs import configured
from mtl.config.schema import Train
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.runtime.familiarity import UNFAMILIAR
from mtl.text.names import in_words
from mtl.training.distributed.devices import find_devices
from mtl.workflows.train import train

SUITES = ("clinc", "banking", "tweets", "hwu", "sst5", "finance")
WITHOUT_NAMES = {"model.names": False, "train.self_training": 0}
# The labelled rows of each label, whether there is a pool, and the settings.
VARIANTS = {
    "names": (0, True, {}),
    "names-no-self-training": (0, True, {"train.self_training": 0}),
    "one-row": (1, False, {}),
    "ten-rows": (10, True, {}),
    "ten-rows-no-names": (10, True, WITHOUT_NAMES),
}
# For each suite, the rows that belong to none of its labels.
STRANGE = {"clinc": "clinc_outside", "sst5": "hwu", "finance": "hwu"}
ZERO_SHOT = "facebook/bart-large-mnli"
ZERO_SHOT_ROWS = {"tweets": 100, "banking": 20}  # it runs once for each row and label
Figures = dict[str, float]


def rows_of(name: str, split: str) -> pd.DataFrame:
    folder = "small" if name in ("sst5", "finance") else "names"
    path = common.ROOT / "corpora" / folder / f"{name}_{split}.csv"
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def trained(task: dict, settings: dict, out: Path) -> mtl.Model:
    """Return the model of a run of one task. It answers as its export would."""
    with configured({"tasks": {"task": task}}, settings, out / "inputs") as config:
        run = train(config, out, overwrite=True, export=False)
    model = TrainedModel.with_store(KeptModel.load(run.kept("task")))
    shutil.rmtree(out)
    return model


def task_of(suite: str, rows_a_label: int, with_pool: bool, seed: int) -> dict:
    pool = rows_of(suite, "pool")
    task = {"labels": sorted(set(pool.label))}
    if rows_a_label:
        task["train"] = pool.sample(frac=1, random_state=seed).groupby("label").head(rows_a_label)
    if with_pool and suite != "hwu":
        task["unlabeled"] = list(pool.text)
    return task


def measure(suite: str, variant: str, seed: int, split: str) -> Figures:
    rows_a_label, with_pool, settings = VARIANTS[variant]
    task = task_of(suite, rows_a_label, with_pool, seed)
    settings = settings | {"backbone": "auto", "seed": seed}
    model = trained(task, settings, common.OUT / suite / f"{variant}-{seed}")
    test = rows_of(suite, split)
    found = {"": 100 * np.mean(model.predict(test.text) == test.label)}
    if "no-" in variant:
        return found
    return found | caught(model, suite, split)


def caught(model: mtl.Model, suite: str, split: str) -> Figures:
    """Return the shares in % of ordinary and of strange rows that a familiarity of 0.05 turns away.

    Beside them stands what plain confidence catches, where it turns away 5% of the ordinary rows.
    """
    ordinary = model.respond(rows_of(suite, split).text)
    found = {"ordinary rows turned away": 100 * ordinary.below(UNFAMILIAR).mean()}
    if suite in STRANGE:
        strange = model.respond(rows_of(STRANGE[suite], split).text)
        bar = np.quantile(ordinary.answers[0].prob.max(1), UNFAMILIAR)
        found["strange rows caught"] = 100 * strange.below(UNFAMILIAR).mean()
        found["caught by confidence"] = 100 * np.mean(strange.answers[0].prob.max(1) < bar)
    return found


def strange(suite: str, variant: str, seed: int, split: str) -> Figures:
    """The targets of sst5 and finance train alone, and the others on ten rows a label."""
    if suite in ("sst5", "finance"):
        task = {"train": rows_of(suite, "train")}
    else:
        task = task_of(suite, 10, False, seed)
    settings = {"seed": seed, "backbone": None if variant == "strange-offline" else "auto"}
    return caught(trained(task, settings, common.OUT / suite / f"{variant}-{seed}"), suite, split)


def zero_shot(suite: str) -> Figures:
    """Return the pipeline's accuracy and speed, and mtl's from names on the same rows."""
    from transformers import pipeline

    task = task_of(suite, 0, True, 0)
    model = trained(task, {"backbone": "auto"}, common.OUT / suite / "beside-zero-shot")
    test = rows_of(suite, "test")[: ZERO_SHOT_ROWS[suite]]
    classifier = pipeline("zero-shot-classification", ZERO_SHOT, batch_size=16)
    names = [in_words(label) for label in task["labels"]]
    began = time.perf_counter()
    answers = [classifier(text, names)["labels"][0] for text in test.text]
    seconds = time.perf_counter() - began
    fresh = TrainedModel(model._kept)  # without the store
    fresh.predict(["warm"])
    began = time.perf_counter()
    ours = fresh.predict(test.text)
    return {
        "": 100 * np.mean(answers == test.label.map(in_words)),
        "ms a row": 1000 * seconds / len(test),
        "mtl's ms a row": 1000 * (time.perf_counter() - began) / len(test),
        "mtl on the same rows": 100 * np.mean(ours == test.label),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suite", nargs="*", choices=SUITES, default=SUITES)
    choices = [*VARIANTS, "strange", "strange-offline", "zero-shot"]
    parser.add_argument("--variant", nargs="*", choices=choices, default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--spare", action="store_true", help="only for clinc and banking")
    arguments = parser.parse_args()
    find_devices(Train(threads=arguments.threads))
    split = "spare" if arguments.spare else "test"
    folder = common.OUT / f"names-{split}"
    for variant in arguments.variant:
        for suite in arguments.suite:
            # Without labelled rows, nothing is left to chance.
            once = variant.startswith("names") or variant == "zero-shot"
            for seed in range(1 if once else arguments.seeds):
                path = folder / suite / f"{variant}-{seed}.json"
                if variant == "zero-shot":
                    if suite in ZERO_SHOT_ROWS:
                        store(path, zero_shot, suite)
                elif variant not in VARIANTS:
                    store(path, strange, suite, variant, seed, split)
                elif suite in SUITES[:3] or (suite == "hwu" and not once):
                    store(path, measure, suite, variant, seed, split)
    print_table(folder, SUITES)


if __name__ == "__main__":
    main()

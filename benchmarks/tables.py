"""Tables with several outputs, grades and numbers: their scores, peers, and what outputs cost.

    python benchmarks/tables.py                                the defaults, three seeds
    python benchmarks/tables.py --variant backbone             the same with `--backbone auto`
    python benchmarks/tables.py --variant ten-lines setfit --suite tickets --seeds 1
    python benchmarks/tables.py --variant cost --suite clothing --seeds 1

With --spare, the scores are on rows outside the test file, which are there to tune on. Each result
is stored under runs/benchmarks and not measured again. The table shows all of them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd

import common
import mtl
from accuracy import print_table, store
from backbone import run_setfit
from mtl.analysis.baseline import ten_lines_predictions
from mtl.api.inputs import configured
from mtl.config.schema import Train
from mtl.data.records import draft
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.training.distributed.devices import find_devices
from mtl.workflows.train import train

SUITES = ("slurp", "tickets", "clothing", "emobank", "stsb")
# The output and the metric that a suite is known by, where that is not the share of rows all right.
HEADLINE = {
    "clothing": ("Rating", "kappa"),
    "emobank": ("V", "pearson"),
    "stsb": (None, "spearman"),
}
BACKBONE = {"backbone": "auto"}
VARIANTS = {
    "defaults": {},
    "backbone": BACKBONE,
    # These are for tickets.
    "no-feature": BACKBONE | {"tasks.tickets.features": None},
    "no-fields": BACKBONE,
    "one-window": BACKBONE | {"text.max_windows": 1},
}
SETFIT_TOKENS = 128  # of a report; on whole ones it runs out of 24 GB of memory
Figures = dict[str, float]


def table(suite: str, split: str) -> Path:
    return common.ROOT / "corpora" / "tables" / f"{suite}_{split}.csv"


def measure(suite: str, variant: str, seed: int, split: str) -> Figures:
    """Return the run's scores in %, on the rows of this split's file."""
    settings = VARIANTS[variant] | {"seed": seed}
    out = common.OUT / suite / f"{variant}-{seed}"
    with mock.patch.object(draft, "MAX_FIELDS", 1 if variant == "no-fields" else draft.MAX_FIELDS):
        settings[f"tasks.{suite}.test"] = str(table(suite, split))
        with configured(common.config_of(suite), settings, out / "inputs") as config:
            run = train(config, out, overwrite=True, export=False)  # it would answer alike
    report = mtl.Run(out).evaluate()["tasks"][suite]["test"]
    outputs = report.get("outputs", {None: report})
    name, metric = HEADLINE.get(suite, (None, None))
    found = {"": 100 * (outputs[name][metric] if metric else report["all_right"])}
    for key, label in (("covered", "in the interval"), ("ece", "calibration error")):
        values = [100 * scores[key] for scores in outputs.values() if key in scores]
        if values:
            found |= {f"{label}, least": min(values), f"{label}, most": max(values)}
    if metric is None:
        found |= {f"output {n}": 100 * x["accuracy"] for n, x in enumerate(outputs.values())}
        model = TrainedModel.with_store(KeptModel.load(run.kept(suite)))
        found["new combinations"] = new_combinations(suite, model)
    shutil.rmtree(out)
    return found


def new_combinations(suite: str, model: mtl.Model) -> float:
    """Return the share in % of the test rows whose answers no training row has together."""
    trained, test = (pd.read_csv(table(suite, split), dtype=str) for split in ("train", "test"))
    answers = pd.DataFrame(model.predict(test))
    known = set(trained[answers.columns].itertuples(index=False))
    return 100 * np.mean([row not in known for row in answers.itertuples(index=False)])


def peer(suite: str, name: str) -> Figures:
    """Return the scores of a model for each column, on the fields joined and without features."""
    records = common.records_of(suite)
    outputs = [output for output, info in records.outputs.items() if not info.members]
    right = []
    for output in outputs:
        if name == "setfit":
            predicted = np.array(run_setfit(records, output, SETFIT_TOKENS)["predicted"])
        else:
            predicted = ten_lines_predictions(records, {output: "test"})[output]
        right.append(predicted == records.rows(output, "test").labels)
    by_output = {f"output {number}": 100 * own.mean() for number, own in enumerate(right)}
    return {"": 100 * np.all(right, 0).mean()} | by_output


def cost(suite: str) -> Figures:
    """Return what all of a table's outputs cost on a backbone, against its last one alone."""
    records = common.records_of(suite)
    *_, last = (info for info in records.outputs.values() if not info.members)
    one = ["--label", str(last.name)]
    rows = pd.read_csv(table(suite, "test"))[:96]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        models = {}
        for name, flags in (("one", one), ("all", [])):
            out = Path(folder, name)
            command = [sys.executable, "-m", "mtl", "train", common.config_of(suite), *flags]
            command += ["--backbone", "auto", "--set", f"tasks.{suite}.test=null", "--out", out]
            began = time.monotonic()
            subprocess.run(command, check=True, env=os.environ | {"MTL_CACHE": f"{out}-store"})
            found[f"seconds to train {name}"] = time.monotonic() - began
            print(json.loads((out / "run.json").read_text())["seconds"])
            found[f"MB of {name}"] = (out / "export" / f"{suite}.pb").stat().st_size / 1e6
            models[name] = mtl.load(out / "export" / f"{suite}.pb")
    rounds = [[seconds_to_answer(model, rows) for model in models.values()] for _ in range(5)]
    for name, seconds in zip(models, zip(*rounds, strict=True), strict=True):
        found[f"ms a row for {name}"] = 1000 * median(seconds) / len(rows)
    return found


def seconds_to_answer(model: mtl.Model, rows: pd.DataFrame) -> float:
    began = time.perf_counter()
    model.predict(rows)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suite", nargs="*", choices=SUITES, default=SUITES)
    choices = [*VARIANTS, "ten-lines", "setfit", "cost"]
    parser.add_argument("--variant", nargs="*", choices=choices, default=["defaults"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--spare", action="store_true")
    arguments = parser.parse_args()
    find_devices(Train(threads=arguments.threads))
    split = "spare" if arguments.spare else "test"
    folder = common.OUT / f"tables-{split}"
    for variant in arguments.variant:
        for suite in arguments.suite:
            for seed in range(arguments.seeds):
                path = folder / suite / f"{variant}-{seed}.json"
                if variant in VARIANTS:
                    store(path, measure, suite, variant, seed, split)
                elif variant == "cost":
                    store(path, cost, suite)
                else:
                    store(path, peer, suite, variant)
    print_table(folder, SUITES)


if __name__ == "__main__":
    main()

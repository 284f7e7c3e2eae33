"""A run on a backbone beside SetFit, and what its smaller exports score.

    python benchmarks/backbone.py                       every part
    python benchmarks/backbone.py int8 --suite emotion

`accuracy.py --variant backbone` has the scores over several seeds. Each result here is stored under
runs/benchmarks/backbone and not measured again. Run nothing else while SetFit is timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import common
from accuracy import accuracy, store
from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.workflows.export import export
from mtl.workflows.train import train

OUT = common.OUT / "backbone"
SETFIT = common.ROOT / "build" / "setfit"
SETFIT_PACKAGES = ["setfit", "torch==2.13.0"]
UNLABELED = {"emotion": common.ROOT / "corpora/tweet_emotion/train_text.txt"}
Figures = dict[str, float]


def finished(suite: str) -> tuple[RunFolder, Records, str]:
    config = load_config([common.config_of(suite)], ["backbone=auto"])
    folder = train(config, OUT / suite / "now")
    return folder, Records(folder.records), config.target


def score(path: Path, records: Records, task: str) -> float:
    prob = load(path).predict_proba(records.texts(task, "test"))
    return accuracy(records, {task: prob.argmax(1)})


def int8(suite: str) -> Figures:
    folder, records, task = finished(suite)
    export(folder.path, task, small := OUT / suite / "int8.pb", int8=True)
    whole = folder.export(task)
    of_float32 = KeptModel.load(folder.kept(task)).predict_splits(records, ["test"])["test"]
    return {
        "float32": accuracy(records, {task: of_float32[0].decided}),
        "int8": score(small, records, task),
        "float32 MB": whole.stat().st_size / 1e6,
        "int8 MB": small.stat().st_size / 1e6,
    }


def teacher(suite: str) -> Figures:
    """The small CNN, taught by the run; also with unlabeled text, where the suite has some."""
    folder, records, task = finished(suite)
    students, found = {"student": []}, {}
    if suite in UNLABELED:
        students["with unlabeled"] = [f"tasks.{task}.unlabeled={json.dumps(str(UNLABELED[suite]))}"]
    for name, settings in students.items():
        settings.append(f"teacher={json.dumps(str(folder.path))}")
        config = load_config([common.config_of(suite)], settings)
        path = train(config, OUT / suite / name).export(task)
        found |= {name: score(path, records, task), f"{name} MB": path.stat().st_size / 1e6}
    return found


def run_setfit(records: Records, task: str, max_tokens: int | None = None) -> dict:
    """Return what setfit_peer.py gives for one output. It reads up to `max_tokens`."""
    python = SETFIT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", SETFIT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *SETFIT_PACKAGES], check=True)
    splits = "train", "dev"
    given = {
        "max_tokens": max_tokens,
        "text": [row[0] for split in splits for row in records.texts(task, split)],
        "label": [label for s in splits for label in records.rows(task, s).labels.tolist()],
        "test": [row[0] for row in records.texts(task, "test")],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows.json").write_text(json.dumps(given))
        script = common.ROOT / "benchmarks" / "setfit_peer.py"
        subprocess.run([python, script], cwd=folder, check=True)
        return json.loads(Path(folder, "result.json").read_text())


def setfit(suite: str) -> Figures:
    """On all of the target's rows, and no others. Its seconds end when the model is fitted."""
    records, task = common.records_of(suite), load_config([common.config_of(suite)]).target
    found = run_setfit(records, task)
    predicted = {task: np.array(found["predicted"])}
    return {"SetFit": accuracy(records, predicted), "SetFit's seconds": found["seconds"]}


PARTS = {part.__name__: part for part in (setfit, int8, teacher)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"of: {' '.join(PARTS)}")
    parser.add_argument("--suite", nargs="*", choices=common.SUITES, default=common.SMALL_SUITES)
    arguments = parser.parse_args()
    for part in arguments.parts:
        for suite in arguments.suite:
            store(OUT / suite / f"{part}.json", PARTS[part], suite)
    for path in sorted(OUT.glob("*/*.json")):
        for name, value in json.loads(path.read_text()).items():
            print(f"{path.parent.name:10}{name:35}{value:8.2f}")


if __name__ == "__main__":
    main()

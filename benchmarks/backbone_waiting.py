"""Where users wait with a backbone, beside the last release and sentence-transformers.

    python benchmarks/backbone_waiting.py runs --suite hwu finance emotion mrpc
    python benchmarks/backbone_waiting.py first cluster       after `runs --suite finance`
    taskset -c 0 python benchmarks/backbone_waiting.py answers    likewise, on one core

Run nothing else meanwhile.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import pandas as pd

import common
from mtl.files import read_json
from side_by_side import CODE, check_out_release, loaded, piped, print_rates, server, timed

OUT = common.OUT / "backbone"
PEER = common.ROOT / "build" / "encoder-peer"
PEER_PACKAGES = ["sentence-transformers[onnx,openvino]", "torch==2.13.0"]
ENCODER, PREFIX = "intfloat/e5-small-v2", "query: "
TWEETS = common.ROOT / "corpora/small/finance_test.csv"
LOAD = "import sys, mtl; mtl.load(sys.argv[1]).predict([input()])"
CLUSTER_ROWS, CLUSTER_FILES = 4_000, 8


def run_of(suite: str, version: str) -> Path:
    return OUT / suite / version


def tweets() -> list[str]:
    return list(pd.read_csv(TWEETS).text)


def runs(given: argparse.Namespace) -> None:
    """The whole command, with the model downloaded and the store of vectors empty."""
    for suite in given.suite:
        for version in given.version:
            shutil.rmtree(out := run_of(suite, version), ignore_errors=True)
            options = common.config_of(suite), "--backbone", "auto", "--out", out
            with (
                tempfile.TemporaryDirectory() as cache,
                mock.patch.dict(os.environ, MTL_CACHE=cache),
            ):
                seconds, peak = timed(version, "-m", "mtl", "train", *options)
            size = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
            state = read_json(out / "run.json")
            test = read_json(out / "metrics.json")["tasks"][state["exported"][0]]["test"]
            print(
                f"{suite}, {version}: {seconds:.0f} s {state['seconds']}, {peak:.0f} MB of memory, "
                f"{size:.0f} MB on disk; accuracy {test['accuracy']:.4f}, "
                f"macro-F1 {test['macro_f1']:.4f}",
                flush=True,
            )


def first(_: argparse.Namespace) -> None:
    """From starting Python to one answer, as the median of three."""

    def by_server(version: str, path: Path) -> tuple[float, float]:
        began = time.perf_counter()
        with server(version, path) as (process, timer):
            timer([[text]])
            status = Path(f"/proc/{process}/status").read_text()
            return time.perf_counter() - began, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e3

    text = tweets()[0]
    ways = {
        "mtl predict": lambda x, path: timed(x, "-m", "mtl", "predict", path, given=text),
        "mtl.load": lambda x, path: timed(x, "-c", LOAD, path, given=text),
        "mtl serve": by_server,
    }
    for name, way in ways.items():
        for version in CODE:
            found = [
                way(version, run_of("finance", version) / "export/tweets.pb") for _ in range(3)
            ]
            seconds, peak = map(median, zip(*found, strict=True))
            print(f"{name}, {version}: {seconds:.1f} s, {peak:.0f} MB", flush=True)


def peer(path: str, folder: str) -> subprocess.Popen:
    python = PEER / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    command = [python, common.ROOT / "benchmarks/encoder_peer.py", ENCODER, PREFIX, path, folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def answers(_: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        started = {}
        for version in CODE:
            run = run_of("finance", version)
            started[f"the .pb, {version}"] = loaded(version, run / "export/tweets.pb")
        for name in ("int8.pb", "int8.onnx"):
            timed("now", "-m", "mtl", "export", run, "--int8", "--out", Path(folder, name))
            started[name] = loaded("now", Path(folder, name))
        for path in ("torch", "onnx-int8", "openvino"):
            started[f"sentence-transformers, {path}"] = piped(peer(path, f"{folder}/peer"))
        timers = {name: stack.enter_context(each) for name, each in started.items()}
        print_rates("raw tweets a second", timers, iter(tweets()), {32: 1, 1: 24}, rounds=9)


def cluster(_: argparse.Namespace) -> None:
    """The recipe for Dask on this machine, against `mtl predict`. Both include their start."""
    model = run_of("finance", "now") / "export/tweets.pb"
    rows = pd.DataFrame({"text": tweets()}).sample(CLUSTER_ROWS, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").mkdir()
        for part in range(CLUSTER_FILES):
            rows[part::CLUSTER_FILES].to_parquet(f"{folder}/rows/{part}.parquet", index=False)
        recipe = common.ROOT / "docs/score_with_dask.py"
        ways = {
            "one process": ["-m", "mtl", "predict", model, f"{folder}/rows"],
            "Dask": [recipe, model, f"{folder}/rows", f"{folder}/out"],
        }
        for name, command in ways.items():
            seconds, _ = timed("now", *command)
            print(f"{name}: {CLUSTER_ROWS / seconds:.0f} rows a second", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (runs, first, answers, cluster)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=parts, help=f"of: {' '.join(parts)}")
    parser.add_argument("--suite", nargs="*", default=["hwu", "finance", "emotion", "mrpc"])
    parser.add_argument("--version", nargs="*", choices=CODE, default=CODE, help="for `runs`")
    given = parser.parse_args()
    check_out_release()
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()

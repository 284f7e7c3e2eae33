"""What the benchmarks share: the suites' records, measured commands, and fastText."""

import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.planning.plan import Plan, make_plan
from mtl.runs.folder import RunFolder
from mtl.runs.state import Inheritance
from mtl.workflows.prepare import prepare

ROOT = Path(__file__).parents[1]
OUT = ROOT / "runs" / "benchmarks"
SMALL_SUITES = ("finance", "emotion", "sst5", "hwu", "uci")
MULTI_LABEL_SUITES = ("nlupp", "goemotions")
SUITES = (*SMALL_SUITES, "reviews", "covid", "sick", "mrpc", "intents", *MULTI_LABEL_SUITES)


def config_of(suite: str) -> Path:
    return ROOT / "configs" / f"{suite}.yaml"


def records_of(suite: str) -> Records:
    with FileLock(OUT / f"{suite}.lock"):  # several contenders ask at once
        prepare(load_config([config_of(suite)]), OUT / suite / "data")
    return Records(OUT / suite / "data" / "records")


def plan_for(suite: str, records: Records, *settings: str) -> Plan:
    return make_plan(load_config([config_of(suite)], settings), records, Inheritance())


def share_records(folder: Path, run: RunFolder) -> None:
    """Let a new run reuse prepared records."""
    shutil.copytree(folder, run.records)
    run.begin()


def default_run(suite: str) -> RunFolder:
    """The one that waiting.py times, or else a new one in its place."""
    run = RunFolder(OUT / "waiting" / suite / "now")
    if not run.metrics.exists():
        mtl("train", config_of(suite), "--out", run.path)
    return run


def mtl(*arguments: object) -> tuple[float, float]:
    """Run the command. Returns its seconds, and the peak GB of it and its workers together."""
    import psutil

    began, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as log:
        command = [sys.executable, "-m", "mtl", *map(str, arguments)]
        job = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in [job, *job.children(True)]))
            except psutil.Error:
                continue
            time.sleep(0.2)
        if ended[1]:
            log.seek(0)
            sys.exit(log.read().decode()[-2000:])
    # A process inherits its parent's peak, so the system's figure is its own only above that.
    if ended[2].ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peak = max(peak, ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return time.monotonic() - began, peak / 1e9


def fasttext_lines(records: Records, task: str, split: str) -> list[str]:
    """fastText has no pairs, so the second text's tokens are marked and appended."""
    split_text = records.tokenizer.split
    return [
        " ".join(
            mark + token
            for mark, text in zip(("", "b:"), row, strict=False)
            for token in split_text(text)
        )
        for row in records.texts(task, split)
    ]


def fit_fasttext(records: Records, tasks: Sequence[str], **settings: Any) -> tuple[Any, float]:
    """One model on the tasks' training rows together, and the seconds that the fit took."""
    import fasttext

    lines = [
        f"__label__{label} {line}\n"
        for task in tasks
        for line, label in zip(
            fasttext_lines(records, task, "train"), records.rows(task, "train").labels, strict=True
        )
    ]
    random.Random(0).shuffle(lines)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(lines)
        file.flush()
        began = time.monotonic()
        model = fasttext.train_supervised(
            file.name, wordNgrams=2, bucket=500_000, verbose=0, **settings
        )
        return model, time.monotonic() - began

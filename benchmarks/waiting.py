"""Where users wait, beside mtl 0.1: whole runs, a first answer, and raw reviews a second.

    python benchmarks/waiting.py                          every part
    python benchmarks/waiting.py runs --suite finance
    taskset -c 0 python benchmarks/waiting.py answers     on one core, after `runs --suite reviews`

It takes mtl 0.1 out of the git history. Run nothing else meanwhile.
"""

import argparse
import contextlib
import http.client
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import common
from mtl.analysis.baseline import tfidf_predictions
from mtl.files import read_json
from mtl.workflows.export import export

RELEASE, OUT, ROUNDS = "e1ed04b", common.OUT / "waiting", 25
CODE = {"0.1": OUT / "release", "now": common.ROOT}
# Answers the batches on each line of its input, and prints the seconds that they took.
TIMER = """
import json, sys, time
from pathlib import Path
import mtl
if sys.argv[2:]:
    from mtl.runtime.load import open_export
    model = open_export(Path(sys.argv[1]), kernels=False)
else:
    model = mtl.load(sys.argv[1])
for batches in map(json.loads, sys.stdin):
    began = time.perf_counter()
    for batch in batches:
        model.predict_proba(batch)
    print(time.perf_counter() - began, flush=True)
"""
# A process inherits its parent's peak memory, so a small one stands between.
LAUNCHER = """
import resource, subprocess, sys, time
began, quiet = time.perf_counter(), subprocess.DEVNULL
subprocess.run([sys.executable, "-m", "mtl", *sys.argv[1:]], stdout=quiet, stderr=quiet, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""
Timer = Callable[[list[list[str]]], float]


def python(version: str, *arguments: object, **pipes: object) -> subprocess.Popen:
    """Python looks for the package in its current folder first."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=CODE[version], text=True, **pipes)


def timed(version: str, *arguments: object, given: str = "") -> tuple[float, float]:
    """A command's seconds and peak MB."""
    job = python(version, "-c", LAUNCHER, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    printed, _ = job.communicate(given)
    if job.returncode:
        sys.exit(f"mtl {version} failed on {arguments}.")
    seconds, peak = map(float, printed.split())
    return seconds, peak


def runs(suites: list[str]) -> None:
    for suite in suites:
        for version in CODE:
            shutil.rmtree(out := OUT / suite / version, ignore_errors=True)
            seconds, peak = timed(version, "train", common.config_of(suite), "--out", out)
            stages = read_json(out / "run.json")["seconds"]
            print(f"{suite}, {version}: {seconds:.0f} s {stages}, {peak:.0f} MB", flush=True)
        if suite == "reviews":
            records = common.records_of(suite)
            pools, began = common.plan_for(suite, records).pools, time.perf_counter()
            tfidf_predictions(records, pools, dict.fromkeys(records.tasks, "test"))
            print(f"reviews, the TF-IDF fit: {time.perf_counter() - began:.1f} s", flush=True)


def in_process(answer: Callable[[list[str]], object]) -> Timer:
    def timer(batches: list[list[str]]) -> float:
        began = time.perf_counter()
        for batch in batches:
            answer(batch)
        return time.perf_counter() - began

    return timer


@contextlib.contextmanager
def loaded(version: str, *arguments: object) -> Iterator[Timer]:
    with python(
        version, "-c", TIMER, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:

        def timer(batches: list[list[str]]) -> float:
            print(json.dumps(batches), file=job.stdin, flush=True)
            return float(job.stdout.readline())

        yield timer


@contextlib.contextmanager
def served(version: str, path: Path) -> Iterator[Timer]:
    """One client, whose own work is timed too."""
    with python(version, "-m", "mtl", "serve", path, "--port", 0, stderr=subprocess.PIPE) as job:
        client = http.client.HTTPConnection(
            "127.0.0.1", int(re.search(r":(\d+)/", job.stderr.readline())[1])
        )

        def answer(batch: list[str]) -> None:
            client.request(
                "POST", "/v1/models/books:predict", json.dumps({"instances": batch}).encode()
            )
            assert len(json.load(client.getresponse())["predictions"]) == len(batch)

        def timer(batches: list[list[str]]) -> float:
            client.close()  # the server drops a connection that has been idle
            return in_process(answer)(batches)

        try:
            yield timer
        finally:
            job.terminate()


def answers(_: object) -> None:
    """Every round has texts that no contender has met."""
    models = {version: OUT / "reviews" / version / "export/books.pb" for version in CODE}
    export(OUT / "reviews/now", "books", ngrams := OUT / "ngrams.pb", parts="ngrams")
    export(OUT / "reviews/now", "books", onnx := OUT / "books.onnx")
    records = common.records_of("reviews")
    texts = [text for task in records.tasks for (text,) in records.texts(task, "unlabeled")]
    np.random.default_rng(0).shuffle(texts)
    timed("now", "predict", models["now"], given="\n".join(texts[:64]))  # numba compiles once
    for version, path in models.items():
        one = [timed(version, "predict", path, given=texts[n]) for n in range(3)]
        seconds, peak = map(median, zip(*one, strict=True))
        whole = timed(version, "predict", path, given="\n".join(texts))[0]
        rate = len(texts) / (whole - seconds)
        print(f"mtl predict, {version}: {seconds:.2f} s, {peak:.0f} MB; then {rate:.0f} a second")

    scikit = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    scikit.fit(
        [text for (text,) in records.texts("books", "train")], records.rows("books", "train").labels
    )
    fasttext, _ = common.fit_fasttext(records, ["books"], lr=0.5, epoch=5, thread=1)
    with contextlib.ExitStack() as stack:
        started = {
            f"mtl.load, {version}": loaded(version, path) for version, path in models.items()
        }
        started |= {
            f"mtl serve, {version}": served(version, path) for version, path in models.items()
        }
        started["the graph on TensorFlow, now"] = loaded("now", models["now"], "graph")
        started |= {"--parts ngrams": loaded("now", ngrams), "ONNX": loaded("now", onnx)}
        timers = {name: stack.enter_context(each) for name, each in started.items()}
        timers["scikit-learn"] = in_process(scikit.decision_function)
        timers["fastText"] = in_process(lambda batch: fasttext.predict([x.lower() for x in batch]))
        rates, fresh = {name: {64: [], 1: []} for name in timers}, iter(texts)
        for _ in range(ROUNDS + 1):
            for size, count in ((64, 8), (1, 200)):
                batches = [[next(fresh) for _ in range(size)] for _ in range(count)]
                for name, timer in timers.items():
                    rates[name][size].append(size * count / timer(batches))
    print("| raw reviews a second | batch 64 | batch 1 |\n|---|---|---|")
    for name, by_size in rates.items():
        print(f"| {name} |", " | ".join(f"{median(r[1:]):,.0f}" for r in by_size.values()), "|")


def main() -> None:
    parts = {"runs": runs, "answers": answers}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=parts, help=f"of: {' '.join(parts)}")
    parser.add_argument(
        "--suite", nargs="*", default=[*common.SMALL_SUITES, "reviews", "sick", "mrpc"]
    )
    given = parser.parse_args()
    if not CODE["0.1"].exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "mtl"], cwd=common.ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(CODE["0.1"], filter="data")
    for part in given.parts:
        parts[part](given.suite)


if __name__ == "__main__":
    main()

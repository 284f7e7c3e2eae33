"""Timing this checkout beside the last release, which is taken out of the git history."""

import contextlib
import http.client
import io
import json
import re
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import median

import common

RELEASE = "0a587f1"
CODE = {"0.2": common.OUT / "release", "now": common.ROOT}
# Answers the batches on each line of its input, and prints the seconds that they took.
TIMER = """
import json, sys, time
from pathlib import Path
import mtl
if sys.argv[2:]:
    from mtl.runtime.load import open_export
    model = open_export(Path(sys.argv[1]), on_tensorflow=True)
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
subprocess.run([sys.executable, *sys.argv[1:]], stdout=quiet, stderr=quiet, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""
Timer = Callable[[list[list]], float]  # from some batches of rows to the seconds that they took


def check_out_release() -> None:
    if not CODE["0.2"].exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "mtl"], cwd=common.ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(CODE["0.2"], filter="data")


def python(version: str, *arguments: object, **pipes: object) -> subprocess.Popen:
    """Python looks for the package in its current folder first."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=CODE[version], text=True, **pipes)


def timed(version: str, *arguments: object, given: str = "") -> tuple[float, float]:
    """The seconds and peak MB of Python with these arguments."""
    job = python(version, "-c", LAUNCHER, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    printed, _ = job.communicate(given)
    if job.returncode:
        sys.exit(f"mtl {version} failed on {arguments}.")
    seconds, peak = map(float, printed.split())
    return seconds, peak


def in_process(answer: Callable[[list], object]) -> Timer:
    def timer(batches: list[list]) -> float:
        began = time.perf_counter()
        for batch in batches:
            answer(batch)
        return time.perf_counter() - began

    return timer


@contextlib.contextmanager
def piped(job: subprocess.Popen) -> Iterator[Timer]:
    """`job` behaves as TIMER does."""
    with job:

        def timer(batches: list[list]) -> float:
            print(json.dumps(batches), file=job.stdin, flush=True)
            return float(job.stdout.readline())

        yield timer


def loaded(version: str, *arguments: object) -> contextlib.AbstractContextManager[Timer]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return piped(python(version, "-c", TIMER, *arguments, **pipes))


@contextlib.contextmanager
def server(version: str, path: Path) -> Iterator[tuple[int, Timer]]:
    """The server's process id, and one client, whose own work is timed too."""
    with python(version, "-m", "mtl", "serve", path, "--port", 0, stderr=subprocess.PIPE) as job:
        name, port = re.search(r"Serving (\S+) .*:(\d+)/", job.stderr.readline()).groups()
        client = http.client.HTTPConnection("127.0.0.1", int(port))

        def answer(batch: list[str]) -> None:
            body = json.dumps({"instances": batch}).encode()
            client.request("POST", f"/v1/models/{name}:predict", body)
            assert len(json.load(client.getresponse())["predictions"]) == len(batch)

        def timer(batches: list[list[str]]) -> float:
            client.close()  # the server drops a connection that has been idle
            return in_process(answer)(batches)

        try:
            yield job.pid, timer
        finally:
            job.terminate()


def print_rates(
    title: str, timers: Mapping[str, Timer], rows: Iterator, counts: dict[int, int], rounds: int
) -> None:
    """The timers take turns. A round has `counts` batches of each size, all of new rows."""
    rates = {name: {size: [] for size in counts} for name in timers}
    for _ in range(rounds + 1):  # the first only warms up
        for size, count in counts.items():
            batches = [[next(rows) for _ in range(size)] for _ in range(count)]
            for name, timer in timers.items():
                rates[name][size].append(size * count / timer(batches))
    print(f"| {title} |", " | ".join(f"batch {size}" for size in counts), "|\n|---|---|---|")
    for name, by_size in rates.items():
        print(f"| {name} |", " | ".join(f"{median(r[1:]):,.0f}" for r in by_size.values()), "|")

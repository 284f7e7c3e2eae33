"""Calibration, int8, out-of-scope queries and serving, on default runs of reviews and intents."""

import asyncio
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np

import common
from mtl.core.metrics import calibration, threshold_for
from mtl.data.records.store import Records
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.workflows.export import export

CLIENTS, SECONDS = 16, 5


def run_of(suite: str) -> tuple[RunFolder, Records]:
    run = common.default_run(suite)
    return run, Records(run.records)


def judged(
    run: RunFolder, records: Records, task: str, split: str
) -> tuple[np.ndarray, np.ndarray]:
    prob = load(run.export(task)).predict_proba(records.texts(task, split))
    return prob.max(1), prob.argmax(1) == records.rows(task, split).labels


def confidence() -> None:
    for suite in ("reviews", "intents"):
        run, records = run_of(suite)
        together = zip(*(judged(run, records, task, "test") for task in records.tasks), strict=True)
        print(
            f"{suite}: expected calibration error "
            f"{calibration(*map(np.concatenate, together))['ece']:.4f}"
        )
    clinc = json.loads((common.ROOT / "corpora/clinc150/data_full.json").read_bytes())
    outside = (
        load(run.export("clinc150")).predict_proba([row[0] for row in clinc["oos_test"]]).max(1)
    )
    inside, right = judged(run, records, "clinc150", "test")
    dev_confidence, dev_right = judged(run, records, "clinc150", "dev")
    a_group_each = np.arange(len(dev_right))
    chosen = threshold_for(dev_confidence, dev_right, a_group_each, 0.98)["threshold"]
    for threshold in (0.5, chosen):
        answered = inside >= threshold
        print(
            f"threshold {threshold:.2f}: catches {(outside < threshold).sum()} of {len(outside)} "
            f"out of scope; answers {answered.mean():.1%} in scope, "
            f"{right[answered].mean():.1%} rightly"
        )


def int8() -> None:
    (run, records), path = run_of("reviews"), common.OUT / "int8.pb"
    costs = [export(run.path, task, path, int8=True, overwrite=True) for task in records.tasks]
    change = 100 * fmean(cost["int8"] - cost["float32"] for cost in costs)
    print(f"int8: {path.stat().st_size / 1e6:.1f} MB, {change:+.3f} points on dev")


async def client(
    port: int, first: int, requests: list[tuple[bytes, np.ndarray]], end: float
) -> np.ndarray:
    """Rows answered, replies other than 200, and wrong answers."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    counts, number = np.zeros(3, int), first
    while time.monotonic() < end:
        request, expected = requests[number % len(requests)]
        number += CLIENTS + 1
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
            counts[1] += 1
            continue
        found = np.array([row["prob"] for row in json.loads(body)["predictions"]])
        counts += len(found), 0, np.abs(found - expected).max() > 1e-5
    writer.close()
    return counts


def serving() -> None:
    run, records = run_of("reviews")
    path: Path = run.export("books")
    model, texts = load(path), [row[0] for row in records.texts("books", "test", 384)]
    expected = model.predict_proba(texts)

    def request(rows: list[str]) -> bytes:
        body = json.dumps({"instances": [{"text": text} for text in rows]}).encode()
        head = "POST /v1/models/books:predict HTTP/1.1\r\nHost: localhost\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

    async def load_test(port: int, size: int) -> np.ndarray:
        requests = [
            (request(texts[i : i + size]), expected[i : i + size])
            for i in range(0, len(texts), size)
        ]
        end = time.monotonic() + SECONDS
        return sum(await asyncio.gather(*(client(port, n, requests, end) for n in range(CLIENTS))))

    command = [sys.executable, "-m", "mtl", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            for size in (1, 8):
                began = time.monotonic()
                model.predict_proba(texts * 8)
                direct, began = 8 * len(texts) / (time.monotonic() - began), time.monotonic()
                rows, failed, wrong = asyncio.run(load_test(port, size))
                served = rows / (time.monotonic() - began)
                print(
                    f"{CLIENTS} clients, {size} texts a request: {served:.0f} texts/s, "
                    f"{served / direct:.0%} of "
                    f"the model's {direct:.0f}; {failed} failed, {wrong} wrong"
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    confidence()
    int8()
    serving()

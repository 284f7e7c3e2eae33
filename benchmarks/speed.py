"""Speed against peers, on real batches with equal shapes. Run nothing else meanwhile.

Each contender has a process of its own, for its peak memory. They take turns, round after round,
so that a slow spell of the machine falls on all. A round's figure is its mean time for a step.
"""

import argparse
import itertools
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

import common
import peers
from mtl.backend import tf
from mtl.config.schema import Text, Train
from mtl.data.records.batches import Batches
from mtl.data.records.store import Records
from mtl.runs.folder import RunFolder
from mtl.runtime.load import open_export
from mtl.text.graph import encode
from mtl.training import loop
from mtl.training.distributed.devices import find_devices

ROUNDS, SECONDS = 7, 0.6
WINDOW = Text().max_tokens  # mtl's network reads no more of a text, so neither do its peers
Report = Callable[..., None]  # called after each step


ENDLESS = ["train.max_epochs=1000", "train.eval_every=1000000"]


def run_mtl(
    report: Report, suite: str, batch: int, words: int | None = None, tasks: int | None = None
) -> None:
    """The real loop: schedule, input pipeline, adversary, statistics and logs."""
    devices, records = find_devices(Train()), common.records_of(suite)
    if tasks:
        # Those whose texts are nearest the mean length, so that a step has as many tokens.
        length = {task: records.rows(task, "train").lengths.mean() for task in records.tasks}
        mean = np.mean(list(length.values()))
        nearest = sorted(length, key=lambda task: abs(length[task] - mean))[:tasks]
        records.tasks = {task: records.tasks[task] for task in nearest}
    plan = common.plan_for(suite, records, *ENDLESS, f"train.batch_size={batch}")
    if words:
        # The same batches, with their words spread over a larger table.
        table, spread = records.vectors(), words // 50_000
        records.vectors = lambda: np.repeat(table, spread, 0)
        for name, task in records.tasks.items():
            for shard in itertools.chain(*task.shards.values()):
                ids = records.shard(name, shard).ids
                ids[:] = np.minimum(ids, len(table)) * spread
    with tempfile.TemporaryDirectory() as folder:
        loop.train(plan, records, RunFolder(Path(folder)), devices, on_step=lambda *_: report())


def run_peer(
    report: Report,
    suite: str,
    batch: int,
    name: str,
    options: Sequence[object] = (),
    buckets: bool = False,
) -> None:
    records = common.records_of(suite)
    phase = common.plan_for(suite, records, "model.pools=[]").phases[0]
    shapes = [network.shape for network in phase.networks.values()]
    shape = max(shapes, key=lambda each: each.outputs[0].heads.classes)
    words = len(records.vocabulary)
    step = (
        peers.products_step(shape)
        if name == "products"
        else getattr(peers, name)(shape, words, *options)
    )
    batches = []
    for task in records.tasks:
        whole = Batches(records, task, "train", batch * 8, 0)[0]
        pool = whole.windowed(WINDOW)
        pool.ids[pool.ids >= words] = 1
        order = np.argsort(pool.lengths.sum(1)) if buckets else np.arange(len(pool))
        batches += [pool[part] for part in order.reshape(8, -1)]
    for index in itertools.cycle(np.random.default_rng(0).permutation(len(batches))):
        step(batches[index])
        report()


def run_inference(report: Report, batch: int, keras: bool) -> None:
    records = common.records_of("reviews")
    texts = [row[0] for task in records.tasks for row in records.texts(task, "test", 64)]
    texts = np.random.default_rng(0).permutation(np.array(texts, object)).tolist()
    if keras:
        phase = common.plan_for("reviews", records, "model.pools=[]").phases[0]
        cnn = peers.keras_cnn(phase.networks["books"].shape, len(records.vocabulary))

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def graph(text: tf.Tensor) -> tf.Tensor:
            ids, lengths = encode(text, records.tokenizer, records.vocabulary)
            ids = tf.where(ids < len(records.vocabulary), ids, 1)
            return tf.nn.softmax(
                cnn(
                    tf.RaggedTensor.from_row_lengths(ids, lengths, validate=False).to_tensor(
                        shape=[None, WINDOW]
                    )
                )
            )

        def predict(rows: list[str]) -> np.ndarray:
            return graph(tf.constant(rows)).numpy()
    else:
        path = common.default_run("reviews").export("books")
        predict = open_export(path, on_tensorflow=True).predict_proba
    for start in itertools.cycle(range(0, len(texts), batch)):
        predict(texts[start : start + batch])
        report()


def run_fasttext(report: Report, suite: str, batch: int) -> None:
    """It has no batches, so a step is that many rows' share of a 25-epoch fit."""
    records = common.records_of(suite)
    steps = 25 * sum(task.rows("train") for task in records.tasks.values()) / batch
    tasks = list(records.tasks)
    while True:
        groups = [tasks] if suite == "reviews" else [[task] for task in tasks]
        report(
            sum(common.fit_fasttext(records, g, lr=0.5, epoch=25, thread=2)[1] for g in groups)
            / steps
        )


def contender(pipe: object, work: Callable[..., None], arguments: dict[str, object]) -> None:
    """Run `work`, pausing in its `report` at the end of each round."""
    warm_up, steps, began = 1 if work is run_fasttext else 40 if work is run_mtl else 3, 0, 0.0

    def report(seconds: float | None = None) -> None:
        nonlocal warm_up, steps, began
        steps, warm_up, elapsed = steps + 1, warm_up - 1, time.perf_counter() - began
        if warm_up == 0 or (warm_up < 0 and elapsed > SECONDS):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
                1 if sys.platform == "darwin" else 1024
            )
            pipe.send((seconds or elapsed / steps, peak))
            pipe.recv()
            steps, began = 0, time.perf_counter()

    work(report, **arguments)


def race(title: str, contenders: dict[str, tuple[Callable[..., None], dict[str, object]]]) -> None:
    context, pipes, jobs = multiprocessing.get_context("spawn"), {}, []
    for name, (work, arguments) in contenders.items():
        pipes[name], theirs = context.Pipe()
        jobs.append(context.Process(target=contender, args=(theirs, work, arguments), daemon=True))
        jobs[-1].start()
        theirs.close()
    found = {name: [] for name in pipes}
    try:
        for pipe in pipes.values():
            pipe.recv()
        for number, (name, pipe) in itertools.product(range(ROUNDS), pipes.items()):
            if name != "fastText" or number == 0:  # one fit is long enough
                pipe.send(None)
                found[name].append(pipe.recv())
    finally:
        for job in jobs:
            job.kill()
    print(f"\n| {title} | median ms | range | × the first | peak GB |\n|---|---|---|---|---|")
    first = median(seconds for seconds, _ in next(iter(found.values())))
    for name, rounds in found.items():
        ms = [1000 * seconds for seconds, _ in rounds]
        print(
            f"| {name} | {median(ms):.2f} | {min(ms):.2f} to {max(ms):.2f} | "
            f"{median(ms) / first / 1000:.2f} | {rounds[-1][1] / 1e9:.2f} |",
            flush=True,
        )


def longest(records: Records) -> int:
    """The most tokens that mtl's network reads of a training text."""
    most = max(int(records.rows(task, "train").lengths.max()) for task in records.tasks)
    return min(most, WINDOW)


def steps() -> None:
    for suite, batch in (("reviews", 32), ("intents", 256)):
        on = {"suite": suite, "batch": batch}
        records = common.records_of(suite)
        cap = longest(records)
        contenders = {
            "mtl": (run_mtl, on),
            f"Keras, padded to {cap}": (run_peer, on | {"name": "keras_step", "options": [cap]}),
            "Keras, length buckets": (
                run_peer,
                on | {"name": "keras_step", "options": [None], "buckets": True},
            ),
            "PyTorch, sparse, length buckets": (
                run_peer,
                on | {"name": "torch_step", "buckets": True},
            ),
            "fastText": (run_fasttext, on),
            "matrix products alone": (run_peer, on | {"name": "products"}),
        }
        race(f"a step on {suite}, batch {batch}", contenders)


def growth() -> None:
    on = {"suite": "reviews", "batch": 32}
    contenders = {
        "16 tasks, 50,000 words": (run_mtl, on),
        "2 tasks": (run_mtl, on | {"tasks": 2}),
        "500,000 words": (run_mtl, on | {"words": 500_000}),
    }
    race("mtl's step on reviews", contenders)


def pairs() -> None:
    on, records = {"suite": "sick", "batch": 32}, common.records_of("sick")
    cap = longest(records)
    padded = on | {"name": "keras_pair_step"}
    contenders = {
        "mtl": (run_mtl, on),
        f"Keras, padded to {cap}": (run_peer, padded | {"options": [cap]}),
        "Keras, padded to the batch's longest": (run_peer, padded | {"options": [None]}),
    }
    race("a step on aligned pairs (sick), batch 32", contenders)


def inference() -> None:
    """Both on TensorFlow. waiting.py has the compiled kernels."""
    common.default_run("reviews")
    for batch in (1, 64):
        contenders = {
            name: (run_inference, {"batch": batch, "keras": name != "the .pb"})
            for name in ("the .pb", f"Keras, padded to {WINDOW}")
        }
        race(f"raw reviews, batch {batch}", contenders)


def start_up() -> None:
    commands = {
        "import tensorflow": ["-c", "import tensorflow"],
        "mtl --help": ["-m", "mtl", "--help"],
        "mtl check": ["-m", "mtl", "check", common.ROOT / "data/products.csv"],
    }
    found = {name: [] for name in commands}
    for _, (name, arguments) in itertools.product(range(5), commands.items()):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        found[name].append(time.perf_counter() - began)
    print(
        "",
        *(f"{name}: {median(s):.2f} s ({min(s):.2f} to {max(s):.2f})" for name, s in found.items()),
        sep="\n",
    )


def main() -> None:
    parts = {f.__name__: f for f in (steps, growth, pairs, inference, start_up)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()

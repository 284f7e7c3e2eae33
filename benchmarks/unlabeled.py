"""A target without labels: what self-training, centring and the adversary add to the source.

    python benchmarks/unlabeled.py                       every suite, three seeds
    python benchmarks/unlabeled.py --suite german --adversary off --seeds 1

In a `-shifted` suite, the target's labels have shares of 65, 24 and 11% instead of equal ones.
Each result is stored under runs/benchmarks/unlabeled and not measured again.
"""

import argparse
import itertools
import shutil
from functools import partial

import numpy as np

import common
from accuracy import accuracy, decided, print_table, store
from get_corpora import write_csv
from mtl.config.load import load_config
from mtl.config.schema import Config, Train
from mtl.config.task import Task
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.planning.plan import make_plan
from mtl.runs.folder import RunFolder
from mtl.runs.state import Inheritance
from mtl.runtime.load import load
from mtl.selection.refit import refit_network
from mtl.selection.selector import Selector
from mtl.training import loop
from mtl.training.distributed.devices import find_devices
from mtl.workflows.prepare import prepare
from mtl.workflows.train import train

OUT = common.OUT / "unlabeled"
LANGUAGES, DOMAINS = ("german", "spanish"), ("books", "electronics", "music", "MR")
SUITES = (*LANGUAGES, *(f"{language}-shifted" for language in LANGUAGES), *DOMAINS)
SELF_TRAINING_ROUNDS = 3
KEPT_SHARES = np.array([1, 0.37, 0.17])  # of each label's rows, in a shifted suite


def shifted(language: str, split: str) -> str:
    """The commonest label is `neutral` in German, and `negative` in Spanish."""
    folder, path = (
        common.ROOT / "corpora/tweet_sentiment" / language,
        OUT / f"{language}-{split}.csv",
    )
    texts, labels = (
        (folder / f"{split}_{x}.txt").read_text("utf-8").split("\n") for x in ("text", "labels")
    )
    shares, random = (
        np.roll(KEPT_SHARES, 1 if language == "german" else 0),
        np.random.default_rng(0),
    )
    rows = [(x, y) for x, y in zip(texts, labels, strict=True) if random.random() < shares[int(y)]]
    columns = 2 if split == "test" else 1
    write_csv(path, [row[:columns] for row in [("text", "label"), *rows]])
    return str(path)


def config_for(suite: str, settings: list[str]) -> Config:
    name = suite.removesuffix("-shifted")
    config = load_config([common.config_of("reviews" if suite in DOMAINS else name)], settings)
    config.target, task = name, config.tasks[name]
    if suite in DOMAINS:
        config.tasks[name] = Task(unlabeled=[task.train, task.unlabeled], test=task.test)
    elif suite != name:
        config.tasks[name] = Task(unlabeled=shifted(name, "train"), test=shifted(name, "test"))
    return config


def centred(model: KeptModel, records: Records) -> np.ndarray:
    """To a linear head, moving the target's mean features to the source's shifts the logits."""
    feeder = model.feeder(stored=True)
    source, target, test = (
        model.logits(records.rows(model.task, split, 2_000, spelled=model.spelled), feeder)[0]
        for split in ("train", "unlabeled", "test")
    )
    return (test - target.mean(0) + source.mean(0)).argmax(1)


def measure(suite: str, adversary: str, seed: int, threads: int | None) -> dict[str, float]:
    settings = [f"seed={seed}", "train.keep_checkpoints=99"]
    if adversary == "off":
        settings.append("model.adversarial=0")
    config, run = config_for(suite, settings), RunFolder(OUT / suite / f"{adversary}-{seed}")
    config.train.threads = threads
    if not run.is_run():
        prepare(config, OUT / suite / "data")
        common.share_records(OUT / suite / "data/records", run)
    train(config, run.path)
    records, target = Records(run.records), config.target
    found = {"without": accuracy(records, {target: decided(load(run.export(target)), records)})}
    # The same network, kept again with self-training.
    other = load_config([run.config], [f"train.self_training={SELF_TRAINING_ROUNDS}"])
    plan = make_plan(other, records, Inheritance())
    ended = loop.train(plan, records, run, devices := find_devices(config.train))
    refit = partial(refit_network, plan, records, devices, ended)
    selector = Selector(plan, records, run.checkpoints, refit)
    (kept,) = selector.select(ended.evaluations, plan.config.train.metric, [target])
    found["with self-training"] = accuracy(records, {target: decided(kept.model, records)})
    plain = KeptModel.load(run.kept(target))
    found["without, centred"] = accuracy(records, {target: centred(plain, records)})
    shutil.rmtree(run.path)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suite", nargs="*", choices=SUITES, default=SUITES)
    parser.add_argument("--adversary", nargs="*", choices=["on", "off"], default=["on", "off"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    find_devices(Train(threads=given.threads))
    for adversary, seed, suite in itertools.product(
        given.adversary, range(given.seeds), given.suite
    ):
        path = OUT / suite / f"adversary {adversary}-{seed}.json"
        store(path, measure, suite, adversary, seed, given.threads)
    print_table(OUT, SUITES)


if __name__ == "__main__":
    main()

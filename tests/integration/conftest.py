import os
import shutil

import pytest
from filelock import FileLock

from backbones import write_model
from mtl.config.schema import Train
from mtl.training.distributed.devices import find_devices
from support import (
    TABLE,
    config_for,
    mtl,
    table_rows,
    two_tasks,
    write_csv,
    write_pairs,
    write_texts,
)

# TensorFlow listens only before its first op. One thread, since tests run side by side.
find_devices(Train(device="cpu", threads=1, replicas=2))


@pytest.fixture(scope="session")
def mixed_run(tmp_path_factory):
    """A finished run of two text tasks and a pair task, without a target. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "mixed"
    folder.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # the first worker trains it for all
        if not (folder / "run").exists():
            train_mixed(folder)
    return folder / "run"


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """A finished run of the task `tickets`, which is support.TABLE. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "table"
    folder.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "run").exists():
            files = {
                "train": write_csv(folder / "train.csv", table_rows(300)),
                "test": write_csv(folder / "test.csv", table_rows(400, seed=1)),
            }
            config = config_for(folder, {"tickets": TABLE | files}, train={"max_steps": 120})
            mtl("train", config, "--out", folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def backbone_runs(tmp_path_factory):
    """By tokenizer, two finished runs whose backbone's folder and store are gone.

    One is frozen, with the target `a` beside `b`. The other fine-tunes a layer, on `a` and `match`.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "backbones"
    runs = {kind: folder / kind / "run" for kind in ("wordpiece", "unigram")}
    with FileLock(folder.with_suffix(".lock")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTL_CACHE", str(folder / "cache"))
        for kind, run in runs.items():
            if not run.exists():
                run.parent.mkdir(parents=True)
                train_on_backbone(run.parent, kind)
        shutil.rmtree(folder / "cache", ignore_errors=True)
    return runs


def train_on_backbone(folder, kind):
    tasks, settings = two_tasks(folder, 200), {"target": "a", "train": {"max_steps": 200}}
    tasks["a"]["test"] = 50
    if kind == "unigram":
        tasks = {"a": tasks["a"], "match": {"train": write_pairs(folder / "match.tsv", 200)}}
        settings = {"train": {"max_steps": 160, "backbone_layers": 1}}
    config = config_for(folder, tasks, backbone=write_model(folder / "model", kind), **settings)
    mtl("train", config, "--out", folder / "run")
    shutil.rmtree(folder / "model")


def train_mixed(folder):
    tasks = {
        "films": {"train": write_texts(folder / "films.tsv", 300, "film"), "test": 60},
        "hotels": {"train": write_texts(folder / "hotels.tsv", 200, "hotel", labels=("差", "好"))},
        "match": {"train": write_pairs(folder / "match.tsv", 300), "symmetric": True},
    }
    train = {"max_steps": 150, "eval_every": 50, "log_every": 20, "also_keep": ["loss"]}
    config = config_for(folder, tasks, train=train, model={"l2": 1e-5})
    mtl("train", config, "--out", folder / "run")

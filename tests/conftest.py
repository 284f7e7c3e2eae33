import os

import pytest

from mtl.config.schema import Train
from mtl.training.distributed.devices import form_team
from support import config_for, mtl, write_pairs, write_texts

# TensorFlow listens only before its first op. One thread, since tests run side by side.
form_team(Train(device="cpu", threads=1, replicas=2))
ALL_TESTS = bool(os.environ.get("MTL_ALL_TESTS"))


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy(reason): runs only with MTL_ALL_TESTS=1, as in CI")


def pytest_make_parametrize_id(val, argname):
    # Gzip files and workbooks hold the time, and parallel workers must agree on each test's name.
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if (heavy := item.get_closest_marker("heavy")) and not ALL_TESTS:
        pytest.skip(f"{heavy.args[0]}; set MTL_ALL_TESTS=1 to run it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and ALL_TESTS:
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def mixed_run(tmp_path_factory):
    """A finished run of two text tasks and a pair task, without a target. Do not change it."""
    folder = tmp_path_factory.mktemp("mixed")
    tasks = {
        "films": {"train": write_texts(folder / "films.tsv", 300, "film"), "test": 60},
        "hotels": {"train": write_texts(folder / "hotels.tsv", 200, "hotel", labels=("差", "好"))},
        "match": {"train": write_pairs(folder / "match.tsv", 300), "symmetric": True},
    }
    train = {"max_steps": 150, "eval_every": 50, "log_every": 20, "also_keep": ["loss"]}
    mtl(
        "train", config_for(folder, tasks, train=train, model={"l2": 1e-5}), "--out", folder / "run"
    )
    return folder / "run"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MTL_CACHE", str(tmp_path / "cache"))

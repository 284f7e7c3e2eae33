import os

import pytest

ALL_TESTS = bool(os.environ.get("MTL_ALL_TESTS"))


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy(reason): runs only with MTL_ALL_TESTS=1, as in CI")


def pytest_make_parametrize_id(val, argname):
    # Parallel workers must agree on each test's name, so no file's content goes into it: gzip files
    # and workbooks hold the time, and a printed set's order differs between processes.
    is_file = isinstance(val, bytes) or (isinstance(val, str) and "\n" in val)
    return argname if is_file else None


def pytest_runtest_setup(item):
    if (heavy := item.get_closest_marker("heavy")) and not ALL_TESTS:
        pytest.skip(f"{heavy.args[0]}; set MTL_ALL_TESTS=1 to run it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and ALL_TESTS:
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MTL_CACHE", str(tmp_path / "cache"))

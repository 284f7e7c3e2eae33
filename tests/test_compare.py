import json
import signal

import numpy as np
import pytest

from mtl.experiments.significance import paired_interval, verdict
from support import at_step, config_for, contents, mtl, refusal, write_pairs, write_texts

TRUTH = np.zeros(1000, int)


def wrong(*counts):
    """For each seed, predictions whose first rows are wrong."""
    return np.array([np.arange(1000) < count for count in counts], int)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param(wrong(100, 102, 98), wrong(150, 151, 149), "helped", id="a steady gain"),
        pytest.param(wrong(150, 151, 149), wrong(100, 102, 98), "hurt", id="a steady loss"),
        pytest.param(wrong(100, 100, 100), wrong(102, 102, 102), "no difference", id="two rows"),
        pytest.param(wrong(20, 160, 120), wrong(150, 150, 150), "no difference", id="a lucky seed"),
        pytest.param(wrong(100), wrong(100), "no difference", id="equal"),
    ],
)
def test_verdicts(first, second, expected):
    assert verdict(*paired_interval([(TRUTH, first, second)], "accuracy")[1:]) == expected


def test_the_interval_is_the_paired_one():
    # 50 of 1,000 rows differ: 1.96 × √(0.05 × 0.95 / 1000) = 0.0135.
    found = paired_interval([(TRUTH, wrong(100), wrong(150))], "accuracy")
    assert found == pytest.approx((0.05, 0.0365, 0.0635), abs=0.0015)


def test_compare_finds_that_sharing_helped_and_goes_on_after_a_stop(tmp_path, monkeypatch):
    cues = [[f"{kind}{n}" for n in range(20)] for kind in ("bad", "good")]
    tasks = {
        "big": {"train": write_texts(tmp_path / "big.tsv", 600, cues=cues)},
        "small": {
            "train": write_texts(tmp_path / "small.tsv", 60, cues=[c[:3] for c in cues], seed=1),
            "dev": write_texts(tmp_path / "dev.tsv", 60, cues=cues, seed=2),
            "test": write_texts(tmp_path / "test.tsv", 200, cues=cues, seed=3),
        },
    }
    config = config_for(tmp_path, tasks, target="small", train={"max_epochs": 1})
    command = ["compare", config, "--out", tmp_path / "out", "--seeds", 2]
    at_step(monkeypatch, 100, lambda _: signal.raise_signal(signal.SIGINT))
    mtl(*command, status=1)
    before = contents(tmp_path / "out/results")
    result = mtl(*command, "--json")
    assert "Resuming" in result.stderr
    assert "Read " not in result.stderr
    assert contents(tmp_path / "out/results").items() > before.items()

    report = json.loads(result.stdout)["tasks"]["small"]
    variants = report["variants"]
    assert (report["verdict"], report["split"]) == ("helped", "test")
    assert list(variants) == [
        "majority",
        "tfidf",
        "alone",
        "shared",
        "shared_private",
        "adversarial",
        "orthogonality",
        "defaults",
    ]
    assert variants["majority"]["mean"] == 0.5
    assert (
        variants["alone"]["mean"]
        < 0.8
        < min(variants[name]["mean"] for name in ("tfidf", "defaults"))
    )
    assert len(variants["defaults"]["scores"]) == 2
    assert variants["defaults"]["export_bytes"] > variants["alone"]["export_bytes"]
    assert mtl(*command).stdout.splitlines()[-1].startswith("small: sharing helped (+")
    assert "model.filters" in refusal(*command, "--set", "model.filters=3")


def test_a_verdict_on_dev_is_marked_optimistic(tmp_path):
    config = config_for(
        tmp_path, {"p": {"train": write_pairs(tmp_path / "p.tsv", 80)}}, train={"max_steps": 3}
    )
    printed = mtl("compare", config, "--out", tmp_path / "out", "--seeds", 1).stdout
    assert "on dev (optimistic)" in printed
    assert "p: sharing made no measurable difference" in printed

import json
import random
import signal
import string

from stepping import at_step
from support import config_for, contents, mtl, refusal, write_pairs, write_texts


def test_compare_finds_that_sharing_helped_and_goes_on_after_a_stop(tmp_path, monkeypatch):
    # Random words, so that a cue's spelling does not give away its label.
    chance = random.Random(0)
    cues = [["".join(chance.sample(string.ascii_lowercase, 4)) for _ in range(20)] for _ in "ab"]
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
        "ten_lines",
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

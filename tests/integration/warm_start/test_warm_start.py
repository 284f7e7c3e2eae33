import json
import shutil

import numpy as np
import pytest

import mtl as package
from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.parts.network import NetworkPart
from mtl.planning.plan import make_plan
from mtl.runs.state import Inheritance
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.settings import with_warm_start
from mtl.warm_start.weights import WarmStart
from support import (
    CUES,
    as_json,
    config_for,
    contents,
    mtl,
    refusal,
    two_tasks,
    write_pairs,
    write_texts,
)

FROZEN = ["--set", "train.freeze_shared=true", "--set", "train.max_steps=40"]


def kept(run, task):
    return KeptModel.load(run / f"kept/{task}.accuracy.npz")


def network_weights(run, task):
    model = kept(run, task)
    return {**model.cnns.weights, **model.output.part(NetworkPart).weights}


def texts_of(run, task, *splits):
    return {row for split in splits for row in Records(run / "records").texts(task, split)}


def test_rows_are_matched_by_word_and_by_label(tmp_path, mixed_run):
    cues = [("soso",), *CUES]
    grown = write_texts(tmp_path / "f.tsv", 90, "movie", labels=("meh", "neg", "pos"), cues=cues)
    tasks = {"films": {"train": grown, "labels": ["pos", "meh", "neg"]}}
    config = config_for(tmp_path, tasks, start_from=str(mixed_run), train={"max_steps": 3})
    said = mtl("train", config, "--out", tmp_path / "run").stderr
    assert "the shared encoder; the private encoder of films; the head of films." in said
    assert "New: the vectors of 31 words; the labels 'meh' of films." in said

    records, before = Records(tmp_path / "run/records"), kept(mixed_run, "films")
    old_id, new_id = (v.encode(["lovely"]) for v in (before.vocabulary, records.vocabulary))
    assert np.array_equal(records.vectors()[new_id], before.encoder.weights["embedding"][old_id])
    config = with_warm_start(load_config([config]), tmp_path / "run")
    plan = make_plan(config, records, Inheritance())
    start = WarmStart(EarlierRun(str(mixed_run)), plan, records).weights(plan.phases[0])
    network, start = plan.phases[0].networks["films"], start | {"embedding": None}
    earlier = network_weights(mixed_run, "films")
    assert np.array_equal(network.trunk(start).cnns.weights["shared/taps"], earlier["shared/taps"])
    # The pool's head has been added to the shared features' rows; these are the private ones.
    kernel = network.head_weights(start, 0)["head/out/kernel"]
    assert np.array_equal(kernel[24:, [2, 0]], earlier["head/out/kernel"][24:])
    assert np.isfinite(kernel).all()


def test_a_run_that_starts_from_another_begins_where_that_ended(tmp_path, mixed_run):
    still = ["train.max_steps=1", "train.learning_rate=1e-9", "train.embedding_rate=1e-9"]
    config = [mixed_run / "config.yaml", "--from", mixed_run, "--out", tmp_path / "run"]
    mtl("train", *config, *(f"--set={x}" for x in still))
    base = json.loads((tmp_path / "run/run.json").read_text())["start"]
    assert base["new"] == []
    for task in ("films", "hotels", "match"):
        before, after = network_weights(mixed_run, task), network_weights(tmp_path / "run", task)
        for name in (n for n in before if n.startswith(("private/", "head/"))):
            assert after[name] == pytest.approx(before[name], abs=1e-6)
        assert texts_of(tmp_path / "run", task, "dev") == texts_of(mixed_run, task, "dev")


def test_no_row_that_any_ancestor_trained_on_is_held_out(tmp_path):
    trained, tuned, start = set(), set(), []
    for number, (rows, seed) in enumerate([(100, 0), (200, 1), (300, 2)]):
        run, data = tmp_path / f"run{number}", tmp_path / f"a{number}.tsv"
        write_texts(data, rows)
        if number == 1:  # half of the first rows are away for one generation
            lines = data.read_text().splitlines()
            data.write_text("\n".join(lines[:1] + lines[51:]))
        tasks = {"a": {"train": str(data), "test": 30}}
        config = config_for(tmp_path, tasks, split_seed=seed, train={"max_steps": 2})
        mtl("train", config, "--out", run, *start)
        assert len(texts_of(run, "a", "test")) == 30
        assert not trained & texts_of(run, "a", "dev", "test")
        assert not tuned & texts_of(run, "a", "test")
        trained |= texts_of(run, "a", "train")
        tuned |= texts_of(run, "a", "dev")
        start = ["--from", run]

    again = ["prepare", config, "--out", tmp_path / "next", "--set", f"start_from={run}"]
    said = mtl(*again, "--set", f"tasks.a.test={tmp_path / 'a0.tsv'}").stderr
    assert "They are left out" in said
    assert not trained & texts_of(tmp_path / "next", "a", "test")
    assert "test rows could be split off" in mtl(*again, "--set", "tasks.a.test=100").stderr


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    """Two generations of added tasks, without the earlier corpora, shards or checkpoints."""
    folder = tmp_path_factory.mktemp("added")
    config = config_for(folder, two_tasks(folder, 200), train={"max_steps": 150})
    mtl("train", config, "--out", folder / "old")
    for path in [
        *folder.glob("*.tsv"),
        *folder.glob("old/*/*.tfrecord"),
        *folder.glob("old/ch*/*"),
    ]:
        path.unlink()
    before = contents(folder / "old")
    # Labels of another spelling and order, and only half of the cues.
    cues = [words[:2] for words in CUES]
    new = write_texts(folder / "c.tsv", 80, "c", labels=("z", "y"), cues=cues)
    mtl("train", new, "--from", folder / "old", "--out", folder / "new", *FROZEN)
    pairs = write_pairs(folder / "p.tsv", 60)
    mtl("train", pairs, "--from", folder / "new", "--out", folder / "newer", *FROZEN)
    assert contents(folder / "old") == before
    return folder


@pytest.mark.parametrize(("run", "task"), [("new", "c"), ("newer", "p")])
def test_adding_a_task_changes_neither_the_old_ones_nor_the_shared_encoder(added, run, task):
    assert contents(added / "old/export").items() <= contents(added / run / "export").items()
    old, new = as_json("evaluate", added / "old"), as_json("evaluate", added / run)
    assert new["tasks"]["a"] == old["tasks"]["a"]
    shared = kept(added / run, task).cnns.weights["shared/taps"]
    assert np.array_equal(shared, kept(added / "old", "a").cnns.weights["shared/taps"])


def test_an_added_task_knows_what_only_the_old_corpora_showed(added):
    rows = ["c1 poor c2", "c1 dull c2", "c1 fine c2", "c1 lovely c2"]
    assert package.load(added / "newer/export/c.pb").predict(rows) == ["z", "z", "y", "y"]
    assert "the earlier run's n-grams" in (added / "new/train.log").read_text()


def test_an_added_tasks_mix_starts_from_the_earlier_ones(added, tmp_path):
    unfitted = "--set", "model.calibrate=false"
    mtl("train", added / "c.tsv", "--from", added / "old", "--out", tmp_path, *FROZEN, *unfitted)
    earlier = [kept(added / "old", task).output.shares for task in "ab"]
    mean = {part: np.mean([shares[part] for shares in earlier]) for part in earlier[0]}
    assert kept(tmp_path, "c").output.shares == pytest.approx(mean)
    log = (tmp_path / "train.log").read_text()
    assert f"the earlier run's n-grams {mean['ngrams'] * 2 / 3:.2f}" in log


def test_a_carried_task_can_be_exported_and_scored_on_new_data(added, tmp_path):
    mtl("export", added / "newer", "--task", "a", "--int8", "--out", tmp_path / "a.pb")
    data = write_texts(tmp_path / "a.tsv", 40, "a", seed=9)
    scores = as_json("evaluate", added / "newer", "--task", "a", "--data", data)
    assert scores["tasks"]["a"]["data"]["accuracy"] == 1
    assert "without their rows" in refusal("evaluate", added / "newer", "--precision", "0.9")


def test_the_old_config_with_one_more_task_adds_it_in_place(added, tmp_path):
    run = shutil.copytree(added / "old", tmp_path / "run")
    more = ["--set", f"tasks.c.train={added / 'c.tsv'}", "--from", run, "--overwrite"]
    said = mtl("train", run / "config.yaml", "--out", run, *more, *FROZEN).stderr
    assert "Not reading 'a', 'b'" in said
    assert contents(added / "old/export").items() < contents(run / "export").items()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("start_from=null", "needs a run to add to"),
        ("start_from=.", "is not a run folder"),
        ("model.filters=9", "Leave model.filters out"),
        ("vectors.dim=8", "Leave vectors.dim out"),
        ("model.sharing=none", "needs a shared encoder"),
        ("tasks={a: {train: c.tsv}}", "already has 'a'"),
        ("tasks={A: {train: c.tsv}}", "already has the task 'A'"),
    ],
)
def test_what_cannot_be_added_is_refused(added, monkeypatch, setting, expected):
    monkeypatch.chdir(added)
    start = ["--set", "start_from=old", *FROZEN, "--set", setting]
    assert expected in refusal("train", "c.tsv", "--out", "refused", *start)


def test_an_earlier_encoders_vectors_go_on_learning_slowly(mixed_run, tmp_path):
    earlier = shutil.copytree(mixed_run, tmp_path / "run0")
    state = json.loads((earlier / "run.json").read_text("utf-8"))
    state["pinned"]["vectors"]["source"] = "hf:a/b"
    (earlier / "run.json").write_text(json.dumps(state))
    data = write_texts(tmp_path / "new.tsv", 60)
    for generation in (1, 2):
        run, start = tmp_path / f"run{generation}", tmp_path / f"run{generation - 1}"
        write_texts(tmp_path / "new.tsv", 60, seed=generation)
        mtl("train", data, "--from", start, "--out", run, "--set", "train.max_steps=1")
        assert load_config([run / "config.yaml"]).train.embedding_rate == 0.01


def test_freezing_holds_the_shared_alignment_too(mixed_run, tmp_path):
    data = write_pairs(tmp_path / "p.tsv", 60, seed=4)
    mtl("train", data, "--from", mixed_run, "--out", tmp_path / "run", *FROZEN)
    before, after = network_weights(mixed_run, "match"), network_weights(tmp_path / "run", "p")
    for name in ("shared/alignment_taps", "shared/token/kernel"):
        np.testing.assert_allclose(after[name], before[name], atol=0.02)
    first, last = (np.load(p) for p in sorted(tmp_path.glob("run/checkpoints/step-*"))[-2:])
    assert np.array_equal(first["shared_alignment"], last["shared_alignment"])


def test_a_run_from_windows_keeps_its_words(mixed_run, tmp_path):
    earlier = shutil.copytree(mixed_run, tmp_path / "earlier")
    words = earlier / "records/vocabulary.txt"
    words.write_bytes(words.read_bytes().replace(b"\n", b"\r\n"))
    data = write_texts(tmp_path / "new.tsv", 60, "film", seed=4)
    mtl("prepare", data, "--out", tmp_path / "run", "--set", f"start_from={earlier}")
    found = (tmp_path / "run/records/vocabulary.txt").read_bytes()
    assert found == (mixed_run / "records/vocabulary.txt").read_bytes()

"""Scores on a file: rows that the run has seen, and how far a threshold can be trusted."""

import json
import shutil

import numpy as np
import pytest

from mtl.files import read_arrays, write_arrays
from support import as_json, config_for, mtl, write_texts


@pytest.mark.parametrize("source", [".", "export/films.pb"])
def test_training_rows_are_counted_and_the_others_scored_apart(mixed_run, source):
    command = ["evaluate", mixed_run / source, "--task", "films"]
    command += ["--data", mixed_run.parent / "films.tsv"]
    result = mtl(*command, "--json")
    found = json.loads(result.stdout)
    splits = found["tasks"]["films"]
    assert (splits["data"]["examples"], splits["data"]["trained_on"]) == (300, 180)
    assert (splits["unseen"]["examples"], found["optimistic"]) == (
        120,
        ["data", "unseen"],
    )  # dev rows
    assert "was trained on 180 of these 300 rows" in result.stderr
    printed = mtl(*command, "--precision", 0.9).stdout
    assert "films, unseen: for a precision" in printed
    assert "films, data: for a precision" not in printed


def test_new_rows_get_one_score_and_no_warning(mixed_run, tmp_path):
    data = write_texts(tmp_path / "new.tsv", 20, "new")
    result = mtl("evaluate", mixed_run, "--task", "films", "--data", data, "--json")
    assert (list(json.loads(result.stdout)["tasks"]["films"]), result.stderr) == (["data"], "")


def test_the_hashes_of_unnormalised_texts_that_a_run_has_stored_still_count(mixed_run, tmp_path):
    run = shutil.copytree(mixed_run, tmp_path / "run")
    arrays, header = read_arrays(run / "records/seen.npz")
    stored = np.array([520847822239537034])  # of "good cafe\u0301", as it is written
    write_arrays(run / "records/seen.npz", arrays | {"trained": stored}, header)
    (tmp_path / "a.csv").write_text("text,label\ngood caf\u00e9,pos\nbad tea,neg\n", "utf-8")
    found = as_json("evaluate", run, "--task", "films", "--data", tmp_path / "a.csv")
    assert found["tasks"]["films"]["data"]["trained_on"] == 1


def test_a_threshold_from_few_rows_is_called_so(mixed_run, tmp_path):
    data = write_texts(tmp_path / "new.tsv", 15, "film", seed=8)
    model = mixed_run / "export/films.pb"
    printed = mtl("evaluate", model, "--data", data, "--precision", 0.9).stdout
    assert "Of those 15, 100.0% are right (95% interval 79.6% to 100.0%)" in printed
    assert "too few rows" in printed


def test_a_run_without_its_records_does_not_claim_that_the_rows_are_new(mixed_run, tmp_path):
    run = shutil.copytree(mixed_run, tmp_path / "run", ignore=shutil.ignore_patterns("records"))
    data = mixed_run.parent / "films.tsv"
    result = mtl("evaluate", run, "--task", "films", "--data", data, "--json")
    assert "has lost its records" in result.stderr
    assert "trained_on" not in result.stdout


def test_a_file_is_scored_through_the_tasks_label_map(tmp_path):
    task = {"train": write_texts(tmp_path / "a.tsv", 60, labels="01"), "label_map": {0: "neg"}}
    mtl("train", config_for(tmp_path, {"a": task}), "--out", tmp_path / "run")
    data = write_texts(tmp_path / "new.tsv", 20, labels="01", seed=3)
    found = as_json("evaluate", tmp_path / "run/export/a.pb", "--data", data)["tasks"]["a"]["data"]
    assert found["confusion"] == {"1": {"1": 10}, "neg": {"neg": 10}}

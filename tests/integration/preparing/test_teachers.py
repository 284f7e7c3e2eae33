import csv
import shutil

import numpy as np
import pytest

import mtl as package
from backbones import write_model
from mtl.backend import tf
from mtl.core.objectives.one_label import OneLabel
from mtl.data.records.store import Records
from mtl.model.kept import KeptModel
from mtl.preparing.teachers.encoder import EncoderTeacher
from stepping import at_step, records_for, step_once, stepper_for
from support import (
    as_json,
    config_for,
    history,
    mtl,
    outcome,
    refusal,
    two_tasks,
    write_pairs,
    write_texts,
)

# The labelled rows show one cue for each label. Only a teacher can bring the others.
FEW_CUES = (("bad",), ("good",))
PROBES = ["film1 awful", "film1 dull", "film1 lovely", "film1 great"]


def student(folder, teacher, name="films", **settings):
    task = {
        "train": write_texts(folder / "few.tsv", 60, "film", cues=FEW_CUES, seed=5),
        "unlabeled": write_texts(folder / "inbox.tsv", 400, "film", seed=6),
        "test": write_texts(folder / "held.tsv", 200, "film", seed=7),
    }
    settings["train"] = {"max_steps": 120} | settings.get("train", {})
    return config_for(folder, {name: task}, teacher=str(teacher), **settings)


def write_answers(path, rows, header=("text", "prob_pos", "prob_neg")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def oracle(folder):
    lines = (folder / "inbox.tsv").read_text().splitlines()[1:]
    lines += (folder / "few.tsv").read_text().splitlines()[1:]
    return [(x[:-4], *((0.9, 0.1) if x.endswith("pos") else (0.1, 0.9))) for x in lines]


def test_the_network_and_the_ngram_path_both_learn_from_a_run(tmp_path, mixed_run):
    teacher = shutil.copytree(mixed_run, tmp_path / "teacher")
    config = student(tmp_path, teacher)
    assert "teacher's accuracy" in mtl("train", config, "--out", tmp_path / "run").stdout
    mtl("train", config, "--out", tmp_path / "plain", "--set", "distill.weight=0")
    shutil.rmtree(teacher)

    def accuracies(run):
        kept = KeptModel.load(run / "kept/films.accuracy.npz")
        records = Records(run / "records")
        alone = (kept.with_outputs(kept.output.remixed({x: 1})) for x in ("network", "ngrams"))
        found = (model.predict_splits(records, ["test"])["test"][0].prob for model in alone)
        return [np.mean(prob.argmax(1) == records.rows("films", "test").labels) for prob in found]

    assert min(accuracies(tmp_path / "run")) > 0.9
    assert max(accuracies(tmp_path / "plain")) < 0.75
    assert as_json("evaluate", tmp_path / "run")["teacher"]["films"]["test"]["accuracy"] > 0.95
    assert history(tmp_path / "run", "train")[0]["tasks"]["films"]["distillation"] > 0
    assert "distillation" not in history(tmp_path / "plain", "train")[0]["tasks"]["films"]
    stored = [set(np.load(max(tmp_path.glob(f"{r}/checkpoints/step-*")))) for r in ("run", "plain")]
    assert stored[0] == stored[1]


def test_an_export_teaches_another_name_and_label_order_but_never_dev_or_test(tmp_path, mixed_run):
    config = student(tmp_path, mixed_run / "export/films.pb", "mine")
    with (tmp_path / "inbox.tsv").open("a") as inbox:
        inbox.write((tmp_path / "held.tsv").read_text().splitlines()[1].upper() + "\n")
    mtl("prepare", config, "--out", tmp_path / "run", "--set", "tasks.mine.labels=[pos, neg]")
    records = Records(tmp_path / "run/records")
    assert records.tasks["mine"].taught == {"train": 48, "unlabeled": 400}
    assert records.tasks["mine"].rows("unlabeled") == 401
    assert not any(records.rows("mine", split).teacher.any() for split in ("dev", "test"))
    expected = package.load(mixed_run / "export/films.pb").predict_proba(
        records.texts("mine", "train")
    )
    assert records.rows("mine", "train").teacher == pytest.approx(expected[:, ::-1], abs=1e-6)


@pytest.mark.parametrize("name", ["answers.csv", "answers.jsonl", "answers.xlsx"])
def test_what_predict_writes_is_a_teacher(tmp_path, mixed_run, name):
    config = student(tmp_path, tmp_path / name)
    mtl("predict", mixed_run / "export/films.pb", tmp_path / "inbox.tsv", "--out", tmp_path / name)
    result = mtl("prepare", config, "--out", tmp_path / "run")
    assert "has no row for 48 of the 448" in result.stderr
    assert Records(tmp_path / "run/records").tasks["films"].taught == {"train": 0, "unlabeled": 400}


def test_a_taught_run_resumes_exactly_and_refuses_other_answers(tmp_path, monkeypatch):
    config = student(tmp_path, tmp_path / "answers.csv", train={"eval_every": 40})
    write_answers(tmp_path / "answers.csv", oracle(tmp_path), ("text", "pos", "neg"))
    mtl("train", config, "--out", tmp_path / "whole")
    assert package.load(tmp_path / "whole/export/films.pb").predict(PROBES) == [
        *("neg", "neg", "pos", "pos")
    ]

    def stop(_):
        raise KeyboardInterrupt

    at_step(monkeypatch, 60, stop)
    mtl("train", config, "--out", tmp_path / "run", status=1)
    mtl("train", config, "--out", tmp_path / "run")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")
    write_answers(tmp_path / "answers.csv", oracle(tmp_path)[1:])
    assert "teacher (other content)" in refusal("train", config, "--out", tmp_path / "run")


def test_weight_and_temperature_change_the_step_and_replicas_do_not(tmp_path):
    def change(**settings):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        task = {"train": write_texts(folder / "few.tsv", 40), "unlabeled": "inbox.tsv"}
        write_texts(folder / "inbox.tsv", 30, seed=1)
        write_answers(folder / "answers.csv", oracle(folder)[10:])
        settings["train"] = {"optimizer": "sgd"} | settings.get("train", {})
        quiet = {"dropout": 0, "word_dropout": 0}
        stepper = stepper_for(folder, {"a": task}, teacher="answers.csv", model=quiet, **settings)
        return step_once(stepper)[0]["task/a"]

    usual = change()
    assert change(train={"replicas": 2}) == pytest.approx(usual, abs=1e-7)
    for distill in ({"weight": 0.2}, {"temperature": 5.0}):
        assert np.abs(change(distill=distill) - usual).max() > 1e-5


def test_the_distillation_loss_is_the_scaled_divergence():
    distillation = OneLabel().graph_distillation
    answers = OneLabel().softened(np.float32([[0.9, 0.1], [0, 0]]), 2)
    assert answers == pytest.approx(np.array([[0.75, 0.25], [0, 0]]))
    agreeing = tf.math.log([[0.9, 0.1], [0.5, 0.5]])
    assert float(distillation(agreeing, tf.constant(answers), 2)) == pytest.approx(0, abs=1e-6)
    assert float(distillation(tf.zeros([2, 2]), tf.constant(answers), 2)) == pytest.approx(
        0.52325, 1e-4
    )


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            ("text", "prob_yes", "prob_no"),
            ("film1", 1, 0),
            "the teacher has the labels 'yes', 'no'",
        ),
        (("text", "label"), ("film1", "pos"), "answers.csv:1: found no probabilities"),
        (("text", "pos", "neg"), ("film1", 2.5, -1.5), "answers.csv:2: '2.5', '-1.5' are no prob"),
        (("TEXT", "PROB_POS", "Prob Neg"), ("film1", "", 1), "answers.csv:2: '', '1' are no prob"),
        (("text", "pos", "neg"), ("other words", 1, 0), "none of its texts"),
    ],
)
def test_a_bad_file_of_probabilities_is_refused(tmp_path, header, row, expected):
    config = student(tmp_path, write_answers(tmp_path / "answers.csv", [row], header))
    assert expected in refusal("train", config, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("teacher", "expected"),
    [
        ("export/hotels.pb", "the teacher has the labels '好', '差'"),
        ("export/match.pb", "has single texts, and the teacher takes pairs"),
        (".", "Give one of its exports"),
        ("nothing", "no such file"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused_before_the_long_work(
    tmp_path, mixed_run, teacher, expected
):
    config = student(tmp_path, mixed_run / teacher, "mine", vectors={"source": "corpus"})
    result = mtl("train", config, "--out", tmp_path / "run", status=2)
    assert expected in result.stderr
    assert "word vectors" not in result.stderr


def test_a_teacher_that_was_trained_on_the_test_rows_is_pointed_out(tmp_path, mixed_run):
    tasks = {"match": {"train": write_pairs(tmp_path / "m.tsv", 300), "test": 100}}
    config = config_for(tmp_path, tasks, teacher=str(mixed_run))
    assert "scores will be too high" in mtl("prepare", config, "--out", tmp_path / "run").stderr


@pytest.mark.parametrize(("pools", "fitted"), [("auto", [["a", "b"]]), ([], [["a"], ["b"]])])
def test_an_encoder_teaches_by_the_configs_pools(tmp_path, monkeypatch, pools, fitted):
    study, found = EncoderTeacher._study_pool, []
    monkeypatch.setattr(
        EncoderTeacher, "_study_pool", lambda self, p: (found.append(list(p.maps)), study(self, p))
    )
    tasks = two_tasks(tmp_path)
    tasks["b"]["labels"] = ["pos", "neg"]
    teacher = write_model(tmp_path / "model")
    records = records_for(tmp_path, tasks, teacher=teacher, model={"pools": pools})
    assert found == fitted
    assert min(task.teacher_scores["dev"]["accuracy"] for task in records.tasks.values()) > 0.9

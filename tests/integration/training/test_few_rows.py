"""A small target: folds, refitting, characters, uneven classes, the head start and the verdict."""

import random

import pytest

import mtl as package
from mtl.data.records.store import Records
from stepping import kept_run, plan_for
from support import CUES, as_json, config_for, history, mtl, refusal, write_texts

QUICK = {"max_epochs": 2}


def by_heart(path, rows=100, repeats=1):
    """Each text is a word of its own, with a random label. Only memory can tell it."""
    chance = random.Random(path.name)
    words = ["".join(chance.choices("abcdefghijklmnop", k=9)) for _ in range(rows)]
    found = [(word, chance.choice("xy")) for word in words]
    lines = (
        f"{word}{' again' * n},{label},{word}\n" for word, label in found for n in range(repeats)
    )
    path.write_text("text,label,who\n" + "".join(lines))
    return found


def known(run, rows, task="a"):
    texts, labels = zip(*rows, strict=True)
    predicted = package.Run(run).model(task).predict(texts)
    return sum(map(str.__eq__, predicted, labels)) / len(rows)


def test_every_row_trains_the_model_and_none_flatters_its_score(tmp_path):
    rows, run = by_heart(tmp_path / "a.csv", 200), tmp_path / "run"
    config = config_for(
        tmp_path, {"a": {"train": "a.csv"}}, train=QUICK, model={"calibrate": False}
    )
    printed = mtl("train", config, "--out", run).stdout
    assert known(run, rows) == 1
    results = as_json("evaluate", run)
    dev = results["tasks"]["a"]["dev"]
    assert (dev["examples"], results["verdict"]["split"]) == (200, "folds")
    assert max(dev["accuracy"], results["verdict"]["baseline"]) < 0.62
    assert as_json("evaluate", run, "--best", "accuracy")["tasks"]["a"]["dev"] == dev
    assert printed.split("\n\n")[-1].splitlines() == results["verdict"]["sentences"]
    assert "learning curve" not in printed  # no word recurs, so a quick model learns nothing
    assert "do not show that the model is of use" in printed
    on_file = as_json("evaluate", run, "--data", tmp_path / "a.csv")["tasks"]["a"]["data"]
    assert on_file["trained_on"] == 200
    int8 = mtl("export", run, "--int8", "--out", tmp_path / "a.pb").stdout
    assert float(int8.split()[2].rstrip(",")) < 0.75
    mtl("train", config, "--from", run, "--out", tmp_path / "next")
    assert as_json("evaluate", tmp_path / "next")["tasks"]["a"]["dev"]["accuracy"] < 0.75


def test_the_network_sees_the_dev_rows_too(tmp_path):
    # Only dev has rows of the third cue, which the unlabeled text puts into the vocabulary.
    write_texts(tmp_path / "dev.tsv", 200, cues=[("soso",), CUES[1]], seed=1)
    task = {"train": write_texts(tmp_path / "a.tsv", 60), "dev": "dev.tsv", "unlabeled": "dev.tsv"}
    sure = {}
    for refit in ("auto", True):
        settings = {"model": {"ngrams": False, "calibrate": False}, "train": {"refit": refit}}
        run = package.Run(kept_run(tmp_path, {"a": task}, str(refit), **settings))
        sure[refit] = run.model().predict_proba(["thing1 soso thing2"])[0, 0], run.evaluate()
    assert sure[True][0] > max(0.9, sure["auto"][0] + 0.1)
    assert sure[True][1] == sure["auto"][1]


@pytest.mark.parametrize(
    ("task", "train", "refit"),
    [
        ({}, {}, True),
        ({"dev": 0.3}, {}, True),
        ({"dev": "a.tsv"}, {}, False),
        ({"max_train": 90}, {}, False),
        ({}, {"few_rows": False}, False),
    ],
)
def test_when_dev_rows_are_trained_on(tmp_path, task, train, refit):
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 100), **task}}
    assert plan_for(tmp_path, tasks, train=train).config.train.refit is refit


def test_a_group_stays_in_one_fold(tmp_path):
    by_heart(tmp_path / "a.csv", repeats=3)
    tasks = [{"a": {"train": "a.csv", "text": "text", "group": group}} for group in (None, "who")]
    runs = (kept_run(tmp_path, task, str(n), train=QUICK) for n, task in enumerate(tasks))
    apart, together = (package.Run(r).evaluate()["tasks"]["a"]["dev"]["accuracy"] for r in runs)
    assert together < 0.65 < 0.85 < apart


def test_another_task_of_the_same_texts_does_not_flatter_the_folds(tmp_path):
    by_heart(tmp_path / "a.csv", 200)
    tasks = {name: {"train": "a.csv", "text": "text"} for name in "ab"}
    run = kept_run(tmp_path, tasks, target="a", train=QUICK)
    assert package.Run(run).evaluate()["tasks"]["a"]["dev"]["accuracy"] < 0.62
    records = Records(run / "records")
    assert records.texts("a", "dev") == records.texts("b", "dev")


def test_a_source_with_other_labels_lends_its_words(tmp_path):
    tasks = {
        "big": {"train": write_texts(tmp_path / "big.tsv", 400, labels="01")},
        "a": {"train": write_texts(tmp_path / "a.tsv", 60, "a", cues=[c[:2] for c in CUES])},
    }
    rows = [("a1 poor", "neg"), ("a1 dull", "neg"), ("a1 fine", "pos"), ("a1 lovely", "pos")]
    train = {"max_steps": 1, "learning_rate": 1e-9}
    run = kept_run(tmp_path, tasks, target="a", model={"pools": []}, train=train)
    assert package.Run(run).model().predict_proba([text for text, _ in rows]).max(1).min() > 0.7
    assert known(run, rows) == 1


def test_characters_know_a_word_inside_another_in_every_format(tmp_path):
    import onnxruntime

    cues = [("rechnung",), ("lieferung",)]
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 80, cues=cues)}}
    asked, sure = ["thing1 stromrechnung", "thing1 teillieferung"], {}
    for chars in (False, "auto"):
        run = package.Run(kept_run(tmp_path, tasks, str(chars), model={"char_ngrams": chars}))
        prob = package.load(run.export("a", tmp_path / "a.pb")).predict_proba(asked)
        sure[chars] = prob[0, 0] - prob[1, 0]
    assert sure["auto"] > 0.4 > 0.05 > abs(sure[False])
    model = package.load(run.export("a", tmp_path / "a.onnx", int8=True))
    assert model.predict_proba(asked) == pytest.approx(prob, abs=0.02)
    # A client that follows the manual.
    ids = Records(run.path / "records").vocabulary.encode(["thing1", "stromrechnung"])
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    feed = {"ids": list(ids), "lengths": [2]}
    with pytest.raises(ValueError, match="characters"):
        session.run(["prob"], feed)
    feed["characters"] = [ord(character) for character in " thing1 stromrechnung"]
    (found,) = session.run(["prob"], feed)
    assert found == pytest.approx(model.predict_proba(["thing1 stromrechnung"]), abs=1e-6)


def test_uneven_classes_are_all_found_or_else_named(tmp_path):
    labels, cues = [*["usual"] * 4, "up", "down"], [*[("even",)] * 4, *CUES]
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 250, labels=labels, cues=cues)}}
    with (tmp_path / "a.tsv").open("a") as file:
        file.writelines(f"thing{n} even thing{n + 7}\todd\n" for n in range(4))
    result = mtl("train", config_for(tmp_path, tasks, train=QUICK), "--out", tmp_path / "run")
    assert "a has uneven classes (66% in one): rare ones weigh more, and macro_f1" in result.stderr
    assert result.stdout.split()[3] == "macro_f1"
    assert mtl("evaluate", tmp_path / "run").stdout.split()[3] == "macro_f1"
    assert "It never finds 'odd'. Label more such rows" in result.stdout
    classes = as_json("evaluate", tmp_path / "run")["tasks"]["a"]["dev"]["classes"]
    assert min(classes[label]["recall"] for label in labels) > 0.9
    assert "mix:" not in result.output
    assert "mix:" in (tmp_path / "run/train.log").read_text()
    chosen = plan_for(tmp_path, tasks, train=QUICK).config
    assert chosen.tasks["a"].class_weights == "square_root"


def test_the_general_task_has_a_head_start(tmp_path):
    sizes = {"big": 400, "a": 60}
    tasks = {t: {"train": write_texts(tmp_path / f"{t}.tsv", n, t)} for t, n in sizes.items()}
    train = {"max_steps": 100, "log_every": 10, "patience": None}
    run = kept_run(tmp_path, tasks, target="a", train=train)
    assert min(e["step"] for e in history(run, "train") if "a" in e["tasks"]) == 60
    assert [e["step"] for e in history(run, "dev")] == [75, 100]
    config = config_for(tmp_path, tasks, train={"head_start": 0.3})
    assert "Set `target`" in refusal("train", config, "--out", tmp_path / "other")


def test_a_refitted_export_as_teacher_gets_a_warning(tmp_path):
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 60)}}
    config = config_for(tmp_path, tasks, train=QUICK)
    mtl("train", config, "--out", tmp_path / "run")
    for teacher, warned in (("run/export/a.pb", True), ("run", False)):
        setting = f"--set=teacher={tmp_path / teacher}"
        said = mtl("prepare", config, setting, "--out", tmp_path / str(warned)).stderr
        assert ("trained on its dev rows too" in said) == warned

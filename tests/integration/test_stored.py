"""What each released version stored must open whole, today."""

import json
import pickle
import shutil

import numpy as np
import pytest

import mtl as package
from mtl.config.load import load_config
from mtl.data.records.store import Records
from stored.write import printed
from support import ROOT, as_json, contents, history, mtl, refusal, write_texts

VERSIONS = sorted(path.name for path in (ROOT / "tests/stored").glob("v*"))


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return shutil.copytree(ROOT / "tests/stored" / request.param, tmp_path / "stored")


def assert_answers(model, stored, task, name=None, within=1e-5):
    expected = json.loads((stored / "expected.json").read_text(encoding="utf-8"))
    answers = np.array(expected["answers"][name or task])
    assert model.predict_proba(expected["asked"][task]) == pytest.approx(answers, abs=within)


def test_every_version_is_there():
    assert VERSIONS == ["v1", "v2", "v3"]


def test_exports_and_the_estimator_answer_as_they_did(stored):
    for name in ("run/export/texts.pb", "texts.onnx", "savedmodel"):
        assert_answers(package.load(stored / name), stored, "texts")
    assert_answers(package.load(stored / "int8.pb"), stored, "texts", within=0.02)
    assert_answers(package.load(stored / "run/export/pairs.pb"), stored, "pairs")
    fitted = pickle.loads((stored / "estimator.pickle").read_bytes())
    assert_answers(fitted, stored, "texts", "estimator")
    assert fitted.predict(["good"]).tolist() == [True]


@pytest.mark.parametrize("stored", ["v1", "v2"], indirect=True)
def test_an_export_has_no_familiarity_until_it_is_exported_again(stored, tmp_path):
    old = stored / "run/export/texts.pb"
    assert "familiarity" not in mtl("predict", old, stdin="good\n").stdout
    assert "Export it again" in refusal("predict", old, "--min-familiarity", 0.05, stdin="good\n")
    assert "Export it again" in refusal("serve", old, "--min-familiarity", 0.05)
    new = package.load(package.Run(stored / "run").export("texts", tmp_path / "new.pb"))
    usual, strange = new.familiarity(
        [Records(stored / "run/records").texts("texts", "train")[0][0], "zzz"]
    )
    assert strange < usual


def test_a_run_evaluates_exports_reports_and_trains_on(stored, tmp_path):
    run = package.Run(stored / "run")
    again = as_json("evaluate", run.path, "--best", "accuracy")["tasks"]
    for task, splits in run.evaluate()["tasks"].items():
        assert again[task]["dev"]["loss"] == pytest.approx(splits["dev"]["loss"], abs=1e-5)
        assert_answers(package.load(run.export(task, tmp_path / f"{task}.pb")), stored, task)

    records, command = contents(run.path / "records"), [run.path / "config.yaml", "--out", run.path]
    mtl("train", *command)
    assert "Learning curves" in run.report.read_text(encoding="utf-8")
    assert "Resuming from step 12" in mtl("train", *command, "--set", "train.max_steps=15").stderr
    assert [entry["step"] for entry in history(run.path, "dev")] == [12, 15]
    assert contents(run.path / "records") == records


def test_a_run_of_version_1_goes_on_as_it_began(tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/v1/run", tmp_path / "run")
    keys = ["train.metric", "tasks.texts.class_weights", "model.char_ngrams", "train.few_rows"]
    keys.append("text.rule")
    defaults = [f"--set={key}=auto" for key in keys]
    mtl("train", run / "config.yaml", "--out", run, *defaults, "--set", "train.max_steps=15")
    assert load_config([run / "config.yaml"]).model.char_ngrams is False
    assert package.load(run / "export/texts.pb").meta["tokenizer"]["rule"] == "v1"
    assert "model.char_ngrams" in refusal(
        "train", run / "config.yaml", "--out", run, "--set", "model.char_ngrams=true"
    )


@pytest.mark.parametrize("stored", VERSIONS[1:], indirect=True)
@pytest.mark.parametrize("task", ["tags", "inbox"])
def test_runs_with_several_labels_a_row_or_on_a_backbone_open_and_train_on(task, stored):
    run = package.Run(stored / task)
    old, new = package.load(run.path / f"export/{task}.pb"), run.model(task)
    assert_answers(old, stored, task)
    assert_answers(new, stored, task)
    assert np.array_equal(old.thresholds, new.thresholds)
    longer = run.path / "config.yaml", "--out", run.path, "--set", "train.max_steps=15"
    assert "Resuming from step 12" in mtl("train", *longer).stderr


def flat(answer):
    """The keys and values of a JSON answer in one list, which `approx` can compare."""
    if isinstance(answer, dict):
        return flat([list(item) for item in answer.items()])
    if isinstance(answer, list):
        return [value for item in answer for value in flat(item)]
    return [answer]


@pytest.mark.parametrize("stored", VERSIONS[2:], indirect=True)
def test_every_export_prints_its_whole_answers_and_the_regressor_its_numbers(stored):
    expected = json.loads((stored / "expected.json").read_text(encoding="utf-8"))
    for name, answers in expected["printed"].items():
        # Integer products round differently on other processors.
        within = 0.05 if "int8" in name else 1e-3
        found = printed(stored / name, package.load(stored / name).task)
        assert flat(found) == pytest.approx(flat(answers), abs=within), name
    fitted = pickle.loads((stored / "regressor.pickle").read_bytes())
    numbers = fitted.predict(expected["asked"]["texts"])
    assert numbers == pytest.approx(expected["answers"]["regressor"], abs=1e-4)


@pytest.mark.parametrize("stored", VERSIONS[2:], indirect=True)
@pytest.mark.parametrize("task", ["table", "named"])
def test_runs_of_a_table_or_from_names_export_again_and_train_on(task, stored, tmp_path):
    run = package.Run(stored / task)
    old = printed(run.path / f"export/{task}.pb", task)
    new = printed(run.export(task, tmp_path / "new.pb"), task)
    assert flat(new) == pytest.approx(flat(old), abs=1e-3)
    longer = ["--set", "train.max_steps=15"] if task == "table" else []  # names take no steps
    mtl("train", run.path / "config.yaml", "--out", run.path, *longer)
    assert "<h1" in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("stored", ["v1", "v2"], indirect=True)
def test_a_run_knows_its_rows_and_only_a_new_run_splits_them_anew(stored):
    run = stored / "run"
    (rows,) = (x for x in (run / "inputs").iterdir() if "text_b" not in x.read_text("utf-8"))
    found = as_json("evaluate", run, "--task", "texts", "--data", rows)["tasks"]["texts"]
    assert found["data"]["trained_on"] == Records(run / "records").tasks["texts"].rows("train")

    command, whole = ["train", run / "config.yaml", "--out", run], contents(run / "records")
    (run / "records").rename(stored / "away")
    assert "Restore it" in refusal(*command, "--set", "train.max_steps=15")
    (stored / "away").rename(run / "records")
    mtl(*command, "--overwrite")
    assert Records(run / "records").manifest.format_version == 3
    assert contents(run / "records") != whole


def test_a_run_takes_a_new_task(stored, tmp_path):
    settings = {"start_from": stored / "run", "train.freeze_shared": True, "train.max_steps": 3}
    run = package.train(write_texts(tmp_path / "new.tsv", 40), tmp_path / "run", settings=settings)
    assert run.tasks == ["new", "texts", "pairs"]
    earlier = package.load(stored / "run/export/texts.pb").meta["tokenizer"].get("rule", "v1")
    assert package.load(run.path / "export/new.pb").meta["tokenizer"]["rule"] == earlier
    assert_answers(package.load(run.path / "export/pairs.pb"), stored, "pairs")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_comparison_opens_without_training(version, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored" / version / "compare", tmp_path / "compare")
    before = json.loads((folder / "compare.json").read_text(encoding="utf-8"))
    result = mtl("compare", folder / "data/config.yaml", "--out", folder, "--seeds", 1, "--json")
    assert "Phase" not in result.stderr
    assert "Learning curves" in (folder / "report.html").read_text(encoding="utf-8")
    if version not in ("v1", "v2"):
        assert json.loads(result.stdout)["tasks"] == before["tasks"]
        return
    # The stored intervals were wrong: six rows cannot prove that two models are exactly as good.
    texts = before["tasks"]["texts"]
    texts["metric"] = "accuracy"
    texts["sentence"] = texts["sentence"].replace("+0.0 to +0.0", "-91.7 to +91.7")
    for name, variant in texts["variants"].items():
        interval = [-1, 5 / 12] if name == "majority" else [-11 / 12, 11 / 12]
        variant["interval"] = pytest.approx(interval)
    texts["variants"]["majority"]["seconds"] = 0  # it is worked out anew, and not timed
    assert json.loads(result.stdout)["tasks"] == before["tasks"]

"""The one rule for files that mtl writes: nothing of the user's is lost."""

import json
import shutil
import stat
import subprocess

import pytest

import mtl as package
from mtl.export import write
from support import COMMAND, DATA, config_for, contents, mtl, refusal, two_tasks


@pytest.fixture
def films(mixed_run):
    return mixed_run / "export/films.pb"


def test_standard_input_is_an_input_too(films, tmp_path):
    path = tmp_path / "in.csv"
    mtl("predict", films, "--out", path, stdin="good\n")
    before = path.read_bytes()
    with path.open("rb") as file:
        command = [*COMMAND, "predict", films, "--out", path]
        result = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (result.returncode, path.read_bytes()) == (2, before)
    assert "would overwrite the input" in result.stderr


@pytest.mark.parametrize("name", ["mine.csv", "mine.jsonl", "mine.xlsx"])
def test_predictions_replace_only_their_own_untouched_predictions(films, tmp_path, name):
    path = tmp_path / name
    path.write_text('{"text": "my own rows", "label": "x"}\n')
    assert "cannot tell" in refusal("predict", films, "--out", path, stdin="good")
    assert "my own rows" in path.read_text()

    path.write_text("")
    mtl("predict", films, "--out", path, stdin="good")
    first = path.read_bytes()
    mtl("predict", films, "--out", path, stdin="bad\nworse")
    assert path.read_bytes() != first

    hotels, other_rows = films.with_name("hotels.pb"), DATA / "demo_reviews.txt"
    assert "another task" in refusal("predict", hotels, "--out", path, stdin="good")
    assert "another input" in refusal("predict", films, other_rows, "--out", path)
    path.write_bytes(edited := path.read_bytes() + b"\n")
    assert "has been changed" in refusal("predict", films, "--out", path, stdin="good")
    assert path.read_bytes() == edited
    mtl("predict", films, "--out", path, "--overwrite", stdin="good")
    assert path.read_bytes() != edited
    assert "overwrite the input" in refusal("predict", films, path, "--out", path, "--overwrite")


@pytest.mark.parametrize("format", ["pb", "onnx", "savedmodel"])
def test_an_export_replaces_only_a_model_of_its_task(mixed_run, tmp_path, format):
    run, out = package.Run(mixed_run), tmp_path / "prod"
    run.export("films", out, format=format)
    run.export("films", out, format=format, int8=True)
    before = contents(tmp_path)
    command = "export", mixed_run, "--task", "hotels", "--format", format, "--out", out
    assert "another task, 'films'. Choose another name, or replace it with --overwrite" in refusal(
        *command
    )
    with pytest.raises(package.InputError, match="`overwrite`"):
        run.export("hotels", out, format=format)
    assert contents(tmp_path) == before
    run.export("hotels", out, format=format, overwrite=True)
    assert package.load(out).task == "hotels"


def test_a_task_of_the_same_name_and_other_labels_is_another_task(tmp_path):
    texts, out = [f"{word} {n}" for n in range(10) for word in ("good", "bad")], tmp_path / "m.pb"
    first, second = (
        package.MultiTaskClassifier(max_steps=1).fit(texts, [*labels] * 10)
        for labels in ("ab", "xy")
    )
    first.export(out)
    with pytest.raises(package.InputError, match="a model of other labels, 'a', 'b'"):
        second.export(out)
    assert package.load(second.export(out, overwrite=True)).labels == ["x", "y"]


def test_test_vectors_replace_only_test_vectors(mixed_run, films, tmp_path):
    model = shutil.copy(films, tmp_path / "prod.pb")
    other = shutil.copytree(mixed_run, tmp_path / "other")
    before = contents(tmp_path)
    command = ["export", mixed_run, "--task", "films", "--out", tmp_path / "m.pb", "--test-vectors"]
    assert "cannot tell" in refusal(*command, model)
    assert "belongs to the run" in refusal(*command, other / "records/manifest.json")
    assert "belongs to the model" in refusal(*command, tmp_path / "m.pb")
    assert contents(tmp_path) == before

    for _ in range(2):
        mtl(*command, tmp_path / "vectors.json")
    assert json.loads((tmp_path / "vectors.json").read_text("utf-8"))["task"] == "films"


def test_a_replaced_output_keeps_its_permissions_and_its_link(films, tmp_path):
    target, link = tmp_path / "real.jsonl", tmp_path / "link.jsonl"
    mtl("predict", films, "--out", target, stdin="good")
    target.chmod(0o400)
    link.symlink_to(target)
    mtl("predict", films, "--out", link, stdin="awful")
    assert link.is_symlink()
    assert json.loads(target.read_text())["label"] == "neg"
    assert stat.S_IMODE(target.stat().st_mode) == 0o400


@pytest.mark.parametrize("name", [".ready", ".next"])
def test_a_folder_that_mtl_did_not_make_is_left_alone(tmp_path, name):
    mine = tmp_path / "run" / name / "notes.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    config = config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 1})
    mtl("train", config, "--out", tmp_path / "run")
    assert "is not mtl's" in refusal("train", config, "--out", tmp_path / "run", "--overwrite")
    assert mine.read_text() == "mine"


def test_a_run_cannot_be_put_among_another_runs_files(mixed_run):
    out = mixed_run / "kept" / "new"
    assert "belongs to the run" in refusal("prepare", DATA / "products.csv", "--out", out)
    assert not out.exists()


def test_init_keeps_a_schema_that_is_not_its_own(tmp_path):
    (tmp_path / "mtl.schema.json").write_text("{}")
    assert "exists" in refusal("init", DATA / "products.csv", "--out", tmp_path / "a.yaml")
    assert list(contents(tmp_path)) == ["mtl.schema.json"]


def test_a_saved_model_appears_whole_or_not_at_all(mixed_run, tmp_path, monkeypatch):
    command = ["export", mixed_run, "--task", "films", "--format", "savedmodel", "--out"]
    visible = []

    def interrupted(path, **options):
        visible.extend(p.name for p in tmp_path.iterdir() if not p.name.startswith("."))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(write, "open_export", interrupted)
        mtl(*command, tmp_path / "1", status=1)
    assert (visible, list(tmp_path.iterdir())) == ([], [])

    for _ in range(2):
        mtl(*command, tmp_path / "1")
    assert list(contents(tmp_path)) == ["1/saved_model.pb"]

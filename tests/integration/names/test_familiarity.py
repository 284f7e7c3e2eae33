import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import mtl as package
from mtl.model.kept import KeptModel
from mtl.runs.folder import RunFolder
from mtl.runtime.load import open_export
from mtl.serving.app import create_app
from stepping import kept_run
from support import mtl, read_csv, sentences, table_rows, write_csv, write_texts

STRANGE = sentences(100)


@pytest.fixture(scope="module")
def export(mixed_run):
    return mixed_run / "export/films.pb"


def ordinary(folder, rows, topic="film"):
    path = write_texts(folder / "new.tsv", rows, topic, seed=5)
    return pd.read_csv(path, sep="\t").text.tolist()


def lines(*arguments, **options):
    return list(map(json.loads, mtl("predict", *arguments, **options).stdout.splitlines()))


def test_it_is_the_share_of_ordinary_rows_that_look_stranger(tmp_path):
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 2500, "film", noise=0.1), "dev": 1000}}
    model = package.Run(kept_run(tmp_path, tasks, train={"max_steps": 40})).model()
    found = model.familiarity(ordinary(tmp_path, 2000))
    assert [np.mean(found < p) for p in (0.05, 0.5)] == [
        pytest.approx(0.05, abs=0.025),
        pytest.approx(0.5, abs=0.05),
    ]
    assert model.familiarity(STRANGE).max() < 0.05


def test_every_runtime_and_every_kind_of_export_gives_it(mixed_run, export, tmp_path):
    texts = [*ordinary(tmp_path, 20), *STRANGE[:3], ""]
    run = package.Run(mixed_run)
    expected = run.model("films").familiarity(texts)
    onnx = package.load(run.export("films", tmp_path / "m.onnx"))
    for model in (package.load(export), open_export(export, on_tensorflow=True), onnx):
        assert model.familiarity(texts) == pytest.approx(expected, abs=2e-3)
    small = package.load(run.export("films", tmp_path / "m.pb", parts="ngrams", int8=True))
    found = small.familiarity(texts)
    assert found[20:].max() < 0.05 < np.median(found[:20])
    pairs = package.load(mixed_run / "export/match.pb")
    usual, strange = pairs.familiarity([("w1 w2 w3 w4", "w4 w3 w2 w1"), STRANGE[:2]])
    assert strange < 0.05 < usual


def test_on_a_backbone_it_ships_means_and_no_rows(backbone_runs, tmp_path):
    run = backbone_runs["wordpiece"]
    weights = KeptModel.load(RunFolder(run).kept("a")).familiarity.weights
    assert {name: x.shape for name, x in weights.items() if 32 in x.shape} == {"means": (3, 32)}
    model = package.load(run / "export/a.pb")
    assert np.median(model.familiarity(ordinary(tmp_path, 40, "a"))) > 0.2
    assert np.median(model.familiarity(STRANGE[:20])) < 0.05


def test_an_unfamiliar_row_gets_no_label(export, tmp_path):
    texts = ["film1 film2 good film3 film4 film5 film6", STRANGE[0]]
    found = lines(export, "--min-familiarity", 0.05, stdin="\n".join(texts))
    assert [line["label"] for line in found] == ["pos", None]
    assert found[1]["familiarity"] < 0.05 < found[0]["familiarity"]
    assert package.load(export).predict(texts, min_familiarity=0.05) == ["pos", None]
    with pytest.raises(package.InputError, match="Give a share"):
        package.load(export).predict(texts, min_familiarity=5)

    client = TestClient(create_app({"m": {1: package.load(export)}}, min_familiarity=0.05))
    rows = client.post("/v1/models/m:predict", json={"instances": texts}).json()["predictions"]
    columns = client.post("/v1/models/m:predict", json={"inputs": texts}).json()["outputs"]
    assert [row["label"] for row in rows] == columns["label"] == ["pos", None]
    assert [row["familiarity"] for row in rows] == columns["familiarity"]
    assert 'mtl_unfamiliar_rows_total{model="m",version="1"} 2.0' in client.get("/metrics").text


def test_an_unfamiliar_row_of_a_table_gets_no_answer_at_all(table_run, tmp_path):
    rows = table_rows(20, seed=3)
    rows[0] |= {"title": STRANGE[0], "body": STRANGE[1]}
    flags = [table_run / "export/tickets.pb", write_csv(tmp_path / "a.csv", rows)]
    outputs = lines(*flags, "--min-familiarity", 0.02)[0]["outputs"]
    assert (outputs["queue"]["label"], outputs["tags"]["labels"]) == (None, [])
    assert (outputs["priority"]["value"], outputs["hours"]["interval"]) == (None, None)
    mtl("predict", *flags, "--min-familiarity", 0.02, "--out", tmp_path / "b.csv")
    first, *others = read_csv(tmp_path / "b.csv")
    assert (first["hours.predicted_value"], float(first["familiarity"]) < 0.02) == ("", True)
    assert sum(bool(row["queue.predicted_label"]) for row in others) > 16


def test_drift_is_told_and_its_rows_are_suggested_in_groups(mixed_run, export, tmp_path):
    usual = ordinary(tmp_path, 300)
    parcels = [f"where is my parcel {' '.join(text.split()[:4])}" for text in sentences(60, 1)]
    files = {"usual": usual, "drifted": usual + STRANGE[:60] + parcels}
    for name, texts in files.items():
        write_csv(tmp_path / f"{name}.csv", [{"text": text} for text in texts])
    assert "unfamiliar" not in mtl("predict", export, tmp_path / "usual.csv").stderr
    warned = mtl("predict", export, tmp_path / "drifted.csv").stderr.splitlines()[-1]
    assert "of the 420 rows" in warned
    picked = package.Run(mixed_run).suggest(tmp_path / "drifted.csv", task="films", n=20)
    assert (len(picked), [row["text"] in parcels for row in picked[:3]]) == (20, [True] * 3)

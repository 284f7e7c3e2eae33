"""Tables and numbers beside other tasks, on a backbone, and for pairs."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mtl as package
from backbones import write_model
from mtl.backend import tf
from mtl.text.feature_graph import encode_features
from mtl.text.features import Feature, feature_values
from support import TABLE, as_json, config_for, mtl, refusal, table_rows, write_csv

TINY = {"filters": 8, "max_steps": 30, "settings": {"vectors.dim": 16}}


def test_an_output_pools_its_labels_with_a_general_task(tmp_path):
    general = [{"text": x["title"], "label": x["queue"]} for x in table_rows(200, seed=5)]
    tasks = {
        "general": {"train": write_csv(tmp_path / "general.csv", general)},
        "tickets": {
            "train": write_csv(tmp_path / "t.csv", table_rows(100)),
            "text": "title",
            "outputs": ["hours", "queue"],
            "test": 30,
        },
    }
    config = config_for(tmp_path, tasks, target="tickets", train={"max_epochs": 1})
    log = mtl("train", config, "--out", tmp_path / "run").stderr
    assert "mean the same: general, tickets.queue." in log
    found = as_json("evaluate", tmp_path / "run")
    assert found["tasks"]["tickets"]["test"]["outputs"]["queue"]["accuracy"] == 1
    assert len(found["verdict"]["sharing_lead"]) == 3


def test_compare_scores_each_output_by_its_own_metric(tmp_path):
    task = {"train": write_csv(tmp_path / "t.csv", table_rows(80)), "test": 30, "text": "body"}
    task["outputs"] = {name: TABLE["outputs"][name] for name in ("priority", "hours")}
    config = config_for(tmp_path, {"t": task}, train={"max_steps": 5, "few_rows": False})
    found = as_json("compare", config, "--seeds", 1, "--out", tmp_path / "out")
    metrics = {name: report["metric"] for name, report in found["tasks"].items()}
    assert metrics == {"t.priority": "kappa", "t.hours": "spearman"}
    variants = found["mean"]["variants"]
    assert variants["defaults"]["mean"] > 0.6 > variants["majority"]["mean"]


def test_a_backbone_reads_the_title_by_itself_and_a_long_text_in_windows(tmp_path):
    task = TABLE | {"train": write_csv(tmp_path / "t.csv", table_rows(120))}
    task["outputs"] = ["queue", "issue", "hours"]
    settings = {
        "backbone": write_model(tmp_path / "model", "wordpiece"),
        "text": {"max_tokens": 24},
    }
    config = config_for(tmp_path, {"t": task}, train={"max_steps": 20}, **settings)
    mtl("train", config, "--out", tmp_path / "run")
    run = package.Run(tmp_path / "run")
    assert len(run.evaluate()["parts"]["choices"]) == 7
    model = package.load(run.export("t", tmp_path / "m.onnx", parts="backbone"))

    def hours(title, body):
        return model.predict([{"title": title, "body": body, "product": "", "age": ""}])[0]["hours"]

    assert hours("good", "a " * 25 + "good " + "a " * 25) != hours(
        "good", "a " * 25 + "bad " + "a " * 25
    )
    assert hours("good", "a " * 99 + "good " + "a " * 99) == hours(
        "good", "a " * 99 + "bad " + "a " * 99
    )
    assert hours("good", "bad") != hours("good bad", "")


def test_a_model_of_similarity_ranks_candidates(tmp_path):
    chance, rows = random.Random(0), []
    for _ in range(200):
        words, common = [f"w{n}" for n in chance.sample(range(300), 10)], chance.randrange(6)
        other = words[:common] + words[5 : 10 - common]
        rows.append(
            {"a": " ".join(words[:5]), "b": " ".join(other), "score": common + chance.random() / 4}
        )
    flags = ["--text", "a", "--text-b", "b", "--label", "score", "--set", "train.max_steps=20"]
    file = write_csv(tmp_path / "p.csv", rows)
    assert "no accuracy for a number" in refusal(
        "train", file, *flags, "--set", "train.metric=accuracy", "--out", tmp_path / "run"
    )
    assert "a Spearman's rho of 0.9" in mtl("train", file, *flags, "--out", tmp_path / "run").stdout
    (tmp_path / "faq.txt").write_text("w7 w8 w9 w10 w11\nw1 w2 w3 w4 w6\nw1 w2 w9 w8 w7\n")
    model, query = tmp_path / "run/export/p.pb", "w1 w2 w3 w4 w5\n"
    ranked = json.loads(
        mtl("predict", model, "--candidates", tmp_path / "faq.txt", stdin=query).stdout
    )
    assert [match["line"] for match in ranked["matches"]] == [2, 3, 1]
    assert ranked["matches"][0]["value"] == pytest.approx(4, abs=0.7)
    assert list(json.loads(mtl("predict", model, stdin="a\tb\n").stdout)) == [
        "value",
        "interval",
        "familiarity",
    ]


def test_the_graph_reads_features_as_python_does():
    features = [
        Feature(name="kind", categories=[["a", "Ä"], [""], ["1"]]),
        Feature(name="size", knots=[0, 2, 3000], usual=1, decimal=","),
    ]
    chance = random.Random(0)
    pieces = [*"aAÄ01.,-e $%−\n", "200", "\u00a0", "9" * 20]
    rows = [["".join(chance.choices(pieces, k=chance.randrange(5)))] * 2 for _ in range(3000)]
    found = encode_features(tf.constant(rows), features).numpy()
    assert found == pytest.approx(feature_values(features, rows), abs=1e-6)


def test_a_category_that_one_row_has_is_in_no_export(tmp_path):
    rows = table_rows(60)
    rows[5]["product"] = "Acme-Secret"
    task = {"train": write_csv(tmp_path / "t.csv", rows), "text": "title", "label": "team"}
    config = config_for(tmp_path, {"t": task | {"features": "product"}}, train={"max_steps": 5})
    mtl("train", config, "--out", tmp_path / "run")
    export = tmp_path / "run/export/t.pb"
    assert b"secret" not in export.read_bytes().lower()
    assert package.load(export).predict([("t1", "A"), ("t1", "B")]) == ["red", "blue"]


def test_the_classifier_takes_frames_with_named_columns():
    frame = pd.DataFrame(table_rows(160)).replace("", None)
    X, y = frame[["title", "body", "product", "age"]], frame[["queue", "issue", "team"]]
    model = clone(package.MultiTaskClassifier(text=["title", "body"], features="product", **TINY))
    model.fit(X[:120], y[:120])
    assert [list(classes) for classes in model.classes_][2] == ["blue", "red"]
    assert [prob.shape for prob in model.predict_proba(X[:3])] == [(3, 2), (3, 4), (3, 2)]
    assert model.predict(X[120:])[:, 0].tolist() == y["queue"][120:].tolist()
    assert model.score(X[120:], y[120:][["team", "queue", "issue"]]) > 0.75
    with pytest.raises(package.InputError, match="`text=` and `features=`"):
        package.MultiTaskClassifier().fit(X, y)


def test_the_regressor_gives_numbers_with_intervals(tmp_path):
    frame = pd.DataFrame([row for row in table_rows(200) if row["hours"]])
    X, y = frame[["body", "age"]], frame["hours"].astype(float)
    model = package.MultiTaskRegressor(features="age", **TINY).fit(X[:130], y[:130])
    assert model.score(X[130:], y[130:]) > 0.75
    low, high = model.predict_interval(X[130:]).T
    assert np.mean((low <= y[130:]) & (y[130:] <= high)) > 0.75
    exported = package.load(model.export(tmp_path / "m.pb"))
    assert exported.predict(X[:5]) == pytest.approx(model.predict(X[:5]), rel=1e-4)
    both = np.column_stack([y, np.where(np.arange(len(y)) % 5, -y, np.nan)])
    model = package.MultiTaskRegressor(**TINY).fit(X["body"], both)
    assert model.predict_interval(X["body"][:3]).shape == (3, 2, 2)
    assert model.score(X["body"], both) > 0.4

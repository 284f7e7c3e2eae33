"""One run of support.TABLE, through every command that takes a trained model."""

import json
import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient

import mtl as package
from mtl.backend import tf
from mtl.runtime.compiled import CompiledModel
from mtl.runtime.load import open_export
from mtl.serving.app import create_app
from support import (
    QUEUES,
    TABLE,
    as_json,
    config_for,
    mtl,
    read_csv,
    refusal,
    table_rows,
    write_csv,
)

NAMES = list(TABLE["outputs"])
ROW = {"title": "late t1", "body": "w1 w2 asap w3 piv w4 refund w5", "product": "A", "age": "1,000"}
ROWS = table_rows(60, seed=2)


@pytest.fixture
def export(table_run):
    return table_run / "export/tickets.pb"


def lines(*arguments, **options):
    return list(map(json.loads, mtl("predict", *arguments, **options).stdout.splitlines()))


def test_each_output_is_learnt_from_its_field_or_its_feature(table_run):
    test = as_json("evaluate", table_run)["tasks"]["tickets"]["test"]
    scores = test["outputs"]
    assert [scores[name]["examples"] for name in ("queue", "issue", "hours")] == [400, 356, 343]
    assert scores["issue"]["accuracy"] > 0.97  # the whole text names two issues
    assert scores["team"]["accuracy"] > 0.85
    assert scores["priority"]["kappa"] > 0.95
    assert scores["tags"]["micro_f1"] > 0.95
    assert scores["hours"]["spearman"] > 0.9  # the text alone allows 0.8
    assert 0.85 < scores["hours"]["covered"] < 0.96
    assert (test["complete"], test["all_right"] > 0.8) == (356, True)


def test_the_verdict_and_the_report_tell_of_each_output(table_run):
    verdict = as_json("evaluate", table_run)["verdict"]
    assert (verdict["metric"], list(verdict["outputs"])) == ("all_right", NAMES)
    assert verdict["outputs"]["hours"]["score"] > verdict["outputs"]["hours"]["baseline"]
    assert "all of queue, issue, priority, tags and team right" in verdict["sentences"][0]
    page = (table_run / "report.html").read_text("utf-8")
    assert all(f"tickets.{name}" in page for name in NAMES)
    assert "Answers against the truth" in page
    assert "decoded together" in page


def test_the_export_gets_the_runs_scores_on_the_same_file(table_run, export):
    stored = as_json("evaluate", table_run)["tasks"]["tickets"]["test"]
    again = as_json("evaluate", export, "--data", table_run.parent / "test.csv")
    found = again["tasks"]["tickets"]["data"]
    assert found["all_right"] == stored["all_right"]
    assert found["outputs"]["hours"]["mae"] == pytest.approx(stored["outputs"]["hours"]["mae"])
    assert "tickets.priority, on test" in mtl("evaluate", table_run, "--precision", 0.9).stdout


def test_answers_fit_together_even_where_the_text_says_nothing(export):
    rows = [ROW | {"title": f"t{n}", "body": f"w{n} w{n + 1}"} for n in range(40)]
    model = package.load(export)
    assert all(x["issue"] in QUEUES[x["queue"]] for x in model.predict(rows))
    prob = model.predict_proba(rows)  # the issues are invoice, late, lost and refund
    assert prob["queue"][:, 0] == pytest.approx(prob["issue"][:, [0, 3]].sum(1), abs=1e-5)


def test_a_line_has_each_outputs_answer(export, tmp_path):
    (line,) = lines(export, write_csv(tmp_path / "new.csv", [ROW]), "--top-k", 1, "--explain", 1)
    found = line["outputs"]
    assert [found[name]["label"] for name in NAMES[:3]] == ["delivery", "late", "high"]
    assert (list(found["queue"]["prob"]), found["tags"]["labels"]) == (["delivery"], ["vip"])
    assert found["priority"]["value"] == pytest.approx(2, abs=0.2)
    low, high = found["hours"]["interval"]
    assert 4 < low < 8 < high < 20  # the rows' rule gives 8, and a noise of a fifth
    assert low < found["hours"]["value"] < high
    assert [found[name]["words"][0]["word"] for name in ("issue", "hours")] == ["late", "asap"]
    (piped,) = lines(export, stdin="\t".join(ROW.values()) + "\n")
    assert piped["outputs"]["hours"]["value"] == found["hours"]["value"]
    (withheld,) = lines(export, "--threshold", 0.99, stdin="w1\n")
    assert withheld["outputs"]["queue"]["label"] is None


def test_predictions_go_into_a_table_and_a_missing_feature_is_refused(export, tmp_path):
    mtl("predict", export, write_csv(tmp_path / "new.csv", [ROW]), "--out", tmp_path / "out.csv")
    (row,) = read_csv(tmp_path / "out.csv")
    assert (row["issue.predicted_label"], row["tags.predicted_labels"]) == ("late", "vip")
    assert float(row["hours.interval_low"]) < float(row["hours.predicted_value"])
    lacking = write_csv(tmp_path / "lacking.csv", [{k: ROW[k] for k in ("title", "body", "age")}])
    assert "lacks the column 'product'" in refusal("predict", export, lacking)


def test_strange_cells_get_a_sound_answer(export):
    cells = [("Z", "1e30"), ("", ""), (None, None), ("a ", -5.0), ("A", "many")]
    rows = [ROW | {"product": product, "age": age, "title": ""} for product, age in cells]
    found = package.load(export).predict(rows)
    assert all(2 < row["hours"] < 30 for row in found)
    assert found[3]["team"] == "red"


def test_the_graph_has_the_tensors_of_each_output(export):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.graph_util.import_graph_def(
            tf.compat.v1.GraphDef.FromString(export.read_bytes()), name=""
        )
        feed = {
            "text:0": ["late t1\nw1 w2 asap w3 piv w4 refund w5"],
            "features:0": [["A", "1,000"]],
        }
        wanted = ["meta:0", "outputs/1/label:0", "outputs/2/value:0", "outputs/3/interval:0"]
        meta, label, grade, interval = session.run(wanted, feed)
    assert [output["name"] for output in json.loads(meta)["outputs"]] == NAMES
    assert (label.tolist(), grade.round().tolist()) == ([b"late"], [2])
    assert interval == pytest.approx(
        package.load(export).predict_interval([ROW])["hours"], rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "flags", "within"),
    [("m.onnx", ["--int8"], 0.05), ("m/1", ["--format", "savedmodel"], 1e-4)],
)
def test_every_format_and_runtime_answers_alike(table_run, export, tmp_path, name, flags, within):
    mtl("export", table_run, "--out", tmp_path / name, *flags)
    compiled = package.load(export)
    assert isinstance(compiled, CompiledModel)
    other = open_export(tmp_path / name, on_tensorflow=True)
    for ours, theirs in zip(compiled.answers(ROWS), other.answers(ROWS), strict=True):
        assert theirs.prob == pytest.approx(ours.prob, abs=within, rel=within)
    assert [x["issue"] for x in other.predict(ROWS)] == [x["issue"] for x in compiled.predict(ROWS)]


def test_one_output_is_a_model_of_its_own(table_run, export, tmp_path):
    mtl("export", table_run, "--output", "issue", "--out", tmp_path / "issue.pb")
    alone = package.load(tmp_path / "issue.pb")
    whole = package.load(export).predict_proba(ROWS)["issue"]
    assert alone.predict_proba(ROWS) == pytest.approx(whole, abs=1e-5)
    assert set(lines(tmp_path / "issue.pb", stdin="late\n")[0]) == {"label", "prob", "familiarity"}
    message = refusal("export", table_run, "--output", "isue", "--out", tmp_path / "x.pb")
    assert "Did you mean 'issue'?" in message


def test_the_cost_of_one_outputs_export_is_that_outputs(table_run, tmp_path):
    flags = ["--output", "team", "--int8", "--out", tmp_path / "team.pb"]
    assert mtl("export", table_run, *flags).stdout.startswith("Dev accuracy: 0.")


def test_fewer_parts_keep_the_features(table_run, tmp_path):
    mtl("export", table_run, "--parts", "ngrams", "--out", tmp_path / "m.pb")
    model = package.load(tmp_path / "m.pb")
    assert model.meta["origin"]["parts"] == ["ngrams", "features"]
    assert [x["team"] for x in model.predict([ROW, ROW | {"product": "B"}])] == ["red", "blue"]


def test_the_server_takes_a_row_by_its_columns_or_by_its_tensors(export):
    client = TestClient(create_app({"tickets": {1: package.load(export)}}))

    def ask(**body):
        return client.post("/v1/models/tickets:predict", json=body).json()

    tensors = {"text": "late t1\nw1 w2 asap w3 piv w4 refund w5", "features": ["A", "1000"]}
    first, second = ask(instances=[ROW | {"age": 1000, "id": 7}, tensors])["predictions"]
    assert first["outputs"]["hours"] == second["outputs"]["hours"]
    assert (list(first["outputs"]), first["outputs"]["issue"]["label"]) == (NAMES, "late")
    columns = ask(inputs={name: [cell] for name, cell in ROW.items()})["outputs"]
    assert columns["outputs/1/label"] == ["late"]
    assert "'product'" in ask(instances=[{"title": "late", "body": ""}])["error"]
    assert 'label="issue=late"' in client.get("/metrics").text
    signature = client.get("/v1/models/tickets/metadata").text
    assert all(name in signature for name in ("features:0", "outputs/3/interval:0"))


def test_a_sheet_of_suggestions_trains_once_some_cells_are_filled(table_run, tmp_path):
    inbox = write_csv(tmp_path / "inbox.csv", [{name: row[name] for name in ROW} for row in ROWS])
    mtl("suggest", table_run, inbox, "-n", 5, "--out", tmp_path / "sheet.csv")
    sheet = read_csv(tmp_path / "sheet.csv")
    assert list(sheet[0]) == [*ROW, "suggested", *NAMES]
    assert sheet[0]["suggested"].startswith("queue: ")
    sheet[0]["queue"], sheet[1]["tags"] = "billing", "none"
    files = [str(table_run.parent / "train.csv"), write_csv(tmp_path / "sheet.csv", sheet)]
    found = as_json("check", config_for(tmp_path, {"tickets": TABLE | {"train": files}}))
    outputs = found["tasks"]["tickets"]["train"]["outputs"]
    assert [outputs[name]["examples"] for name in ("queue", "tags", "team")] == [301, 301, 300]


def test_audit_names_the_output_and_the_line(table_run):
    rows = [json.loads(x) for x in mtl("audit", table_run, "-n", 200).stdout.splitlines()]
    train = read_csv(table_run.parent / "train.csv")
    assert {"team", "hours"} <= {row["output"] for row in rows}
    for row in rows:
        if row["output"] == "hours":
            assert float(train[row["line"] - 2]["hours"]) == row["label"]
        if row["output"] == "team":
            assert train[row["line"] - 2]["team"] == row["label"] != row["suggested"]


def test_a_run_starts_from_it_and_is_worse_if_one_output_is(table_run, tmp_path):
    rows = [x | {"team": "blue" if x["team"] == "red" else "red"} for x in table_rows(300)]
    outputs = {name: TABLE["outputs"][name] for name in ("team", "hours", "issue")}
    task = TABLE | {"train": write_csv(tmp_path / "t.csv", rows), "outputs": outputs}
    config = config_for(tmp_path, {"tickets": task}, train={"max_steps": 30})
    log = mtl("train", config, "--from", table_run, "--out", tmp_path / "run").stderr
    assert "the head of tickets.hours" in log.split("Loaded from")[1].splitlines()[0]
    test = table_run.parent / "test.csv"
    diff = mtl("diff", table_run, tmp_path / "run", "--data", test, "--fail-if-worse", status=1)
    assert diff.stdout.splitlines()[-1].startswith("The new model is worse in 'team'")
    assert "Outputs lost: 'queue', 'priority', 'tags'." in diff.stdout


@pytest.mark.parametrize("form", ["run", "table"])
def test_it_teaches_each_output_of_another_run(table_run, export, tmp_path, form):
    files = {"train": write_csv(tmp_path / "t.csv", table_rows(40, seed=3))}
    files["unlabeled"] = write_csv(tmp_path / "u.csv", [{k: x[k] for k in ROW} for x in ROWS])
    teacher = table_run
    if form == "table":
        teacher = tmp_path / "taught.csv"
        every = write_csv(tmp_path / "all.csv", table_rows(40, seed=3) + ROWS)
        mtl("predict", export, every, "--out", teacher)
    settings = {"teacher": str(teacher), "train": {"max_steps": 20}}
    config = config_for(tmp_path, {"tickets": TABLE | files}, **settings)
    log = mtl("prepare" if form == "table" else "train", config, "--out", tmp_path / "run").stderr
    assert all(
        f"tickets.{x}: the teacher has labelled 32 train and 60 unlabeled" in log for x in NAMES
    )
    if form == "run":
        found = package.load(tmp_path / "run/export/tickets.pb").predict(ROWS)
        assert (
            np.corrcoef(
                [
                    [x["hours"], float(y["hours"])]
                    for x, y in zip(found, ROWS, strict=True)
                    if y["hours"]
                ],
                rowvar=False,
            )[0, 1]
            > 0.8
        )


def test_it_trains_on_under_a_higher_limit(table_run, tmp_path):
    run = shutil.copytree(table_run.parent, tmp_path / "copy") / "run"
    log = mtl("train", run / "config.yaml", "--out", run, "--set", "train.max_steps=130").stderr
    assert "Resuming from step" in log
    assert package.load(run / "export/tickets.pb").predict([ROW])[0]["issue"] == "late"

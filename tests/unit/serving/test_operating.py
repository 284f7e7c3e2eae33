"""Health, metrics, the request log, the threshold and versions, on a stand-in for a model."""

import json

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from mtl.serving.app import create_app
from support import Constant

PREDICT = "/v1/models/films:predict"


def client_of(**settings):
    return TestClient(
        create_app({"films": {3: Constant(0.75, 0.25), 10: Constant(0.125, 0.875)}}, **settings)
    )


def label(client, path):
    return client.post(path, json={"instances": ["a secret"]}).json()["predictions"][0]["label"]


def test_the_newest_version_answers_unless_another_is_asked():
    with client_of() as client:
        assert [
            label(client, f"/v1/models/films{v}:predict")
            for v in ("", "/versions/3", "/versions/10")
        ] == ["pos", "neg", "pos"]
        for path, expected in (("", ["10", "3"]), ("/versions/3", ["3"])):
            status = client.get(f"/v1/models/films{path}").json()["model_version_status"]
            assert [entry["version"] for entry in status] == expected
            assert (
                client.get(f"/v1/models/films{path}/metadata").json()["model_spec"]["version"]
                == expected[0]
            )
        assert "version, only 10, 3" in client.get("/v1/models/films/versions/1").json()["error"]


def test_below_the_threshold_there_is_no_label():
    with client_of(threshold=0.8) as client:
        assert [label(client, f"/v1/models/films/versions/{v}:predict") for v in (3, 10)] == [
            None,
            "pos",
        ]
    several = Constant(0.5, 0.875, objective="multi_label", thresholds=[0.3, 0.3])
    with TestClient(create_app({"films": {1: several}}, threshold=0.8)) as client:
        (found,) = client.post(PREDICT, json={"instances": ["a"]}).json()["predictions"]
    assert (found["labels"], found["chosen"]) == (["pos"], [False, True])


def test_metrics_and_the_log_count_requests_and_hold_nothing_that_was_sent(tmp_path):
    with client_of(request_log=tmp_path / "log.jsonl") as client:
        client.post(PREDICT, json={"instances": ["a secret", "another secret"]})
        client.post(PREDICT, json={"instances": [{"secret": 1}]})
        client.post("/v1/models/secret:predict", json={})
        text = client.get("/metrics").text
    families = text_string_to_metric_families(text)
    samples = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert samples["mtl_requests_total", "10", "200", "films"] == 1
    assert samples["mtl_requests_total", "10", "400", "films"] == 1
    assert samples["mtl_labels_total", "10", "films", "pos"] == 2
    assert samples["mtl_request_seconds_count", "10", "films"] == 2
    logged = (tmp_path / "log.jsonl").read_text()
    entries = [
        (x["model"], x["status"], x["rows"], x["labels"])
        for x in map(json.loads, logged.splitlines())
    ]
    assert entries == [("films", 200, 2, {"pos": 2}), ("films", 400, 0, {}), ("", 404, 0, {})]
    assert "secret" not in text + logged


def test_a_log_that_cannot_be_written_stops_no_answer(tmp_path, caplog):
    with client_of(request_log=tmp_path / "gone/log.jsonl") as client:
        assert [label(client, PREDICT) for _ in range(2)] == ["pos", "pos"]
    assert caplog.text.count("not logged") == 1


@pytest.mark.parametrize(("path", "status"), [("/health", 200), ("/metrics", 401)])
def test_only_health_needs_no_token(path, status):
    with client_of(token="sesame") as client:
        assert client.get(path).status_code == status

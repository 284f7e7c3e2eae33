import contextlib
import gzip
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY

import httpx
import numpy as np
import pytest

from mtl.runtime.load import load
from mtl.serving import protocol
from mtl.serving.versions import load_versions
from support import COMMAND, config_for, mtl, refusal, write_texts, write_tickets

PREDICT = "/v1/models/films:predict"


@contextlib.contextmanager
def serving(*arguments, command=COMMAND):
    with subprocess.Popen(
        [*command, "serve", *arguments, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", job.stderr.readline())[0]
        finally:
            job.send_signal(signal.SIGTERM)
            rest = job.stderr.read()
    assert (job.returncode, rest) == (0, "")


@pytest.fixture(scope="module")
def client(mixed_run):
    models = [mixed_run / f"export/{task}.pb" for task in ("films", "match")]
    with serving(*models, "--token", "sesame") as url:
        headers = {"Authorization": "Bearer sesame"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as opened:
            yield opened


@pytest.mark.parametrize(
    "instance", [{"text": "good"}, "good", {"b64": "Z29vZA=="}, {"text": {"b64": "Z29vZA=="}}]
)
def test_the_row_form(client, mixed_run, instance):
    expected = load(mixed_run / "export/films.pb").predict_proba(["good"])[0]
    reply = client.post(
        PREDICT, json={"signature_name": "serving_default", "instances": [instance]}
    )
    answer = {"label": "pos", "prob": pytest.approx(expected, abs=1e-6), "familiarity": ANY}
    assert reply.json() == {"predictions": [answer]}


def test_the_columnar_form_and_a_version(client):
    inputs = {"text": ["w1 w2 w3", "w1 w2 w3"], "text_b": ["w3 w1 w2", "w7 w8 \\ud800"]}
    outputs = client.post("/v1/models/match/versions/1:predict", json={"inputs": inputs}).json()[
        "outputs"
    ]
    assert (outputs["label"], np.shape(outputs["prob"])) == (["same", "other"], (2, 2))


@pytest.mark.parametrize("inputs", ["good", {"text": "good"}, {"text": ["good"], "id": [7]}])
def test_a_scalar_and_spare_inputs_are_taken(client, inputs):
    assert client.post(PREDICT, json={"inputs": inputs}).json()["outputs"]["label"] == ["pos"]


@pytest.mark.parametrize(
    ("body", "status", "expected"),
    [
        (gzip.compress(b'{"instances": ["good"]}'), 200, '"pos"'),
        (gzip.compress(b" " * 10_000_001), 413, "at most 10000000 bytes"),
        (gzip.compress(b'{"instances": ["good"]}')[:-9], 400, "not whole gzip"),
    ],
)
def test_a_gzipped_body(client, body, status, expected):
    reply = client.post(PREDICT, content=body, headers={"Content-Encoding": "gzip"})
    assert reply.status_code == status
    assert expected in reply.text


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (f"POST {PREDICT} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{{", b"HTTP/1.1 408"),
        (f"POST {PREDICT} HTTP/1.1\r\nHost: a\r\nContent-", b""),
    ],
    ids=["the body", "the headers"],
)
def test_a_request_that_never_finishes_is_dropped(mixed_run, sent, expected):
    impatient = f"import {protocol.__name__} as p, mtl.cli as c; p.MOST_SECONDS = 0.2; c.main()"
    with serving(mixed_run / "export/films.pb", command=[sys.executable, "-c", impatient]) as url:
        address = "127.0.0.1", int(url.rpartition(":")[2])
        with socket.create_connection(address, timeout=20) as connection:
            connection.sendall(sent.encode())
            assert connection.makefile("rb").read()[:12] == expected


def test_status_and_metadata(client):
    assert client.get("/v1/models/films").json()["model_version_status"][0]["state"] == "AVAILABLE"
    signature = client.get("/v1/models/match/metadata").json()["metadata"]["signature_def"][
        "signature_def"
    ]["serving_default"]
    assert list(signature["inputs"]) == ["text", "text_b"]
    assert [dim["size"] for dim in signature["outputs"]["prob"]["tensor_shape"]["dim"]] == [
        "-1",
        "2",
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (PREDICT, b"{oops", 400, "not valid JSON"),
        (PREDICT, b"\xff\xfe\xfd", 400, "not valid JSON"),
        (PREDICT, b"[" * 100_000, 400, "not valid JSON"),
        (PREDICT, b"[]", 400, "either `instances` or `inputs`"),
        (PREDICT, b'{"instances": []}', 400, "at least one row"),
        (
            PREDICT,
            b'{"instances": [{"txt": "a"}]}',
            400,
            "row 0 must be an object with exactly the keys text",
        ),
        (PREDICT, b'{"instances": ["a", 3]}', 400, "row 1: a text must be a string"),
        (PREDICT, b'{"instances": ["a"], "signature_name": []}', 400, "serving_default"),
        (PREDICT, b'{"inputs": {"text": 3}}', 400, "a text must be a string"),
        (PREDICT, b'{"instances": [' + b'"a",' * 10_000 + b'"a"]}', 413, "at most 10000 rows"),
        (PREDICT, b" " * 10_000_001, 413, "at most 10000000 bytes"),
        ("/v1/models/match:predict", b'{"instances": ["a"]}', 400, "text and text_b"),
        ("/v1/models/film:predict", b"{}", 404, "This server has 'films', 'match'"),
        ("/v1/models/films/versions/2:predict", b"{}", 404, "no such version, only 1"),
        ("/v1/models/films:classify", b"{}", 405, ":predict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_cause(client, path, body, status, cause):
    reply = client.post(path, content=body)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("header", ["", "Bearer wrong", "Basic sesame"])
def test_the_token_guards_every_model_route(client, header):
    routes = [
        ("POST", PREDICT),
        *(("GET", f"/v1/models{p}") for p in ("", "/films", "/films/metadata")),
    ]
    assert {
        client.request(*route, headers={"Authorization": header}).status_code for route in routes
    } == {401}


def test_concurrent_clients_each_get_their_own_answers(client, mixed_run):
    requests = [[f"film{n} {'good' if n % 3 else 'bad'}"] * (1 + n % 4) for n in range(64)]
    with ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(lambda rows: client.post(PREDICT, json={"instances": rows}).json(), requests)
        )
    found = [row["prob"] for reply in replies for row in reply["predictions"]]
    expected = load(mixed_run / "export/films.pb").predict_proba(
        [row for rows in requests for row in rows]
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_versions_count_from_1_unless_their_folders_number_them(mixed_run, tmp_path):
    first, folder = mixed_run / "export/films.pb", tmp_path / "films"
    mtl("export", mixed_run, "--task", "films", "--format", "savedmodel", "--out", folder / "7")
    shutil.copytree(folder / "7", folder / "12")
    for paths, expected in [
        ([first, shutil.copy(first, tmp_path)], [1, 2]),
        ([folder], [7, 12]),
        ([folder / "7", folder / "12"], [7, 12]),
        ([folder / "7"], [7]),
        ([folder / "7/saved_model.pb"], [7]),
    ]:
        assert list(load_versions(list(map(Path, paths)))["films"]) == expected
    assert "a version number each" in refusal("serve", first, folder / "7")
    mtl("export", mixed_run, "--task", "films", "--int8", "--out", tmp_path / "v10.pb")
    served = load_versions([tmp_path / "v10.pb", Path(shutil.copy(first, tmp_path / "v9.pb"))])
    assert ["int8" in served["films"][number].meta["origin"] for number in (1, 2)] == [False, True]


def test_a_taken_port_or_name_is_refused(mixed_run):
    model = mixed_run / "export/films.pb"
    assert "given twice" in refusal("serve", model, model)
    assert "no request log" in refusal(
        "serve", model, "--request-log", mixed_run.parent / "films.tsv"
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", model, "--port", taken.getsockname()[1])


@pytest.mark.heavy("needs Chromium on the PATH")
def test_the_page_in_a_browser(mixed_run, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    tasks = {"tags": {"train": write_texts(tmp_path / "t.tsv", 60, labels=("差", "<b>good</b>"))}}
    write_tickets(tmp_path / "tickets.jsonl", 100)
    tasks["tickets"] = {"train": "tickets.jsonl", "multi_label": "all"}
    mtl("train", config_for(tmp_path, tasks, train={"max_steps": 5}), "--out", tmp_path / "run")
    models = [*sorted(tmp_path.glob("run/export/*.pb")), mixed_run / "export/match.pb"]
    with serving(*models, "--token", "sesame") as url, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text("token")
        page.get_by_label("Token").fill("sesame")
        page.locator("#text").fill("lovely")
        page.get_by_role("button").click()
        expect(page.locator("td").first).to_have_text("<b>good</b>")
        expect(page.locator("#second")).to_be_hidden()

        page.locator("#model").select_option("tickets")
        page.locator("#text").fill("gnillib0 w1 nigol1")
        page.get_by_role("button").click()
        expect(page.locator("caption")).to_have_text("Labels: billing, login")
        expect(page.locator(".chosen")).to_have_count(2)

        page.locator("#model").select_option("match")
        page.locator("#text").fill("w1 w2 w3")
        page.get_by_label("Second text").fill("w2 w3 w1")
        page.get_by_role("button").click()
        expect(page.locator("td").first).to_have_text("same")
        browser.close()

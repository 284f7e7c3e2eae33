"""The command line as a user meets it: output, bad input, and what stays untouched."""

import json
import os
import pty
import shlex
import subprocess

import pytest

from support import (
    COMMAND,
    DATA,
    as_json,
    config_for,
    contents,
    mtl,
    refusal,
    two_tasks,
    write_pairs,
    write_texts,
)

ROWS = "".join(f"text number {n},{n % 2}\n" for n in range(20))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (None, [], "a.csv: no such file"),
        ("", [], "a.csv: holds no rows"),
        ("text,label\n", [], "a.csv: holds no rows"),
        ("text,label\none text,x\nanother,x\n", [], "has only the label 'x'"),
        (
            "text,label\n" + ROWS,
            ["--set", "tasks.a.label=lable"],
            "a.csv:1: cannot use the column 'lable'",
        ),
        ("text,label\n" + ROWS, ["--set", "model.filter=3"], "Did you mean 'filters'"),
        ("text,label\n" + ROWS, ["--target", "b"], "target 'b' is not a task"),
        ("text,label\n" + ROWS, ["--set", "tasks.a.dev=20"], "asks for 20 rows"),
        ("text,label\n" + ROWS, ["--set", "vectors.source=v.txt"], "v.txt: no such file"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_folder(tmp_path, content, options, expected):
    if content is not None:
        (tmp_path / "a.csv").write_text(content)
    assert expected in refusal("train", tmp_path / "a.csv", "--out", tmp_path / "run", *options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_someone_elses_files_are_never_overwritten(tmp_path, options):
    config = config_for(tmp_path, two_tasks(tmp_path))
    before = contents(tmp_path)
    assert "would overwrite its 'config.yaml'" in refusal(
        "train", config, "--out", tmp_path, *options
    )
    assert contents(tmp_path) == before


def test_evaluate_prints_the_stored_metrics(mixed_run):
    results = as_json("evaluate", mixed_run)
    assert results == json.loads((mixed_run / "metrics.json").read_text())
    test = results["tasks"]["films"]["test"]
    assert test["examples"] == 60
    assert test["accuracy"] > 0.95
    assert "Optimistic" in mtl("evaluate", mixed_run, "--task", "match").stdout


def test_a_run_and_its_export_score_new_data_alike(mixed_run, tmp_path):
    data = write_texts(tmp_path / "new.tsv", 50, "film", labels=("NEG", "pos"), noise=0.3, seed=3)
    of_run = as_json("evaluate", mixed_run, "--task", "films", "--data", data)["tasks"]["films"][
        "data"
    ]
    of_export = as_json("evaluate", mixed_run / "export/films.pb", "--data", data)["tasks"][
        "films"
    ]["data"]
    assert of_run["loss"] == pytest.approx(of_export["loss"], abs=1e-4)
    assert of_run["confusion"] == of_export["confusion"]
    assert 0.7 < of_run["accuracy"] < 1


def test_labels_that_the_model_lacks(mixed_run, tmp_path):
    model, path = mixed_run / "export/films.pb", tmp_path / "new.csv"
    path.write_text("text,label\ngood film,pos\nbad film,neg\nfine film,meh\n")
    result = mtl("evaluate", model, "--data", path, "--json")
    assert "new.csv:4: 1 of 3 rows" in result.stderr
    assert json.loads(result.stdout)["tasks"]["films"]["data"]["accuracy"] == 2 / 3
    path.write_text("text,label\ngood film,1\nbad film,0\n")
    assert "Use the known labels" in refusal("evaluate", model, "--data", path)


def labels_of(result):
    return [json.loads(line)["label"] for line in result.stdout.splitlines()]


def test_predict_answers_every_line_in_order(mixed_run):
    result = mtl(
        "predict", mixed_run / "export/films.pb", stdin="good, yes\n\nawful\u2028film\tx\r\nlovely"
    )
    found = labels_of(result)
    assert (len(found), found[0], found[2:]) == (4, "pos", ["neg", "pos"])
    assert list(json.loads(result.stdout.splitlines()[0])["prob"]) == ["neg", "pos"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", "good, I say\nawful, I say\n"),
        ("named.txt", "Question, is it good\nHello, awful\n"),
        ("unquoted.csv", "well, good\nwell, awful\n"),
        ("one.csv", 'text\n"good, I say"\nawful, I say\n'),
        ("table.csv", "id,note,text\n1,so bad it hurts,good\n2,so good it hurts,awful\n"),
        ("labelled.txt", "0\tgood film here\n1\tawful film here\n"),
        ("rows.jsonl", '{"text": "good"}\n{"text": "awful"}\n'),
    ],
)
def test_predict_finds_the_text_in_a_file(mixed_run, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert labels_of(mtl("predict", mixed_run / "export/films.pb", tmp_path / name)) == [
        "pos",
        "neg",
    ]


def test_predict_writes_a_file_but_not_over_its_input(mixed_run, tmp_path):
    model, texts = mixed_run / "export/films.pb", DATA / "demo_reviews.txt"
    mtl("predict", model, texts, "--out", tmp_path / "out.jsonl")
    written = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["label"] for row in written] == labels_of(mtl("predict", model, texts))
    assert "overwrite the input" in refusal(
        "predict", model, tmp_path / "out.jsonl", "--out", tmp_path / "out.jsonl"
    )


def test_a_pair_needs_its_tab(mixed_run):
    assert "standard input:2" in refusal(
        "predict", mixed_run / "export/match.pb", stdin="a\tb\nc d\n"
    )


def test_commands_on_the_wrong_thing(mixed_run, tmp_path):
    assert "not a run folder" in refusal("evaluate", tmp_path)
    assert "--data" in refusal("evaluate", mixed_run / "export/films.pb")
    assert "Choose a task" in refusal("export", mixed_run, "--out", tmp_path / "m.pb")
    assert "Did you mean 'films'" in refusal(
        "export", mixed_run, "--task", "film", "--out", tmp_path / "m.pb"
    )
    assert "export/films.pb" in refusal("predict", mixed_run)


def test_a_terminal_gets_a_bar_and_no_tensorflow_noise(tmp_path):
    config = config_for(tmp_path, two_tasks(tmp_path), train={"max_steps": 30, "threads": 1})
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")} | {
        "TERM": "xterm"
    }
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "train", config, "--out", tmp_path / "run"],
        stderr=theirs,
        stdout=theirs,
        env=environment,
    ) as job:
        os.close(theirs)
        shown = b""
        while True:
            try:
                chunk = os.read(ours, 65536)
            except OSError:  # Linux's way to say that the other side has closed
                break
            if not chunk:
                break
            shown += chunk
    os.close(ours)
    text = shown.decode()
    assert job.returncode == 0
    assert "/30" in text
    assert "Training on CPU:0 (1 threads)" in text or "Training on GPU" in text
    assert not [noise for noise in (".cc:", "absl", "cuda", "WARNING") if noise in text]


def test_an_unfamiliar_header_is_pointed_out(mixed_run, tmp_path):
    (tmp_path / "in.csv").write_text("feedback\ngreat item\nbad item\n")
    command = ["predict", mixed_run / "export/films.pb", tmp_path / "in.csv"]
    assert "may be a header" in mtl(*command).stderr
    assert labels_of(mtl(*command, "--set", "header=true")) == ["pos", "neg"]


def test_the_work_goes_on_when_standard_error_is_closed(tmp_path):
    command = [
        *COMMAND,
        "prepare",
        config_for(tmp_path, two_tasks(tmp_path)),
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
        job.stderr.close()
    assert (tmp_path / "run/records/manifest.json").exists()


def test_a_run_folder_is_no_corpus(mixed_run, tmp_path):
    assert "is a run folder" in refusal("compare", mixed_run, "--out", tmp_path / "out")


@pytest.mark.parametrize("write", [write_texts, write_pairs])
def test_the_command_that_train_suggests_works(write, tmp_path):
    tasks = {"a": {"train": write(tmp_path / "a.tsv", 60)}}
    config, out = config_for(tmp_path, tasks, train={"max_steps": 2}), tmp_path / "my $run"
    report, model, command = mtl("train", config, "--out", out).stdout.split("\n\n")[1].splitlines()
    assert (report, model) == (f"Report: {out}/report.html", f"Model: {out}/export/a.pb")
    feed, predict = command.removeprefix("Try it: ").split(" | mtl ")
    text = subprocess.run(shlex.split(feed), capture_output=True, check=True).stdout
    assert len(json.loads(mtl(*shlex.split(predict), stdin=text).stdout)["prob"]) == 2

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import mtl as package
from mtl.cli import main
from mtl.config.load import load_config
from support import (
    DATA,
    ROOT,
    mtl,
    refusal,
)


@pytest.mark.parametrize("name", main.commands)
def test_each_commands_help_has_an_example_that_parses(name):
    example = " ".join(mtl(name, "--help").stdout.split("Example:")[1].split("\n\n")[0].split())
    arguments = re.search(rf"mtl {name}([^)>]*)", example)[1]
    assert main.commands[name].make_context(name, shlex.split(arguments)).args == []


def test_the_version():
    assert mtl("--version").stdout == f"mtl, version {package.__version__}\n"


def test_bash_completes_commands_and_options():
    script = """eval "$(mtl completion bash)"
    try() { COMP_WORDS=(mtl "$@") COMP_CWORD=$# COMPREPLY=()
        _mtl_completion mtl; echo ${COMPREPLY[*]}; }
    try pre; try train --ov; try export --format s"""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], capture_output=True, env=os.environ | path)
    assert result.stdout.decode().splitlines() == ["prepare predict", "--overwrite", "savedmodel"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_the_schema_takes_a_config_and_refuses_a_typo(path):
    schema, config = json.loads(mtl("schema").stdout), yaml.safe_load(path.read_text("utf-8"))
    jsonschema.validate(config, schema)
    with pytest.raises(jsonschema.ValidationError, match="patiense"):
        jsonschema.validate(config | {"train": {"patiense": 3}}, schema)


def test_init_writes_a_config_that_means_what_the_files_did(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    files, out = ["data/tickets_zh.jsonl", "data/questions.tsv"], Path("work/my.yaml")
    mtl("init", *files, "--out", out, "--target", "questions", "--set", "model.filters=4")
    text, config = out.read_text(encoding="utf-8"), load_config([out])
    assert str(tmp_path) not in text
    assert (config.target, config.model.filters) == ("questions", 4)
    assert (config.tasks["questions"].text_b, config.tasks["questions"].label) == (
        "candidate",
        "same",
    )
    schema = json.loads((out.parent / re.search(r"\$schema=(.*)", text)[1]).read_text("utf-8"))
    jsonschema.validate(yaml.safe_load(text), schema)
    assert mtl("check", out).stdout.count("rows") == mtl("check", *files).stdout.count("rows")

    assert "exists" in refusal("init", *files, "--out", out)
    out.write_text(re.sub(r"# (test|seed): ", r"\1: ", text), encoding="utf-8")
    assert load_config([out]).tasks["questions"].test == 0.2


def test_init_notes_a_doubt_and_keeps_labels_in_their_comment(tmp_path):
    (tmp_path / "wide.csv").write_text("a,b,c\n" + "one two,x,p\nthree four,y,q\n" * 9)
    (tmp_path / "odd.jsonl").write_text(
        "".join(
            json.dumps({"text": f"t {n}", "label": f"{n % 2}\nseed: 9"}) + "\n" for n in range(9)
        )
    )
    out = tmp_path / "config.yaml"
    result = mtl("init", tmp_path / "wide.csv", tmp_path / "odd.jsonl", "--out", out)
    assert "wide.csv" in result.stderr
    assert "# TO MEND: " in out.read_text()
    assert load_config([out]).seed == 0
    assert "gone.csv" in refusal("init", tmp_path / "gone.csv", "--out", tmp_path / "b.yaml")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"tensorflow", "numpy", "pydantic"}),
        (
            ["check", str(DATA / "products.csv")],
            {"tensorflow", "gensim", "sklearn", "scipy", "numba"},
        ),
    ],
)
def test_light_commands_import_nothing_heavy(arguments, unwanted):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mtl", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & unwanted

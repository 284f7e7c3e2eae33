"""The package as others install it: from a wheel and from a git URL, outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import httpx
import pandas as pd
import pytest
from packaging.requirements import Requirement

from support import DATA, ROOT, mtl

CACHES = (".pyc", ".nbc", ".nbi")  # Python's and numba's


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def test_joblib_is_new_enough_to_stop_its_idle_workers():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    allowed = {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
    assert "1.4.2" not in allowed["joblib"]


def dependencies(folder, *extras):
    project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
    optional = [x for extra in extras for x in project["optional-dependencies"][extra]]
    return {*project["dependencies"], *optional}


def test_the_light_install_allows_the_same_versions_as_the_whole():
    assert dependencies(ROOT / "light") < dependencies(ROOT, "serve")


@pytest.fixture
def source(tmp_path):
    """A git repository of what the package is built from."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "mtl", source / "mtl", ignore=shutil.ignore_patterns("__pycache__"))
    (source / "light").mkdir()
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", "light/pyproject.toml"):
        shutil.copy(ROOT / name, source / name)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        run(*git, *arguments)
    return source


@pytest.mark.heavy("installs into a new environment")
def test_the_light_install_predicts_and_serves_and_else_says_what_to_install(
    source, tmp_path, mixed_run, table_run, backbone_runs
):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/mtl"
    uv = [sys.executable, "-m", "uv", "pip", "install", "--python", python]
    url = f"git+{source.as_uri()}#subdirectory=light"
    run(*uv, "--constraint", ROOT / "constraints.txt", url)
    files = [path for path in (tmp_path / "env").rglob("*") if path.is_file()]
    assert sum(path.lstat().st_size for path in files) < 600e6
    heavy = {"tensorflow", "gensim", "sklearn", "scipy", "pyarrow", "onnx"}
    assert not heavy & {path.name for path in tmp_path.glob("env/lib/*/site-packages/*")}

    (tmp_path / "pairs.tsv").write_text("text\ttext_b\nw1 w2\tw2 w1\nw3\tgood\n")
    on_backbone = backbone_runs["wordpiece"] / "export/a.pb"
    jobs = {
        mixed_run / "export/films.pb": DATA / "restaurants.tsv",
        mixed_run / "export/match.pb": tmp_path / "pairs.tsv",
        table_run / "export/tickets.pb": table_run.parent / "test.csv",
        on_backbone: DATA / "restaurants.tsv",
        backbone_runs["unigram"] / "export/match.pb": tmp_path / "pairs.tsv",
    }
    for model, rows in jobs.items():
        assert (
            run(command, "predict", model, rows, cwd=tmp_path) == mtl("predict", model, rows).stdout
        )
    run(command, "predict", on_backbone, jobs[on_backbone], "--out", "a.xlsx", cwd=tmp_path)

    serve = [command, "serve", on_backbone, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            reply = httpx.post(f"{address}v1/models/a:predict", json={"instances": ["a1 awful"]})
        finally:
            server.terminate()
    assert reply.json()["predictions"][0]["label"] == "neg"

    whole = "pip install '.[serve]'"
    pd.DataFrame({"text": ["good"]}).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "cut.pb").write_bytes(on_backbone.read_bytes()[:50_000])
    lacking = [
        ([command, "predict", "cut.pb", DATA / "products.csv"], "cut short"),
        ([command, "train", DATA / "products.csv", "--out", "run"], whole),
        ([command, "predict", ROOT / "tests/stored/v1/int8.pb", DATA / "products.csv"], whole),
        ([command, "predict", on_backbone, "rows.parquet"], "pip install pyarrow"),
        ([python, "-c", "import mtl; mtl.MultiTaskClassifier"], whole),
        ([python, "-c", f"import mtl; mtl.train([{str(DATA / 'products.csv')!r}], 'run')"], whole),
    ]
    for arguments, remedy in lacking:
        done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
        assert remedy in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr or arguments[0] == python
    assert not (tmp_path / "run").exists()
    shutil.rmtree(tmp_path / "env")


@pytest.mark.heavy("installs TensorFlow into a new environment")
def test_the_wheel_and_a_git_url_install_and_do_the_main_job(source, tmp_path):
    run(sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path / "dist", source)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")

    programs = tmp_path / "env/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    uv = [sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python"]

    def installed():
        (package,) = tmp_path.glob("env/lib/*/site-packages/mtl")
        files = (p for p in package.rglob("*") if p.is_file() and p.suffix not in CACHES)
        return {path.relative_to(package): path.read_bytes() for path in files}

    run(*uv, "--constraint", ROOT / "constraints.txt", *tmp_path.glob("dist/*.whl"))
    from_wheel = installed()
    files = DATA / "products.csv", DATA / "restaurants.tsv"
    run(programs / "mtl", "train", *files, "--out", "run", cwd=tmp_path)
    predict = programs / "mtl", "predict", "run/export/products.pb"
    answer = run(*predict, input="terrible\n", cwd=tmp_path)
    assert json.loads(answer)["label"] == "neg"

    run(*pip, "uninstall", "--yes", "mtl-text")
    run(*pip, "install", "--no-deps", f"git+{source.as_uri()}")
    assert installed() == from_wheel
    assert run(*predict, input="terrible\n", cwd=tmp_path) == answer
    shutil.rmtree(tmp_path / "env")

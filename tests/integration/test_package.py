"""The package as others install it: from a wheel and from a git URL, outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from support import DATA, ROOT

CACHES = (".pyc", ".nbc", ".nbi")  # Python's and numba's


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def test_joblib_is_new_enough_to_stop_its_idle_workers():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    allowed = {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
    assert "1.4.2" not in allowed["joblib"]


@pytest.mark.heavy("installs TensorFlow into a new environment")
def test_the_wheel_and_a_git_url_install_and_do_the_main_job(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "mtl", source / "mtl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        run(*git, *arguments)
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

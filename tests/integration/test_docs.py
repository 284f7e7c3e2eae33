import json
import re
import runpy
import shlex
import shutil

import jsonschema
import pandas as pd
import pytest
import yaml
from gensim.models import KeyedVectors

from support import DATA, ROOT, mtl

PAGES = [*sorted(ROOT.glob("*.md")), DATA / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The files that the pages suppose a reader to have.
OWN_FILES = {
    "general.csv": "products.csv",
    "mine.csv": "restaurants.tsv",
    "new.csv": "tickets.csv",
    "tickets.csv": "tickets.csv",
}
# Setting up and a cluster, which .ci/run and other tests cover.
NOT_RUN = re.compile(r"make |pip |eval |export TF_CONFIG|mtl .* /shared/")


def blocks(page, languages):
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def with_examples():
    needs_encoder = pytest.mark.heavy("downloads a model")
    for page in PAGES:
        if code := "".join(text for _, text in blocks(page, "sh|python")):
            marks = [needs_encoder] if "hf:" in code or "--backbone" in code else []
            yield pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_commands_and_snippets_run(page, tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for name, sample in OWN_FILES.items():
        shutil.copy(DATA / sample, name)
    rows = pd.read_csv(DATA / "restaurants.tsv", sep="\t")
    rows[["text"]].to_csv("inbox.csv", index=False)
    rows["label"] = rows.label.map({"neg": "negative", "pos": "positive"})
    rows[:14].to_csv("labelled.csv", index=False)
    rows[14:].to_csv("checked.csv", index=False)
    KeyedVectors(2, count=0).save("vectors.kv")
    names = {}
    for language, code in blocks(page, "sh|python"):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if not NOT_RUN.match(line):
                program, *arguments = shlex.split(line, comments=True)
                assert program == "mtl"
                # Embedding all of an encoder's own words would take minutes.
                arguments += ["--set", "vectors.max_words=100"] * ("source=hf:" in line)
                assert mtl(*arguments).stdout or (tmp_path / arguments[-1]).is_file()


def test_the_configs_in_the_docs_fit_the_schema():
    shown = [text for page in PAGES for _, text in blocks(page, "yaml") if "apiVersion" not in text]
    assert shown
    for text in shown:
        config = {"tasks": {"a": {"train": "a.csv"}}} | yaml.safe_load(text)
        jsonschema.validate(config, json.loads(mtl("schema").stdout))


def test_the_config_reference_is_the_schemas():
    reference = runpy.run_path(str(ROOT / "docs/write_config_reference.py"))["reference"]()
    assert (ROOT / "docs/config.md").read_text(encoding="utf-8") == reference, "run: make docs"


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("notebooks/*.ipynb")], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

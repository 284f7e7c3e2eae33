import re
import runpy
import shlex
import shutil

import pytest

from support import DATA, ROOT, mtl

PAGES = [ROOT / "README.md", DATA / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def sample_commands(page):
    """The `mtl` lines of those shell blocks that work on the sample files."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = [line for block in blocks if " data/" in block for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"\S*mtl ", line)]


@pytest.mark.parametrize("page", [p for p in PAGES if sample_commands(p)], ids=lambda p: p.name)
def test_the_commands_in_the_docs_run(page, tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for command in sample_commands(page):
        assert mtl(*command).stdout
    for snippet in re.findall(r"```python\n(import mtl.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(snippet, {})


def test_the_config_reference_is_the_schemas():
    reference = runpy.run_path(str(ROOT / "docs/write_config_reference.py"))["reference"]()
    assert (ROOT / "docs/config.md").read_text(encoding="utf-8") == reference, "run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / path if path else page).read_text(encoding="utf-8")
        headings = [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
            for h in re.findall(r"#+ (.*)", text)
        ]
        assert not anchor or anchor in headings

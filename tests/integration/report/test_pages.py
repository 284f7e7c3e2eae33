import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from support import config_for, history, mtl, two_tasks, write_texts

MARKUP = "<img src=x onerror=document.title=1></svg><script>alert(1)</script>"
LONG = "balance_not_updated_after_cheque_or_cash_deposit"
SECTIONS = ["verdict", "tasks", "curves", "sharing", "warnings", "config"]


class Page(HTMLParser):
    """A report's tags, and the text of each section."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.sections, self.links, self._section = set(), {}, set(), None
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.sections = {name: " ".join(text.split()) for name, text in self.sections.items()}

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value for name, value in attrs if name in ("href", "src")}
        self._section = dict(attrs)["id"] if tag == "section" else self._section
        if tag in ("td", "th"):
            self.handle_data(" ")

    def handle_data(self, data):
        if self._section:
            self.sections[self._section] = self.sections.get(self._section, "") + data


def test_a_report_has_every_part_and_the_runs_own_figures(mixed_run):
    page, metrics = Page(mixed_run), json.loads((mixed_run / "metrics.json").read_text("utf-8"))
    assert list(page.sections) == SECTIONS
    assert page.links <= {"data:,", "#warnings"}
    mean = sum(task.get("test", task["dev"])["accuracy"] for task in metrics["tasks"].values()) / 3
    assert f"The 3 tasks have a mean accuracy of {mean:.1%}" in page.sections["verdict"]
    assert "optimistic" in page.sections["verdict"]
    best = history(mixed_run, "dev")[-1]["best"]["step"]
    stop = f"best at step {best}; stopped at step 150 (train.max_steps was reached)"
    assert stop in page.sections["curves"]
    for part in ("chance (33.3%)", "Shared features", "Private features"):
        assert part in page.sections["sharing"]
    for part in ("of 60 test rows", "Confusion matrix", "差", "Calibration", "confident mistakes"):
        assert part in page.sections["tasks"]
    assert "filters: 8" in page.sections["config"]


def test_the_surest_mistake_comes_first_and_users_text_stays_text(tmp_path):
    labels = ("<b>bad", "good</td>")
    tasks = two_tasks(tmp_path, labels=labels)
    write_texts(tmp_path / "dev.tsv", 40, "a", labels=labels, seed=1)
    with (tmp_path / "dev.tsv").open("a") as file:
        file.write(f"good great fine lovely {{{{ 7*7 }}}} \x1b {MARKUP}\t<b>bad\nbad\t<script>\n")
    tasks["a"]["dev"] = "dev.tsv"
    train = {"eval_every": 20, "patience": 2}
    mtl("train", config_for(tmp_path, tasks, target="a", train=train), "--out", tmp_path / "run")

    page = Page(tmp_path / "run")
    assert not page.tags & {"script", "img"}
    mistake = f"good great fine lovely {{{{ 7*7 }}}} \\x1b {MARKUP} <b>bad good</td>"
    either = f"(?:{re.escape(mistake)}|bad not in training <b>bad) ([\\d.]+)%"
    listed = re.search(f"text true predicted confidence {either} {either}", page.sections["tasks"])
    assert float(listed[1]) > float(listed[2])
    assert mistake in listed[0]
    assert "'<script>'" in page.sections["warnings"]
    assert "overfitting, with no better dev accuracy in 2 evaluations" in page.sections["curves"]
    assert re.search(
        r"a has 95.2% accuracy .* 42 dev rows.* training alone", page.sections["verdict"]
    )

    before = (tmp_path / "run/report.html").read_bytes()
    (tmp_path / "run/report.html").unlink()
    mtl("train", tmp_path / "config.yaml", "--out", tmp_path / "run")
    assert (tmp_path / "run/report.html").read_bytes() == before


def test_a_model_no_better_than_guessing_is_called_so(tmp_path):
    (tmp_path / "test.tsv").write_text("text\tlabel\n" + "good\tpos\ngood\tneg\n" * 25)
    tasks = {"a": {"train": write_texts(tmp_path / "a.tsv", 60), "test": "test.tsv"}}
    train = {"max_steps": 1, "metric": "loss"}
    mtl("train", config_for(tmp_path, tasks, train=train), "--out", tmp_path / "run")
    page = Page(tmp_path / "run")
    assert "gets 50.0%, so they do not show" in page.sections["verdict"]
    assert "No two tasks were trained together" in page.sections["sharing"]


@pytest.mark.heavy("needs Chromium on the PATH")
def test_16_tasks_and_150_chinese_classes_fit_a_browser(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    labels = [MARKUP, LONG, *(f"查询{chr(0x4E00 + n)}类账户的余额与明细" for n in range(148))]
    cues = [[f"cue{n // 2}"] for n in range(150)]
    tasks = {"意图": {"train": write_texts(tmp_path / "z.tsv", 900, labels=labels, cues=cues)}}
    tasks["意图"]["dev"] = 300
    tasks |= {
        f"t{n}": {"train": write_texts(tmp_path / f"{n}.tsv", 40, f"t{n}")} for n in range(15)
    }
    config = config_for(tmp_path, tasks, target="意图", train={"max_steps": 90, "eval_every": 30})
    mtl("train", config, "--out", tmp_path / "run")
    assert (tmp_path / "run/report.html").stat().st_size < 1_000_000

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, faults = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.goto((tmp_path / "run/report.html").as_uri())
        assert (len(requests), faults, page.title()) == (1, [], "mtl run: 意图")
        expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
        expect(page.locator("#tasks details[open]")).to_have_count(1)
        rows = page.locator(".classes").first.locator("tbody tr")
        expect(rows).to_have_count(150)
        expect(rows.get_by_text(MARKUP, exact=True)).to_have_count(1)
        fills = page.locator(".dot").evaluate_all("x => x.map(e => getComputedStyle(e).fill)")
        assert len(set(fills)) == 16

        page.locator("details").evaluate_all("x => x.forEach(e => e.open = true)")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            lines = page.locator("table bdi", has_text=LONG).evaluate_all(
                "x => x.map(e => e.getClientRects().length)"
            )
            assert set(lines) == {1}
        clipped = """x => x.filter(e => {
            const a = e.getBoundingClientRect(), b = e.closest("svg").getBoundingClientRect();
            return a.left < b.left - 2 || a.right > b.right + 2 || a.top < b.top - 2;
        }).map(e => e.textContent)"""
        assert page.locator("svg text").evaluate_all(clipped) == []
        browser.close()


def test_a_run_without_a_target_has_a_verdict_on_each_task(mixed_run):
    verdict = json.loads((mixed_run / "metrics.json").read_bytes())["verdict"]
    splits = {name: each["split"] for name, each in verdict["tasks"].items()}
    assert splits == {"films": "test", "hotels": "dev", "match": "dev"}
    assert "always answering" in verdict["sentences"][1]
    assert "--target" in verdict["sentences"][-1]

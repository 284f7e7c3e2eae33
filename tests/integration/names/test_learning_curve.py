import random

import pytest

from support import as_json, config_for, mtl, write_csv


@pytest.mark.parametrize(("cues", "said"), [(2, "curve is flat"), (300, "curve is still rising")])
def test_the_verdict_says_whether_more_rows_would_help(tmp_path, cues, said):
    """One of so many words tells a row's label. Of many, half the rows show too few."""
    chance, rows = random.Random(0), []
    for _ in range(600):
        cue = chance.randrange(cues)
        others = " ".join(f"w{n}" for n in chance.sample(range(30), 4))
        rows.append({"text": f"c{cue} {others}", "label": "xy"[cue % 2]})
    tasks = {"a": {"train": write_csv(tmp_path / "a.csv", rows)}}
    config = config_for(tmp_path, tasks, train={"max_steps": 5})
    assert said in mtl("train", config, "--out", tmp_path / "run").stdout
    assert as_json("evaluate", tmp_path / "run")["curves"]["a"]["rows"] == [56, 112, 225, 450]
    assert "labelled rows</text>" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_a_rare_class_does_not_make_the_curve_look_flat(tmp_path):
    """Weak cues among many words: a quick model that ignores the rare class learns nothing."""
    chance, rows = random.Random(0), []
    for number in range(400):
        rare = number % 8 == 0
        words = [f"w{n}" for n in chance.sample(range(400), 40)]
        words += [f"c{n}" for n in chance.sample(range(30), 3) if rare or chance.random() < 0.1]
        rows.append({"text": " ".join(words), "label": "xy"[rare]})
    tasks = {"a": {"train": write_csv(tmp_path / "a.csv", rows)}}
    config = config_for(tmp_path, tasks, train={"max_steps": 5})
    assert "curve is flat" not in mtl("train", config, "--out", tmp_path / "run").stdout
    assert len(set(as_json("evaluate", tmp_path / "run")["curves"]["a"]["scores"])) > 1

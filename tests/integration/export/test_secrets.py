"""An export gives away no identifier that only one text had."""

import numpy as np
import pytest

import mtl as package
from mtl.model.kept import KeptModel
from mtl.ngrams.matrices import fit_table
from mtl.parts.ngrams import NgramPart
from mtl.runs.folder import RunFolder
from mtl.text.rows import Rows
from mtl.text.vocabulary import word_key
from samples import delimited
from stepping import kept_run
from support import CUES, sentences

SECRET, NEIGHBOUR, SHARED = "4000123456789017", "4000123456789018", "e55555"


@pytest.mark.parametrize("place", ["train", "copies", "dev", "helper", "unlabeled", "pair"])
def test_a_number_of_one_text_leaves_no_trace(tmp_path, place):
    rows = [(f"{text} {CUES[n % 2][0]}", "xy"[n % 2]) for n, text in enumerate(sentences(60))]
    rows += [(f"the error {SHARED} again", "x"), (f"why {SHARED}?", "x")]
    secret = [(f"card {SECRET}", "x"), (f"RE: card {SECRET}", "x")][: 1 + (place == "copies")]
    files = {"a.csv": rows, "more.csv": rows[:20] + secret}
    tasks, train = {"a": {"train": ["a.csv", "more.csv"]}}, {"max_steps": 10}
    if place == "dev":
        tasks, train["refit"] = {"a": {"train": "a.csv", "dev": "more.csv"}}, True
    elif place == "helper":
        tasks = {"a": {"train": "a.csv"}, "b": {"train": "more.csv"}}
    elif place == "unlabeled":
        tasks = {"b": {"train": "a.csv"}, "a": {"unlabeled": "more.csv"}}
        train["self_training"] = 1
    for name, found in files.items():
        header = ("text", "label")
        if place == "pair":
            found, header = [(x, f"and {x}", y) for x, y in found], ("text", "text_b", "label")
        (tmp_path / name).write_text(delimited(found, header))
    run = kept_run(tmp_path, tasks, target="a", train=train)
    kept = KeptModel.load(RunFolder(run).kept("a"))

    def keys_in_the_model(text):
        texts = [(text,) * kept.input.sides]
        alone = Rows.from_texts(texts, kept.tokenizer, kept.vocabulary)
        alone = alone.spelled(texts, kept.tokenizer) if kept.spelled else alone
        table = fit_table(kept.input, alone, kept.vocabulary.stems, 2, None)
        keys = np.append(table.weights["keys"], word_key(text))
        known = np.append(kept.output.part(NgramPart).weights["keys"], kept.vocabulary.keys)
        return np.isin(keys, known).mean()

    assert (keys_in_the_model(SECRET), keys_in_the_model(SHARED)) == (0, 1)
    asked = [(f"card {number}",) * kept.input.sides for number in (SECRET, NEIGHBOUR)]
    known, other = package.Run(run).model("a").predict_proba(asked)
    assert known == pytest.approx(other, abs=1e-6)

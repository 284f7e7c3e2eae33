"""Near copies: which texts are, and that no split parts them."""

import random

import numpy as np
import pytest

from mtl.config.load import load_config
from mtl.data.copies import find_copies
from mtl.data.corpus import read_corpus
from mtl.data.sketches import Sketches, text_hash
from mtl.data.tasks import DEV, TEST, TRAIN
from samples import delimited
from support import as_json, config_for, mtl, sentences, with_copies

LETTER = (
    "Dear {}, your order {} has left our warehouse and should reach you within three working "
    "days. You can follow the parcel in your account, and write to us if it is late."
)
MAIL = "the printer on the second floor has been out of toner since monday"


def clusters(texts):
    return find_copies([Sketches.of((text,) for text in texts)])[0].rows


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("card blocked", "RE: card blocked"),
        ("card blocked", "Fwd: AW: Re[2]: Card blocked!!"),
        ("card blocked", "card blocked :) 👍"),
        ("card blocked", "RT @anna: card blocked https://t.co/x1"),
        ("card blocked", "> RE: [#1234] card blocked :D <3"),
        ("card blocked", "RT card blocked via @ben #fail #bank"),
        ("card blocked", "Hi, card blocked. Thanks"),
        ("卡被冻结了", "回复：卡被冻结了！"),
        (MAIL, f"{MAIL} again"),
        (MAIL, f"{MAIL}. Sent from my phone"),
        (LETTER.format("Anna", 17), LETTER.format("Ben Okoro", 2051)),
    ],
)
def test_these_are_near_copies(first, second):
    assert len(set(clusters([first, second]))) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("set a timer for 5 minutes", "set a timer for 10 minutes"),
        ("cancel my order", "do not cancel my order"),
        (MAIL, MAIL.replace("monday", "friday")),
        ("remind me to call the bank on monday", "remind me to call the bank on monday morning"),
        ("no", "no thanks"),
        ("👍", "👎"),
        ("https://a.example/x", "https://b.example/y"),
        ("काम अच्छा है", "कम अच्छा है"),
        ("请问感冒了以后可不可以吃鸡蛋和喝牛奶呢", "请问发烧了以后可不可以吃鸡蛋和喝牛奶呢"),
    ],
)
def test_these_are_different_texts(first, second):
    assert clusters([first, second]).tolist() == [text_hash(first), text_hash(second)]


@pytest.mark.parametrize("rows", [20, 400])
def test_a_footer_on_every_text_joins_none_but_true_copies(rows):
    texts = [f"{text} {LETTER}" for text in sentences(rows)]
    assert len(set(clusters([*texts, f"RE: {texts[0]}"]))) == rows


def test_a_footer_of_one_small_task_joins_none_beside_a_large_one():
    small = Sketches.of((f"{text} {LETTER}",) for text in sentences(30))
    large = Sketches.of((text,) for text in sentences(2000, seed=1))
    assert len(set(find_copies([small, large])[0].rows)) == 30


@pytest.mark.parametrize(("forms", "letters"), [(9, 20), (20, 60)])
def test_the_letters_of_a_common_form_are_one_group(forms, letters):
    texts = [
        f"Dear {name}, {form} order {n}"
        for form in sentences(forms, words=40)
        for n, name in enumerate(sentences(letters, seed=len(form), words=1))
    ]
    assert len(set(clusters(texts))) == forms


def test_a_long_disclaimer_does_not_hide_a_copy():
    texts = sentences(60)
    assert len(set(clusters([*texts, *(f"{text} {LETTER}" for text in texts)]))) == 60


def test_a_chain_of_small_changes_is_no_single_group():
    words = " ".join(sentences(30)).split()
    assert len(set(clusters(" ".join(words[n : n + 20]) for n in range(0, 200, 3)))) == 67


def test_the_order_of_the_rows_does_not_matter():
    texts = [copy for text in sentences(40, words=20) for copy in (text, f"{text} and so on")]
    shuffled = random.Random(0).sample(texts, len(texts))
    found = dict(zip(texts, clusters(texts), strict=True))
    assert dict(zip(shuffled, clusters(shuffled), strict=True)) == found
    assert len(set(found.values())) == 40


def test_pairs_are_near_copies_only_if_both_texts_are():
    rows = [("a man sings", "he is loud"), ("A man sings!", "he is loud."), ("a man sings", "no")]
    (found,) = find_copies([Sketches.of(rows)])
    assert (len(set(found.first)), found.rows[0] == found.rows[1] != found.rows[2]) == (1, True)


@pytest.mark.parametrize("group", [None, "who"])
def test_no_task_trains_on_a_near_copy_of_a_row_that_was_split_off(tmp_path, group):
    rows = with_copies(sentences(120))
    named = [(text, label, f"c{n % 41}") for n, (text, label) in enumerate(rows)]
    (tmp_path / "a.csv").write_text(delimited(named, ("text", "label", "who")))
    (tmp_path / "b.csv").write_text(delimited([(f"FW: {x} ?", y) for x, y in rows[::3]]))
    tasks = {"a": {"train": "a.csv", "test": 45, "group": group}, "b": {"train": "b.csv"}}
    corpus = read_corpus(load_config([config_for(tmp_path, tasks, target="a")]), lambda *_: None)
    origin = np.concatenate([np.arange(360) // 3, np.arange(120)])
    split = np.concatenate([task.split for task in corpus.tasks.values()])
    train, dev, test = (set(origin[split == code]) for code in (TRAIN, DEV, TEST))
    assert min(map(len, (train, dev, test))) >= 10
    assert train & dev == train & test == dev & test == set()


def test_check_shows_near_copies_and_their_leaks(tmp_path):
    texts = sentences(30)
    (tmp_path / "a.csv").write_text(delimited(with_copies(texts)))
    (tmp_path / "t.csv").write_text(delimited([(f"AW: {texts[0]}", "x"), ("another text", "y")]))
    config = config_for(tmp_path, {"a": {"train": "a.csv", "dev": 3, "test": "t.csv"}})
    found = as_json("check", config)["tasks"]["a"]
    assert (found["train"]["near_copies"], found["train"]["duplicates"]) == (60, 0)
    assert found["test"]["leaks"] == {"a": 1}
    assert "60 near copies (line 3 is one of line 2)" in mtl("check", config).stdout

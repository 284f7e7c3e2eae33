"""A pretrained transformer that gives word vectors, or teaches."""

import numpy as np
import pytest

import mtl as package
from backbones import write_model
from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.encoders.pretrained.reading import read_model, read_tokenizer
from mtl.planning.plan import make_plan
from mtl.preparing.encoder_words import common_words, whole_words
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.runs.state import Inheritance
from mtl.text.tokenizer import Tokenizer
from stepping import kept_run, records_for
from support import as_json, config_for, mtl, refusal, two_tasks, write_pairs, write_texts


@pytest.mark.heavy("downloads a model")
def test_an_encoder_gives_vectors_for_unseen_words_and_teaches(tmp_path):
    write_texts(tmp_path / "more.tsv", 40, "a", seed=1)
    # From four cues of each kind, the direction of sentiment is left to luck.
    blame = "bad awful poor dull worst ugly nasty sad painful disaster evil failed"
    praise = "good great fine lovely best beautiful nice happy perfect superb brilliant amazing"
    train = write_texts(tmp_path / "a.tsv", 300, "a", cues=(blame.split(), praise.split()))
    tasks = {
        "a": {"train": train, "unlabeled": "more.tsv"},
        "b": {"train": write_texts(tmp_path / "b.tsv", 150, "b", labels=("z", "y")), "test": 20},
        "match": {"train": write_pairs(tmp_path / "match.tsv", 100)},
    }
    source = "hf:sentence-transformers/all-MiniLM-L6-v2"
    vectors = {"source": source, "dim": 64, "max_words": 5000, "frozen": True}
    config = config_for(
        tmp_path,
        tasks,
        teacher=source,
        vectors=vectors,
        model={"ngrams": False, "filters": 32},
        train={"max_steps": 300},
    )
    assert "teacher's accuracy" in mtl("train", config, "--out", tmp_path / "run").stdout

    model = package.load(tmp_path / "run/export/a.pb")
    unseen = ["a1 a2 wonderful", "a1 a2 excellent", "a1 a2 terrible", "a1 a2 horrible"]
    assert model.predict(unseen) == ["pos", "pos", "neg", "neg"]
    teacher = as_json("evaluate", tmp_path / "run")["teacher"]
    assert min(teacher[task]["dev"]["accuracy"] for task in tasks) >= 0.9
    assert teacher["b"]["test"]["examples"] == 20
    assert Records(tmp_path / "run/records").tasks["a"].taught["unlabeled"] == 40
    assert (tmp_path / "run/export/a.pb").stat().st_size < 3_000_000


def test_a_teacher_and_a_backbone_read_alike_and_share_the_store(tmp_path):
    model = write_model(tmp_path / "e5-small")
    tasks = two_tasks(tmp_path)
    records = records_for(tmp_path, tasks, teacher=model)
    assert records.tasks["a"].teacher_scores["dev"]["accuracy"] > 0.9
    config = config_for(tmp_path, tasks, backbone=model)
    log = mtl("prepare", config, "--out", tmp_path / "other").stderr
    assert "It gets 'query: ' before each text" in log
    assert "Reusing the texts' vectors" in log


def test_a_text_longer_than_the_limit_is_read_at_its_two_ends(tmp_path):
    write_model(tmp_path)
    cut, ends = SentenceEncoder(read_model(str(tmp_path), 6)).embed(["a b c d e f g", "a b f g"])
    assert cut == pytest.approx(ends, abs=1e-6)
    assert np.linalg.norm(cut) == pytest.approx(1)


def test_the_encoders_own_words_join_the_vocabulary(tmp_path):
    rows = write_texts(tmp_path / "a.tsv", 60, cues=(["bad"], ["good"]))
    vectors = {"source": write_model(tmp_path / "model")}
    run = kept_run(tmp_path, {"a": {"train": rows}}, vectors=vectors, train={"max_steps": 2})
    words = (run / "records/vocabulary.txt").read_text("utf-8").split()
    assert {"good", "lovely", "aaa"} <= set(words)
    assert "你" not in words


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_whole_words_are_the_pieces_that_can_stand_alone(tmp_path, kind):
    write_model(tmp_path, kind)
    words = whole_words(read_tokenizer(str(tmp_path), 20))
    assert {"good", "aaa", "b", "你"} <= set(words)
    assert not [word for word in words if word.startswith(("#", "▁"))]


def test_an_encoders_words_are_kept_in_the_corpus_scripts():
    offered = ["##ing", "The", "the", "猫", "мир", "狗", "猫咪", "dog"]
    tokenizer = Tokenizer("auto", 9)
    assert common_words(offered, tokenizer, ["dog"]) == ["the"]
    assert common_words(offered, tokenizer, ["狗"]) == ["猫"]


@pytest.mark.parametrize(
    ("setting", "way"),
    [("teacher", "a table of probabilities"), ("vectors.source", "a file of word vectors")],
)
@pytest.mark.parametrize("command", [["check"], ["train", "--out", "run"]])
def test_another_architecture_is_refused_with_the_way_to_use_it(
    tmp_path, monkeypatch, setting, way, command
):
    monkeypatch.chdir(tmp_path)
    model = write_model(tmp_path / "model", model_type="t5")
    message = refusal(*command, write_texts(tmp_path / "a.tsv", 20), "--set", f"{setting}={model}")
    assert f"{setting} hf:" in message
    assert "its model_type is 't5'" in message
    assert way in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "rate"),
    [([], 0.15), (["vectors.source=hf:a/b"], 0.01), (["train.embedding_rate=0.4"], 0.4)],
)
def test_an_encoders_vectors_learn_slowly(mixed_run, settings, rate):
    config = load_config([mixed_run.parent / "config.yaml"], settings)
    plan = make_plan(config, Records(mixed_run / "records"), Inheritance())
    assert plan.config.train.embedding_rate == rate

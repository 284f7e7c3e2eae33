"""Fetching and reading a pretrained transformer."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models

import mtl as package
from backbones import write_model, write_usage
from mtl.core.task import Input
from mtl.encoders.feeders import feeder_for
from mtl.encoders.pretrained import automatic
from mtl.encoders.pretrained.reading import read_model
from mtl.encoders.pretrained.standardising import unstandardised
from mtl.network.architecture import Trunk
from mtl.network.batch import over_rows
from mtl.preparing import backbone as choice
from support import DATA, as_json, mtl, refusal

real = pytest.mark.heavy("downloads a model")
TEXTS = ["good", "Was it WORTH the price? Not at all!", "请问这个怎么用 ab", "aa 1, " * 6, ""]
LONG = "so long " * 90  # past the distances that MPNet tells apart
MODELS = [
    "intfloat/e5-small-v2",
    automatic.MULTILINGUAL[0],
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilbert-base-uncased",
]
PROMPT = {"prompts": {"p": "good "}, "default_prompt_name": "p"}
READ = """
import logging, sys
from mtl.encoders.pretrained.reading import read_model
logging.basicConfig(level="INFO")
shape = read_model(sys.argv[1], 400)
print(shape.source, shape.fingerprint)
"""


def tokens_and_sentences(batch):
    return batch.encoded.vectors, batch.encoded.sentences


def encoded(name, texts=TEXTS):
    """Each token's vector, and each text's of the last layer."""
    transformer = unstandardised(read_model(name, 400))
    trunk, feeder = Trunk(Input(), transformer, None), feeder_for(transformer, stored=False)
    rows = transformer.rows([(text,) for text in texts])
    tokens, sentences = over_rows(tokens_and_sentences, trunk, feeder, rows)
    return tokens, sentences[:, : transformer.dim]


@pytest.mark.heavy("needs sentence-transformers, and downloads models")
def test_every_family_and_usage_equals_sentence_transformers(tmp_path):
    texts, script = [*TEXTS, LONG], Path(__file__).with_name("reference.py")
    subprocess.run([sys.executable, script, tmp_path, json.dumps(texts), *MODELS], check=True)
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    made = [str(tmp_path / name) for name in ("xlm-r", "shards", "cls-prompt", "max-lower")]
    for name in [*made, *MODELS]:
        expected = np.load(tmp_path / f"{Path(name).name}.npz")
        tokens, sentences = encoded(name, texts)
        units = sentences / np.linalg.norm(sentences, axis=1, keepdims=True)
        np.testing.assert_allclose(tokens, expected["tokens"], rtol=0, atol=1e-4, err_msg=name)
        np.testing.assert_allclose(units, expected["sentences"], rtol=0, atol=1e-4, err_msg=name)


@real
def test_auto_takes_a_real_model_that_knows_words_which_training_never_had(tmp_path):
    result = mtl("train", DATA / "restaurants.tsv", "--backbone", "auto", "--out", tmp_path / "run")
    assert "intfloat/e5-small-v2 (MIT licence; a download of 134 MB" in result.stderr
    model = package.load(tmp_path / "run/export/restaurants.pb")
    good, bad = model.predict_proba(["Scrumptious, heavenly!", "Revolting, abysmal!"])[:, 1]
    assert good > 0.7 > 0.3 > bad
    mtl("export", tmp_path / "run", "--int8", "--out", tmp_path / "small.pb")
    assert (tmp_path / "small.pb").stat().st_size < 45e6
    mtl("export", tmp_path / "run", "--out", tmp_path / "model.onnx")


def test_weights_with_a_heads_prefix_old_names_and_bfloat16_are_read(tmp_path):
    write_model(tmp_path)
    expected, _ = encoded(str(tmp_path))
    weights = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(tmp_path / "model.safetensors").items()
    }
    halves = {name: array.astype(ml_dtypes.bfloat16) for name, array in weights.items()}
    save_file(halves, tmp_path / "model.safetensors")
    np.testing.assert_allclose(encoded(str(tmp_path))[0], expected, atol=0.05)


def in_shards(folder, last="b.safetensors"):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: "a.safetensors" if "layer.1" in name else last for name in weights}
    for shard in set(places.values()):
        save_file({k: w for k, w in weights.items() if places[k] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def test_weights_in_shards_are_the_same_model(tmp_path):
    write_model(tmp_path)
    whole = read_model(str(tmp_path), 400)
    in_shards(tmp_path)
    assert read_model(str(tmp_path), 400) == whole


def test_a_models_own_prompt_beats_the_rule_for_e5(tmp_path):
    write_model(tmp_path / "e5-small")
    write_usage(tmp_path / "e5-small", PROMPT, {"pooling_mode_cls_token": True})
    transformer = read_model(str(tmp_path / "e5-small"), 400)
    assert (transformer.prefix, transformer.pooling) == ("good ", "cls")


@pytest.mark.parametrize("family", ["bert", "distilbert", "xlm-roberta"])
def test_lower_casing_is_found_under_each_name_of_its_file(tmp_path, family):
    write_model(tmp_path, "unigram")
    write_usage(tmp_path)
    (tmp_path / f"sentence_{family}_config.json").write_text('{"do_lower_case": true}')
    cut = read_model(str(tmp_path), 400).tokenizer()
    assert cut("GOOD") == cut("good")


def with_usage(**files):
    return lambda folder: write_usage(folder, **files)


def pickled(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def cut_short(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:9999])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda folder: write_model(folder, model_type="gpt2"), "its model_type is 'gpt2'"),
        (lambda folder: write_model(folder, hidden_act="relu"), "its hidden_act is 'relu'"),
        (lambda folder: write_model(folder, auto_map={"AutoModel": "own.M"}), "code of its own"),
        (lambda folder: write_model(folder, intermediate_size=9), "do not fit its config.json"),
        (lambda folder: write_model(folder, num_hidden_layers=3), "damaged or incomplete"),
        (lambda folder: write_model(folder, num_attention_heads=5), "num_attention_heads, 5"),
        (lambda folder: write_model(folder, num_attention_heads=0), "num_attention_heads, 0"),
        (lambda folder: write_model(folder, num_attention_heads="4"), "num_attention_heads, '4'"),
        (lambda folder: write_model(folder, layer_norm_eps=None), "layer_norm_eps, None"),
        (with_usage(general=PROMPT | {"prompts": {"p": "good " * 70}}), "too little room"),
        (lambda folder: (folder / "config.json").write_bytes(b"\xff{"), "damaged or incomplete"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "it has no tokenizer.json"),
        (lambda folder: Tokenizer(models.BPE()).save(f"{folder}/tokenizer.json"), "no WordPiece"),
        (lambda folder: in_shards(folder, "../b.safetensors"), "outside itself"),
        (with_usage(extra_module="sentence_transformers.models.Dense"), "Pooling, Dense, and mtl"),
        (with_usage(extra_module="own.Normalize"), "code of its own"),
        (with_usage(pooling={"pooling_mode": "lasttoken"}), "its pooling is lasttoken"),
        (with_usage(pooling={"pooling_mode": ["cls", "mean"]}), "its pooling is cls and mean"),
        (with_usage(general=PROMPT, pooling={"include_prompt": False}), "include_prompt"),
        (with_usage(general=PROMPT | {"prompts": {"p": "a"}}), "runs into a text's first word"),
        (with_usage(general={"truncate_dim": 8}), "truncate_dim"),
        (pickled, "reads no pickle"),
        (cut_short, "damaged or incomplete"),
    ],
)
def test_an_unusable_model_is_refused_before_the_corpus_is_read(tmp_path, change, expected):
    backbone = write_model(tmp_path / "model")
    change(tmp_path / "model")
    (tmp_path / "rows.csv").write_text("")
    arguments = tmp_path / "rows.csv", "--backbone", backbone, "--out", tmp_path / "run"
    assert expected in refusal("train", *arguments)
    assert not (tmp_path / "run").exists()
    assert expected in refusal("check", *arguments[:3])


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("my_e5-small", "query: "), ("e5-base/snapshots/0a", "query: "), ("e5-small/minilm", "")],
)
def test_an_e5_is_known_by_its_own_name(tmp_path, folder, expected):
    (tmp_path / folder).mkdir(parents=True)
    write_model(tmp_path / folder)
    assert read_model(str(tmp_path / folder), 400).prefix == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["backbone=intfloat/e5-small-v2"], "such as 'hf:intfloat/e5-small-v2'"),
        (["train.backbone_layers=1"], "needs a transformer"),
        (["backbone=auto", "vectors.source=corpus"], "Remove vectors.source"),
        (["backbone=hf:model", "train.backbone_layers=3"], "and model has 2"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, monkeypatch, settings, expected):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "model")
    options = [part for setting in settings for part in ("--set", setting)]
    assert expected in refusal("train", DATA / "products.csv", "--out", "run", *options)


def test_a_name_is_pinned_to_its_commit_and_then_needs_no_network(hub, tmp_path):
    revisions, requests = hub
    for seed, name in enumerate(["main", "old"]):
        write_model(revisions.setdefault(name, tmp_path / name), seed=seed)
    write_model(revisions.setdefault("other", tmp_path / "other"), model_type="t5")

    def read(name, **environment):
        """In a process of its own: the hub's client reads the environment only once."""
        command = [sys.executable, "-c", READ, name]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)

    assert "its model_type is 't5'" in read("a/b@other").stderr
    assert not [path for path in requests if "safetensors" in path]
    assert "the hub has no such model" in read("a/b@none").stderr
    assert "cannot be reached" in read("a/b", HF_HUB_OFFLINE="1").stderr
    old = read("a/b@old")
    assert "Downloading a/b" in old.stderr
    source, fingerprint = old.stdout.split()
    assert source == f"a/b@{hashlib.sha1(b'old').hexdigest()}"
    assert read("a/b").stdout.split()[1] != fingerprint
    requests.clear()
    assert (read(source).stdout, requests) == (old.stdout, [])


@pytest.mark.parametrize(
    ("file", "expected"), [("products.csv", "e5-small-v2"), ("questions_zh.csv", "multilingual")]
)
def test_auto_chooses_by_language_and_the_run_keeps_the_choice(
    tmp_path, monkeypatch, file, expected
):
    write_model(tmp_path / "model")
    tiny = read_model(str(tmp_path / "model"), 400)
    monkeypatch.setattr(choice, "read_model", lambda name, _: replace(tiny, source=f"{name}@1"))
    options = "--out", tmp_path / "run", "--set", "train.max_steps=2"
    assert expected in as_json("check", DATA / file, "--backbone", "auto")["hints"][0]
    assert "licence" in mtl("train", DATA / file, "--backbone", "auto", *options).stderr
    pinned = yaml.safe_load((tmp_path / "run/config.yaml").read_text("utf-8"))["backbone"]
    assert expected in pinned
    assert pinned.endswith("@1")
    assert "is finished" in mtl("train", tmp_path / "run/config.yaml", *options).stderr
    assert "backbone ('auto' then, None now)" in refusal("train", DATA / file, *options)

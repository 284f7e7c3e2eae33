"""Fetching and reading a pretrained transformer."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models

import mtl as package
from backbones import write_model
from mtl.encoders.pretrained import automatic
from mtl.encoders.pretrained.reading import read_model
from mtl.encoders.token_vectors import TokenVectors
from mtl.preparing import backbone as choice
from support import DATA, as_json, mtl, refusal

real = pytest.mark.heavy("needs the extra `pretrained`, and downloads a model")
TEXTS = ["good", "Was it worth the price? Not at all!", "请问这个怎么用 ab", "aa 1, " * 6, ""]
MODELS = ["intfloat/e5-small-v2", automatic.MULTILINGUAL[0]]
# The third model is a tiny XLM-R of random weights, in the current folder.
REFERENCE = """
import json, sys, numpy, sentence_transformers as s, transformers as t
sizes = dict(hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=8)
config = t.XLMRobertaConfig(vocab_size=250002, initializer_range=0.5, layer_norm_eps=1e-5, **sizes)
t.XLMRobertaForMaskedLM(config).save_pretrained(".")
t.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base").save_pretrained(".")
for number, name in enumerate(sys.argv[2:]):
    texts = ["query: " * (number == 0) + text for text in json.loads(sys.argv[1])]
    found = s.SentenceTransformer(name).encode(texts, output_value="token_embeddings")
    numpy.save(str(number), numpy.vstack(found))
"""
READ = """
import logging, sys
from mtl.encoders.pretrained.reading import read_model
logging.basicConfig(level="INFO")
shape, _ = read_model(sys.argv[1], 400)
print(shape.source, shape.fingerprint)
"""


def token_vectors(name):
    shape, weights = read_model(name, 400)
    pieces = shape.tokenizer(weights).rows([(text,) for text in TEXTS])
    encode = TokenVectors(shape, lambda: weights, stored=False)
    return encode(replace(pieces, pieces=pieces)).vectors


@real
def test_every_token_vector_equals_sentence_transformers(tmp_path):
    names = [*MODELS, str(tmp_path)]
    command = [sys.executable, "-c", REFERENCE, json.dumps(TEXTS), *names]
    subprocess.run(command, check=True, cwd=tmp_path)
    for number, name in enumerate(names):
        expected = np.load(tmp_path / f"{number}.npy")
        np.testing.assert_allclose(token_vectors(name), expected, rtol=0, atol=1e-4, err_msg=name)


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
    expected = token_vectors(str(tmp_path))
    weights = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(tmp_path / "model.safetensors").items()
    }
    halves = {name: array.astype(ml_dtypes.bfloat16) for name, array in weights.items()}
    save_file(halves, tmp_path / "model.safetensors")
    np.testing.assert_allclose(token_vectors(str(tmp_path)), expected, atol=0.05)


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
        (lambda folder: write_model(folder, num_attention_heads=5), "do not fit its config.json"),
        (lambda folder: (folder / "config.json").write_bytes(b"\xff{"), "damaged or incomplete"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "it has no tokenizer.json"),
        (lambda folder: Tokenizer(models.BPE()).save(f"{folder}/tokenizer.json"), "no WordPiece"),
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
    assert read_model(str(tmp_path / folder), 400)[0].prefix == expected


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
    shape, weights = read_model(str(tmp_path / "model"), 400)
    monkeypatch.setattr(
        choice, "read_model", lambda n, _: (replace(shape, source=f"{n}@1"), weights)
    )
    options = "--out", tmp_path / "run", "--set", "train.max_steps=2"
    assert expected in as_json("check", DATA / file, "--backbone", "auto")["hints"][0]
    assert "licence" in mtl("train", DATA / file, "--backbone", "auto", *options).stderr
    pinned = yaml.safe_load((tmp_path / "run/config.yaml").read_text("utf-8"))["backbone"]
    assert expected in pinned
    assert pinned.endswith("@1")
    assert "is finished" in mtl("train", tmp_path / "run/config.yaml", *options).stderr
    assert "backbone ('auto' then, None now)" in refusal("train", DATA / file, *options)

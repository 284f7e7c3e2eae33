import http.server
import importlib.util
import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import mtl as package
from mtl.config.load import load_config
from mtl.data.records.store import Records
from mtl.errors import InputError, RunError
from mtl.planning.plan import resolve
from mtl.preparing import old_encoder as encoder_module
from mtl.preparing.old_encoder import open_encoder
from mtl.runs.state import Inheritance
from support import DATA, as_json, config_for, mtl, refusal, two_tasks, write_pairs, write_texts

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
real_encoder = pytest.mark.heavy("needs the extra `pretrained`, and downloads a model")


@real_encoder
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
    source = f"hf:{SMALL_MODEL}"
    vectors = {"source": source, "dim": 64, "max_words": 5000, "frozen": True}
    config = config_for(
        tmp_path,
        tasks,
        teacher=source,
        vectors=vectors,
        model={"ngrams": False, "filters": 32},
        train={"max_steps": 300},
    )
    result = mtl("train", config, "--out", tmp_path / "run")
    assert result.stderr.count("Loading the encoder") == 1
    assert "teacher's accuracy" in result.stdout

    model = package.load(tmp_path / "run/export/a.pb")
    unseen = ["a1 a2 wonderful", "a1 a2 excellent", "a1 a2 terrible", "a1 a2 horrible"]
    assert model.predict(unseen) == ["pos", "pos", "neg", "neg"]
    teacher = as_json("evaluate", tmp_path / "run")["teacher"]
    assert min(teacher[task]["dev"]["accuracy"] for task in tasks) >= 0.9
    assert teacher["b"]["test"]["examples"] == 20
    assert Records(tmp_path / "run/records").tasks["a"].taught["unlabeled"] == 40
    assert (tmp_path / "run/export/a.pb").stat().st_size < 3_000_000


@real_encoder
def test_embedding_resumes_keeps_both_ends_and_is_cached(monkeypatch, caplog):
    monkeypatch.setattr(encoder_module, "CHUNK_TEXTS", 4)
    monkeypatch.setattr(encoder_module, "PROGRESS_EVERY_SECONDS", 0)
    caplog.set_level("INFO", "mtl")
    texts = [f"text number {n}" for n in range(10)]
    with open_encoder(SMALL_MODEL) as encoder:
        ask, asked = encoder._ask, []

        def until_stopped(request):
            asked.append(len(request["texts"]))
            if len(asked) == 2:
                raise KeyboardInterrupt
            return ask(request)

        encoder._ask = until_stopped
        with pytest.raises(KeyboardInterrupt):
            encoder.embed(texts, 16)
        first = encoder.embed(texts, 16)
        assert np.array_equal(encoder.embed(texts[::-1], 16), first[::-1])
        assert asked == [4, 4, 4, 2]
        assert "Embedded 4 of 10 texts" in caplog.text

        cut, ends = encoder.embed(["one two three four five six seven", "one two six seven"], 4)
        assert cut == pytest.approx(ends, abs=1e-3)
        encoder._process.kill()
        with pytest.raises(RunError, match="run the same command to go on"):
            encoder.embed(["new"], 16)


@real_encoder
def test_a_folder_works_unless_it_needs_its_own_code_or_a_pickle(tmp_path):
    folder = tmp_path / "model"
    save = "import sys, sentence_transformers as s; s.SentenceTransformer(sys.argv[1]).save(sys.argv[2])"  # noqa: E501
    subprocess.run([sys.executable, "-c", save, SMALL_MODEL, folder], check=True)
    vectors = {"source": "hf:model", "max_words": 0}
    config = config_for(tmp_path, two_tasks(tmp_path), vectors=vectors)
    mtl("prepare", config, "--out", tmp_path / "run")
    assert "Reusing the records" in mtl("prepare", config, "--out", tmp_path / "run").stderr

    modules = (folder / "modules.json").read_text()
    own = json.loads(modules)
    own[1]["type"] = "own.Pooling"
    (folder / "modules.json").write_text(json.dumps(own))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "needs code of its own" in refusal("prepare", config, "--out", tmp_path / "run")
    assert not (tmp_path / "ran").exists()

    (folder / "modules.json").write_text(modules)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "reads no pickle" in refusal("prepare", config, "--out", tmp_path / "run")


class EmptyHub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET


@real_encoder
def test_an_unknown_model_and_a_hub_out_of_reach_are_told_apart(tmp_path, monkeypatch):
    hub = http.server.ThreadingHTTPServer(("127.0.0.1", 0), EmptyHub)
    threading.Thread(target=hub.serve_forever).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    command = ["train", DATA / "products.csv", "--out", tmp_path / "run", "--set", "teacher=hf:a/b"]
    try:
        assert "the hub has no such model" in refusal(*command)
    finally:
        hub.shutdown()
        hub.server_close()
    assert "cannot be reached" in refusal(*command)
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """A folder with a whole sentence-transformers model, of random weights."""
    folder = tmp_path_factory.mktemp("tiny")
    script = """
import sys, sentence_transformers as s, transformers as t
from sentence_transformers.sentence_transformer import modules as m
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "query"]
t.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(sys.argv[1])
sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
t.BertModel(t.BertConfig(vocab_size=8, **sizes)).save_pretrained(sys.argv[1])
parts = [m.Transformer(sys.argv[1]), m.Pooling(8), m.Dense(8, 4)]
model = s.SentenceTransformer(modules=parts)
model.save(sys.argv[2])
model.save(sys.argv[3], safe_serialization=False)
"""
    names = [folder / name for name in ("bert", "model", "pickled")]
    subprocess.run([sys.executable, "-c", script, *names], check=True)
    return folder / "model"


def with_settings(model, folder, **settings):
    path = shutil.copytree(model, folder) / "config_sentence_transformers.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return folder


def described(name):
    with open_encoder(name) as encoder:
        return encoder.dim, encoder.cache.path.name


@real_encoder
def test_a_revision_is_pinned_and_each_has_its_own_cache(tiny_model, hub, tmp_path):
    prompt = {"prompts": {"query": "query "}, "default_prompt_name": "query"}
    hub[0]["main"] = with_settings(tiny_model, tmp_path / "main", **prompt)
    prompt["prompts"]["query"] = "good "
    hub[0]["prompted"] = with_settings(tiny_model, tmp_path / "prompted", **prompt)
    hub[0]["short"] = with_settings(hub[0]["main"], tmp_path / "short", truncate_dim=2)
    dims, caches = zip(*map(described, ["a/b", "a/b@prompted", "a/b@short"]), strict=True)
    assert (dims, len(set(caches))) == ((4, 4, 2), 3)


@real_encoder
def test_a_model_that_is_cached_in_part_is_completed(tiny_model, hub, tmp_path):
    hub[0]["main"] = tiny_model
    whole = described("a/b")
    (modules,) = tmp_path.glob("relative/hub/*/snapshots/*/modules.json")
    modules.unlink()
    assert described("a/b") == whole


@real_encoder
@pytest.mark.parametrize("part", [".", "2_Dense"])
def test_no_pickle_is_loaded_or_sent_to_be_converted(tiny_model, hub, tmp_path, part):
    folder = hub[0]["main"] = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / part / "model.safetensors").unlink()
    shutil.copy(tiny_model.parent / "pickled/2_Dense/pytorch_model.bin", folder / part)
    with pytest.raises(InputError, match="reads no pickle"):
        described("a/b")
    assert not [path for path in hub[1] if "discussions" in path or "commits" in path]


@pytest.mark.parametrize("command", [["check"], ["train", "--out", "run"]])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "sentence_transformers" else find(n)
    )
    assert "[pretrained]" in refusal(*command, DATA / "products.csv", "--set", "teacher=hf:a/b")


@pytest.mark.parametrize(
    ("settings", "rate"),
    [([], 0.15), (["vectors.source=hf:a/b"], 0.01), (["train.embedding_rate=0.4"], 0.4)],
)
def test_an_encoders_vectors_learn_slowly(mixed_run, settings, rate):
    config = load_config([mixed_run.parent / "config.yaml"], settings)
    resolved = resolve(config, Records(mixed_run / "records"), Inheritance())
    assert resolved.config.train.embedding_rate == rate

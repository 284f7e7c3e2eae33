"""A tiny BERT of random weights, as a model's folder holds one."""

import json
import math
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from support import CUES

DIM, LAYERS = 32, 2
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
LETTERS = [*string.ascii_lowercase, *string.digits, *".,!é你好"]
WORDS = [*CUES[0], *CUES[1], "ab", "aa", "aaa", "你好"]


def tokenizer_of(kind):
    if kind == "wordpiece":
        pieces = [*SPECIAL, *LETTERS, *WORDS, *(f"##{piece}" for piece in [*LETTERS[1:], "bb"])]
        found = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]"))
        found.normalizer = normalizers.BertNormalizer()
        found.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        pieces = [*SPECIAL, "▁", *LETTERS, *WORDS, *(f"▁{word}" for word in WORDS)]
        found = Tokenizer(models.Unigram([(p, -3.0 - n % 2) for n, p in enumerate(pieces)], 1))
        found.normalizer = normalizers.NFKC()
        steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        found.pre_tokenizer = pre_tokenizers.Sequence(steps)
    found.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return found


def as_mpnet(weights, random):
    renamed = {"self.query": "attn.q", "self.key": "attn.k", "self.value": "attn.v"}
    renamed |= {"attention.output.dense": "attention.attn.o", "attention.output.": "attention."}
    found = {"encoder.relative_attention_bias.weight": random.normal(0, 1, (32, 4))}
    for name, array in weights.items():
        for old, new in renamed.items():
            name = name.replace(old, new)
        found[name] = array
    return found


def write_usage(folder, general=None, pooling=None, extra_module=None):
    """The files that sentence-transformers adds to a model."""
    names = {"": "Transformer", "1_Pooling": "Pooling"}
    modules = [{"path": p, "type": f"sentence_transformers.models.{x}"} for p, x in names.items()]
    if extra_module:
        modules.append({"path": "2", "type": extra_module})
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": modules,
        "1_Pooling/config.json": pooling or {"pooling_mode_mean_tokens": True},
        "config_sentence_transformers.json": general or {},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def write_model(folder, kind="wordpiece", seed=0, **settings):
    """Returns the value of `backbone` that names it."""
    folder.mkdir(exist_ok=True)
    tokenizer, random = tokenizer_of(kind), np.random.default_rng(seed)
    tokenizer.save(str(folder / "tokenizer.json"))
    tables = {"word": tokenizer.get_vocab_size(), "position": 64, "token_type": 2}
    weights = {
        f"embeddings.{name}_embeddings.weight": random.normal(
            0, 1 if name == "word" else 0.1, (rows, DIM)
        )
        for name, rows in tables.items()
    }
    layers = [f"encoder.layer.{layer}" for layer in range(LAYERS)]
    kernels = {f"attention.self.{name}": (DIM, DIM) for name in ("query", "key", "value")}
    kernels |= {"attention.output.dense": (DIM, DIM)}
    kernels |= {"intermediate.dense": (48, DIM), "output.dense": (DIM, 48)}
    for name, shape in ((f"{layer}.{k}", s) for layer in layers for k, s in kernels.items()):
        weights[f"{name}.weight"] = random.normal(0, 0.7 / math.sqrt(shape[1]), shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    ends = ("attention.output", "output")
    for name in ["embeddings", *(f"{layer}.{end}" for layer in layers for end in ends)]:
        weights[f"{name}.LayerNorm.weight"] = random.normal(1, 0.1, DIM)
        weights[f"{name}.LayerNorm.bias"] = random.normal(0, 0.1, DIM)
    if settings.get("model_type") == "mpnet":
        weights = as_mpnet(weights, random)
    save_file({k: w.astype("f") for k, w in weights.items()}, folder / "model.safetensors")
    config = {
        "model_type": "bert",
        "vocab_size": tables["word"],
        "hidden_size": DIM,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "intermediate_size": 48,
        "max_position_embeddings": 64,
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    return f"hf:{folder}"

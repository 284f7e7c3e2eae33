"""From a BERT-family model's files to a `Transformer` and its weights."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mtl.encoders.pretrained.files import WEIGHTS, ModelFiles
from mtl.encoders.transformer import Transformer
from mtl.errors import InputError
from mtl.files import Arrays, arrays_hash
from mtl.text.pieces import TOKENIZER, PieceTokenizer

_ANOTHER = "Choose a BERT-family model (BERT, MiniLM, e5, XLM-R), such as hf:intfloat/e5-small-v2."
# Each setting of config.json with the values that `network.bert` computes. The first is assumed.
_SUPPORTED = {
    "model_type": (None, "bert", "xlm-roberta"),
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
}
_E5_PREFIX = "query: "  # these models want it, and their files do not say so
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)")
_SAMPLE = "Héllo, wörld!  It’s 3.50€ ｆｕｌｌ cafe\u0301 Привет 请问这个 👍"


def read_model(name: str, max_tokens: int) -> tuple[Transformer, Arrays]:
    """All that can be refused is, before the weights are fetched."""
    files = ModelFiles(name)
    with _refusing_damage(files):
        config = json.loads(files.config.read_bytes())
        shape = _shape(files, config, max_tokens)
        tokenizer = _tokenizer(files, shape)
        weights = _weights(files, config, shape)
    return replace(shape, fingerprint=arrays_hash(weights)), weights | tokenizer


def read_tokenizer(name: str, max_tokens: int) -> PieceTokenizer:
    """Return the model's tokenizer, without fetching its weights."""
    files = ModelFiles(name)
    with _refusing_damage(files):
        shape = _shape(files, json.loads(files.config.read_bytes()), max_tokens)
        return shape.tokenizer(_tokenizer(files, shape))


@contextmanager
def _refusing_damage(files: ModelFiles) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        raise files.refusal(
            f"its files are damaged or incomplete ({error!r:.100}). Fetch them again. {_ANOTHER}"
        ) from None


def _first_position(config: dict[str, Any]) -> int:
    return config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0


def _shape(files: ModelFiles, config: dict[str, Any], max_tokens: int) -> Transformer:
    if config.get("auto_map"):
        raise files.refusal(f"it needs code of its own, which mtl does not run. {_ANOTHER}")
    for key, values in _SUPPORTED.items():
        if (value := config.get(key, values[0])) is None or value not in values:
            raise files.refusal(f"its {key} is {value!r:.40}. {_ANOTHER}")
    return Transformer(
        dim=config["hidden_size"],
        source=files.source,
        fingerprint="",
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        inner=config["intermediate_size"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        prefix=_E5_PREFIX if _E5.search(files.title.lower()) else "",
        max_tokens=min(max_tokens, config["max_position_embeddings"] - _first_position(config)),
    )


def _tokenizer(files: ModelFiles, shape: Transformer) -> Arrays:
    """Its pieces for a sample must be the library's, which shows that its steps are known ones."""
    import tokenizers

    definition = files.path("tokenizer.json").read_bytes()
    try:
        library = tokenizers.Tokenizer.from_str(definition.decode())
        library.no_truncation()
        library.no_padding()
        known = isinstance(library.model, tokenizers.models.WordPiece | tokenizers.models.Unigram)
        ours = PieceTokenizer(definition, shape.prefix, 1000)(_SAMPLE)
        fits = known and ours == library.encode(shape.prefix + _SAMPLE).ids
    except Exception:  # the library raises no narrower kind
        fits = False
    if not fits:
        raise files.refusal(f"its tokenizer.json is no WordPiece or Unigram as BERT's. {_ANOTHER}")
    return {TOKENIZER: np.frombuffer(definition, np.uint8)}


def _weights(files: ModelFiles, config: dict[str, Any], shape: Transformer) -> Arrays:
    import ml_dtypes  # noqa: F401  # it teaches NumPy bfloat16
    from safetensors import safe_open

    with safe_open(files.path(WEIGHTS), "np") as file:
        stored = {_plain(name): name for name in file.keys()}  # noqa: SIM118

        def read(name: str) -> np.ndarray:
            return file.get_tensor(stored[name]).astype(np.float32, copy=False)

        def norm(ours: str, theirs: str) -> Arrays:
            scale, bias = (read(f"{theirs}.LayerNorm.{end}") for end in ("weight", "bias"))
            return {f"{ours}/scale": scale, f"{ours}/bias": bias}

        def dense(ours: str, *theirs: str, factors: tuple[float, float] = (1, 1)) -> Arrays:
            kernel = np.hstack([read(f"{name}.weight").T for name in theirs]) * factors[0]
            bias = np.hstack([read(f"{name}.bias") for name in theirs]) * factors[1]
            return {f"{ours}/kernel": np.ascontiguousarray(kernel), f"{ours}/bias": bias}

        positions = read("embeddings.position_embeddings.weight")[_first_position(config) :]
        weights = norm("backbone/norm", "embeddings") | {
            "backbone/words": read("embeddings.word_embeddings.weight"),
            "backbone/positions": positions + read("embeddings.token_type_embeddings.weight")[0],
        }
        for layer in range(shape.layers):
            ours, theirs, half = f"backbone/{layer}", f"encoder.layer.{layer}", 0.5**0.5
            projections = (f"{theirs}.attention.self.{x}" for x in ("query", "key", "value"))
            weights |= dense(f"{ours}/attention", *projections)
            weights |= dense(f"{ours}/mix", f"{theirs}.attention.output.dense")
            weights |= norm(f"{ours}/mix_norm", f"{theirs}.attention.output")
            # With y = x / √2, GELU(x) is y (1 + erf y) / √2.
            weights |= dense(f"{ours}/widen", f"{theirs}.intermediate.dense", factors=(half, half))
            weights |= dense(f"{ours}/narrow", f"{theirs}.output.dense", factors=(half, 1))
            weights |= norm(f"{ours}/narrow_norm", f"{theirs}.output")
    unfit = (weights[w.name].shape != w.shape for w in shape.layout(range(shape.layers)))
    if any(unfit) or shape.dim % shape.heads or len(positions) < shape.max_tokens:
        raise files.refusal("its weights do not fit its config.json. Fetch them again.")
    return weights


def _plain(name: str) -> str:
    """Without the prefix of a model that has a head, and without the oldest models' spelling."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")

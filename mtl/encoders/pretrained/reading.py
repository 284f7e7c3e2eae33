"""From a model's name or folder to a `Transformer` with its weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mtl.encoders.pretrained.families import FAMILIES, Family, ModelConfig
from mtl.encoders.pretrained.files import ModelFiles
from mtl.encoders.pretrained.usage import Usage, read_usage
from mtl.encoders.pretrained.weights import read_weights
from mtl.encoders.transformer import DISTANCES, POSITIONS, Transformer
from mtl.errors import InputError
from mtl.files import arrays_hash
from mtl.text.pieces import TOKENIZER, PieceTokenizer

_SAMPLE = "Héllo, wörld!  It’s 3.50€ ｆｕｌｌ cafe\u0301 Привет 请问这个 👍"


def read_model(name: str, max_tokens: int, setting: str = "backbone") -> Transformer:
    """Return the model that the config key `setting` names, to read up to `max_tokens` of a text.

    All that can be refused is, before the weights are fetched.
    """
    files = ModelFiles(name, setting)
    with _refusing_damage(files):
        config = json.loads(files.config.read_bytes())
        family = _family(files, config)
        described = _describe(files, family, config, max_tokens)
        weights = read_weights(files, family, config)
    layout = described.layout(range(described.layers))
    if (
        any(weights[weight.name].shape != weight.shape for weight in layout)
        or len(weights[POSITIONS]) < described.max_tokens
    ):
        raise files.refusal("its weights do not fit its config.json. Fetch them again.")
    return replace(
        described,
        fingerprint=arrays_hash(weights),
        reach=len(weights.get(DISTANCES, ())) // 2,
        weights={**weights, **described.weights},
    )


def read_tokenizer(name: str, max_tokens: int, windows: int = 1) -> PieceTokenizer:
    """Return the model's tokenizer, without fetching its weights."""
    files = ModelFiles(name)
    with _refusing_damage(files):
        config = json.loads(files.config.read_bytes())
        described = _describe(files, _family(files, config), config, max_tokens)
        return described.in_windows(windows).tokenizer()


@contextmanager
def _refusing_damage(files: ModelFiles) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
        raise files.refusal(
            f"its files are damaged or incomplete ({error!r:.100}). Fetch them again, or choose "
            "another model."
        ) from None


def _family(files: ModelFiles, config: ModelConfig) -> Family:
    if config.get("auto_map"):
        raise files.unsupported("it needs code of its own, which mtl does not run")
    family = FAMILIES.get(config.get("model_type", ""))
    if family is None:
        raise files.unsupported(f"its model_type is {config.get('model_type')!r:.40}")
    for key, computed in family.required.items():
        if config.get(key, computed) != computed:
            raise files.unsupported(f"its {key} is {config[key]!r:.40}")
    return family


def _describe(
    files: ModelFiles, family: Family, config: ModelConfig, max_tokens: int
) -> Transformer:
    """Return the transformer with its tokenizer, but without its other weights."""
    _check_sizes(files, family, config)
    usage = read_usage(files, config[family.dim])
    positions = config["max_position_embeddings"] - family.first_position(config)
    described = Transformer(
        dim=config[family.dim],
        source=files.source,
        fingerprint="",
        layers=config[family.layers],
        heads=config[family.heads],
        inner=config[family.inner],
        epsilon=config.get("layer_norm_eps", 1e-12),
        prefix=usage.prefix,
        max_tokens=min(max_tokens, positions),
        pooling=usage.pooling,
        middle=int(family.middle * config[family.layers]),
        weights={TOKENIZER: np.frombuffer(_tokenizer(files, usage), np.uint8)},
    )
    if 2 * len(described.tokenizer().before) > positions:
        raise files.unsupported(f"its prompt {usage.prefix!r:.60} leaves too little room")
    return described


def _check_sizes(files: ModelFiles, family: Family, config: ModelConfig) -> None:
    keys = [family.dim, family.layers, family.heads, family.inner, "max_position_embeddings"]
    wrong = [key for key in keys if type(config[key]) is not int or config[key] < 1]
    if type(config.get("layer_norm_eps", 0.0)) not in (int, float):
        wrong.append("layer_norm_eps")
    if not wrong and config[family.dim] % config[family.heads]:
        wrong.append(family.heads)
    if wrong:
        raise files.refusal(
            f"its config.json cannot be right in its {wrong[0]}, {config[wrong[0]]!r:.40}. Fetch "
            "it again, or choose another model."
        )


def _tokenizer(files: ModelFiles, usage: Usage) -> bytes:
    """Return the model's tokenizer.json, which lower-cases if the usage asks for that."""
    definition = files.path("tokenizer.json").read_bytes()
    if usage.lower_case:
        plain = json.loads(definition)
        steps = filter(None, [{"type": "Lowercase"}, plain["normalizer"]])
        plain["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
        definition = json.dumps(plain).encode()
    if not _cuts_as_the_library(definition, prefix=""):
        raise files.unsupported("its tokenizer.json is no WordPiece or Unigram as BERT's")
    if usage.prefix and not _cuts_as_the_library(definition, usage.prefix):
        raise files.unsupported(f"its prompt {usage.prefix!r:.60} runs into a text's first word")
    return definition


def _cuts_as_the_library(definition: bytes, prefix: str) -> bool:
    """Equal pieces for a sample show that the tokenizer's steps are known ones."""
    import tokenizers

    try:
        library = tokenizers.Tokenizer.from_str(definition.decode())
        library.no_truncation()
        library.no_padding()
        known = isinstance(library.model, tokenizers.models.WordPiece | tokenizers.models.Unigram)
        ours = PieceTokenizer(definition, prefix, 1000)(_SAMPLE)
        return known and ours == library.encode(prefix + _SAMPLE).ids
    except Exception:  # the library raises no narrower kind
        return False

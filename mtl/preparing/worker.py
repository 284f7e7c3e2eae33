"""The process that holds a sentence-transformers model, run as a script with the model's name.

PyTorch and TensorFlow each bring an OpenMP and an LLVM, which can crash one process together.
It answers each line of JSON on standard input with one on standard output.
"""

import base64
import hashlib
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

BATCH_TOKENS = 1_500  # on a CPU, larger batches only fall out of the cache
GPU_BATCH_TOKENS = 30_000


def load(source: str) -> Any:
    """`source` is a folder, a name on the hub, or NAME@REVISION."""
    # Else transformers asks a remote service to convert a model that has only a pickle.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    import torch
    from sentence_transformers import SentenceTransformer

    torch.load = _refuse_pickle  # modules other than the transformer fall back on one unasked
    settings: dict[str, Any] = {"trust_remote_code": False}
    settings["model_kwargs"] = {"use_safetensors": True}
    if Path(source).is_absolute():
        return SentenceTransformer(source, local_files_only=True, **settings)

    name, _, revision = source.partition("@")
    settings["revision"] = revision or None
    if _knows_modules(name, revision or None):
        with suppress(Exception):  # not all downloaded yet; any other fault comes again
            return SentenceTransformer(name, local_files_only=True, **settings)
    _reach(name)
    model = SentenceTransformer(name, **settings)
    if not _knows_modules(name, revision or None, ask=True):
        raise ConnectionError("modules.json could not be downloaded")
    return model


def _refuse_pickle(*_: Any, **__: Any) -> Any:
    raise OSError("a part of the model has no weights in safetensors")


def _knows_modules(name: str, revision: str | None, *, ask: bool = False) -> bool:
    """Whether modules.json is cached, or known not to exist.

    Without that file the library takes the model for a plain transformer: another encoder.
    """
    from huggingface_hub import file_exists, try_to_load_from_cache

    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    names = [name] if "/" in name else [name, f"sentence-transformers/{name}"]
    if any(try_to_load_from_cache(n, "modules.json", cache, revision) is not None for n in names):
        return True
    return ask and not any(file_exists(n, "modules.json", revision=revision) for n in names)


def _reach(name: str) -> None:
    """Fail at once without a network. A download would retry each file, for over a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    with suppress(HfHubHTTPError):  # any answer will do
        get_hf_file_metadata(hf_hub_url(name, "config.json"))


def describe(model: Any) -> dict[str, Any]:
    """The fingerprint changes with anything that changes an embedding."""
    digest = hashlib.sha256(repr((model.max_seq_length, model.default_prompt_name)).encode())
    digest.update(json.dumps(sorted(model.tokenizer.get_vocab().items())).encode())
    # These count only where they are set, so that a plain encoder keeps the cache that it has.
    unusual = [model.prompts.get(model.default_prompt_name), model.truncate_dim]
    for module in model:
        pooling = getattr(module, "pooling_mode", "")
        digest.update(f"{type(module).__name__} {pooling}".encode())
        unusual += [
            getattr(module, "do_lower_case", False),
            not getattr(module, "include_prompt", True),
            str(getattr(module, "activation_function", "")),
        ]
    if any(unusual):
        digest.update(repr(unusual).encode())
    for weights in model.state_dict().values():
        digest.update(weights.cpu().float().numpy().tobytes())
    return {"fingerprint": digest.hexdigest()[:24], "dim": int(model.encode(["a"]).shape[1])}


def _pieces(model: Any, texts: list[str]) -> list[list[tuple[int, int]]]:
    """Where each of the model's tokens begins and ends in each text."""
    from tokenizers import Tokenizer

    inner = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
    if not hasattr(model, "uncut_tokenizer"):
        model.uncut_tokenizer = Tokenizer.from_str(inner.to_str())
        model.uncut_tokenizer.no_truncation()
        model.uncut_tokenizer.no_padding()
    found = model.uncut_tokenizer.encode_batch(texts, add_special_tokens=False)
    return [encoding.offsets for encoding in found]


def whole_words(model: Any) -> list[str]:
    """The words that are one token to the model. Vocabularies list the commonest first."""
    ids = sorted(model.tokenizer.get_vocab().values())
    words = list(dict.fromkeys(model.tokenizer.decode([i]).strip() for i in ids))
    # A lone mark of a word's start may come before the token itself.
    cut = zip(words, _pieces(model, words), strict=True)
    return [word for word, pieces in cut if pieces and pieces[-1] == (0, len(word))]


def embed(model: Any, texts: list[str], max_tokens: int) -> str:
    """Float16 vectors, in base64. A longer text keeps its head and its tail."""
    most = max(min(max_tokens, (model.max_seq_length or max_tokens + 2) - 2), 2)
    pieces = _pieces(model, texts)
    texts = [
        text if len(at) <= most else f"{text[: at[most // 2][0]]} {text[at[-(most // 2)][0] :]}"
        for text, at in zip(texts, pieces, strict=True)
    ]
    budget = BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS
    longest = min(max(map(len, pieces)), most) + 2
    vectors = model.encode(texts, batch_size=max(budget // longest, 1), normalize_embeddings=True)
    return base64.b64encode(vectors.astype("<f2").tobytes()).decode()


def _failure(error: BaseException) -> dict[str, Any]:
    kinds: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(kinds) < 50:
        kinds += [kind.__name__ for kind in type(cause).__mro__]
        cause = cause.__cause__ or cause.__context__
    return {"error": " ".join(str(error).split()), "kinds": kinds}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides, and ends this process
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print stays out of the answers

    def answer(value: Any) -> None:
        print(json.dumps(value), file=answers, flush=True)

    try:
        model = load(sys.argv[1])
        answer(describe(model))
        for line in sys.stdin:
            request = json.loads(line)
            answer({"result": embed(model, **request) if request else whole_words(model)})
    except Exception as error:
        answer(_failure(error))


if __name__ == "__main__":
    main()

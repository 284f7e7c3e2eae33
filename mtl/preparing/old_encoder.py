"""A sentence encoder as its callers see it: texts in, vectors out, each computed only once."""

import base64
import hashlib
import json
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from mtl.data.cache import Cache
from mtl.errors import InputError, RunError, require_extra

log = logging.getLogger(__name__)
CHUNK_CHARACTERS, CHUNK_TEXTS = 20_000, 1_000
PROGRESS_EVERY_SECONDS = 15
_UNREACHABLE = {"ConnectError", "ConnectTimeout", "ConnectionError", "OfflineModeIsEnabled"}
_UNKNOWN = {"HfHubHTTPError", "HFValidationError"}


def key_of(text: str, max_tokens: int) -> bytes:
    return hashlib.blake2b(f"{max_tokens} {text}".encode(), digest_size=16).digest()


class Encoder:
    def __init__(self, name: str, process: "subprocess.Popen[str]", output: IO[bytes]) -> None:
        self.name, self._process, self._output = name, process, output
        described = self._answer()
        if "error" in described:
            raise InputError(f"hf:{name}: {_remedy(name, described)}")
        self.dim: int = described["dim"]
        self.cache = Cache("embeddings", described["fingerprint"])

    def whole_words(self) -> list[str]:
        """The words of the encoder's own vocabulary, commonest first."""
        return self._ask({})

    def embed(self, texts: Sequence[str], max_tokens: int, what: str = "texts") -> np.ndarray:
        """[texts, dim], in float16. `what` names the texts in the progress lines."""
        keys = [key_of(text, max_tokens) for text in texts]
        found = self.cache.get(keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}

        def cost(key: bytes) -> int:  # about four characters make a token
            return min(len(missing[key]), 4 * max_tokens) + 8

        # Texts of a length go together, so that little of a batch is padding.
        waiting = sorted(missing, key=lambda key: len(missing[key]))
        if waiting:
            cached = f"; {len(found):,} more are cached" if found else ""
            log.info("Embedding %s %s with %s%s.", f"{len(waiting):,}", what, self.name, cached)
        total, done, count = sum(map(cost, waiting)), 0, 0
        began = shown = time.monotonic()
        while waiting:
            size = min(CHUNK_CHARACTERS // cost(waiting[-1]) + 1, CHUNK_TEXTS)
            chunk, waiting = waiting[-size:], waiting[:-size]
            answer = self._ask({"texts": [missing[key] for key in chunk], "max_tokens": max_tokens})
            rows = np.frombuffer(base64.b64decode(answer), "<f2").reshape(len(chunk), self.dim)
            entries = {key: row.tobytes() for key, row in zip(chunk, rows, strict=True)}
            self.cache.put(entries.items())
            found |= entries
            done, count = done + sum(map(cost, chunk)), count + len(chunk)
            if waiting and time.monotonic() - shown > PROGRESS_EVERY_SECONDS:
                shown = time.monotonic()
                minutes = (shown - began) * (total - done) / done / 60
                share = f"{count:,} of {len(missing):,} {what}"
                log.info("Embedded %s; about %.1f minutes are left.", share, minutes)
        joined = b"".join(found[key] for key in keys)
        return np.frombuffer(joined, "<f2").reshape(len(keys), self.dim)

    def _ask(self, request: dict[str, Any]) -> Any:
        with suppress(BrokenPipeError):  # the missing answer says more
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._answer()
        if "error" in answer:
            raise RunError(f"hf:{self.name} failed: {answer['error']:.300}. Try another encoder.")
        return answer["result"]

    def _answer(self) -> dict[str, Any]:
        if line := cast(IO[str], self._process.stdout).readline():
            return json.loads(line)
        status = self._process.wait()
        self._output.seek(0)
        last = self._output.read().decode(errors="replace").strip()[-200:]
        raise RunError(
            f"The process of hf:{self.name} ended with status {status} ({last}). It may have run "
            "out of memory. What it had embedded is cached: run the same command to go on."
        )


def _remedy(name: str, failure: dict[str, Any]) -> str:
    kinds, message = set(failure["kinds"]), failure["error"]
    if "trust_remote_code" in message:
        return "the model needs code of its own, which mtl does not run. Choose another."
    if "safetensors" in message and "OSError" in kinds:
        return (
            "the model has no weights in safetensors, and mtl reads no pickle. Save it again "
            "with sentence-transformers, or choose another."
        )
    if "ImportError" in kinds:
        return f"{message:.200}. Install mtl's extra `pretrained` again."
    if Path(name).is_absolute():
        return f"the folder holds no usable model ({message:.200}). Give one that was saved whole."
    if kinds & _UNREACHABLE:
        return (
            "the model is not downloaded, and the Hugging Face hub cannot be reached. Check the "
            "network and HF_HUB_OFFLINE, or give a folder that holds the model, as hf:./FOLDER."
        )
    if kinds & _UNKNOWN:
        return (
            "the hub has no such model or revision, or refuses it. Check the name, such as "
            "hf:intfloat/e5-small-v2; a private model needs HF_TOKEN."
        )
    return f"the model cannot be loaded ({message:.200}). Check its name and the network."


@contextmanager
def open_encoder(name: str) -> Iterator[Encoder]:
    """`name` is NAME or NAME@REVISION on the Hugging Face hub, or a folder's absolute path."""
    require_extra("pretrained", "sentence_transformers")
    log.info("Loading the encoder %s.", name)
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            text=True,
        )
        stack.enter_context(suppress(BrokenPipeError))
        stack.enter_context(process)
        stack.callback(process.kill)
        encoder = Encoder(name, process, output)
        stack.callback(encoder.cache.close)
        yield encoder

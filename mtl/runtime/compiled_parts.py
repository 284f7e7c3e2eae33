"""The parts that can run without TensorFlow, on the kernels. Each computes what its `Part` does."""

import itertools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mtl.core.outline import StoredModule
from mtl.files import Arrays
from mtl.runtime.kernels import BUCKET_BITS
from mtl.runtime.seal import Seal
from mtl.text.tokenizer import head_and_tail
from mtl.text.vocabulary import UNKNOWN, code_points, spell

KEPT_BYTES = 150_000_000
_SECOND = np.array([0, 1], np.float32)  # of two classes, only this one has a margin

# A fork waits for it. A child would otherwise inherit it locked, from a thread that it lacks.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class Tokenized(NamedTuple):
    """A batch of texts."""

    tokens: list[list[str]]
    ids: list[list[int]]
    packed: tuple[np.ndarray, np.ndarray]  # as `packed` gives it for `ids`


def packed(texts: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return all ids end to end, and each text's number of them."""
    lengths = np.array(list(map(len, texts)), np.int64)
    return np.fromiter(itertools.chain.from_iterable(texts), np.int64, lengths.sum()), lengths


def _in_float32(module: StoredModule, arrays: Arrays) -> Arrays:
    weights = module.weights(arrays)
    for name in [name for name in weights if f"{name}_step" in weights]:
        weights[name] = weights[name] * weights.pop(f"{name}_step")
    return weights


class _Responses:
    """Each word's product with every tap. Those that are met first are kept, up to KEPT_BYTES."""

    def __init__(self, vectors: np.ndarray, taps: np.ndarray) -> None:
        self._vectors = vectors
        self._taps = np.ascontiguousarray(taps.reshape(-1, taps.shape[2]).T)
        words = min(len(vectors), KEPT_BYTES // self._taps[0].nbytes)
        self._kept = np.empty((words, *taps.shape[:2]), np.float32)
        self._row = np.full(len(vectors), -1)  # of each word in `_kept`
        self._count = 0

    def of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the first three arguments of `max_responses` for these ids."""
        ids = np.where(ids < len(self._vectors), ids, UNKNOWN)
        with _LOCK:
            rows = self._row[ids]
            new = ids[rows < 0]
            if not len(new):
                return self._kept, self._kept[:0], rows
            new = np.unique(new)
            fresh = (self._vectors[new] @ self._taps).reshape(-1, *self._kept.shape[1:])
            free = np.arange(self._count, min(self._count + len(new), len(self._kept)))
            self._kept[free] = fresh[: len(free)]
            self._row[new[: len(free)]] = free
            self._count += len(free)
        return self._kept, fresh, np.where(rows < 0, -1 - new.searchsorted(ids), rows)


class _Network:
    """The word table, the CNNs and the heads."""

    def __init__(self, part: StoredModule, seal: Seal, arrays: Arrays) -> None:
        encoder, cnns = seal.outline.encoder, seal.outline.cnns
        assert encoder is not None
        assert cnns is not None
        self._leak = seal.leak
        self._epsilon = seal.epsilon
        self._window = encoder.settings["max_tokens"]
        self._cnns = cnns.settings
        self._heads = part.settings["heads"]
        self._widths = np.array(self._cnns["widths"], np.int64)
        self._weights = _in_float32(cnns, arrays) | _in_float32(part, arrays)
        self._responses = _Responses(
            _in_float32(encoder, arrays)["embedding"], self._weights["taps"]
        )

    def __call__(self, kernels: Any, texts: Tokenized) -> np.ndarray:
        features = self._features(kernels, texts)
        logits = self._head("head", np.concatenate(list(features.values()), 1))
        if self._heads["pool_classes"]:
            order = self._weights["pool/order"]
            logits += np.where(order >= 0, self._head("pool", features["shared"])[:, order], 0)
        return logits + self._heads["offset"]

    def _features(self, kernels: Any, texts: Tokenized) -> Arrays:
        ids, lengths = texts.packed
        if self._window and lengths.max() > self._window:
            ids, lengths = packed([head_and_tail(text, self._window) for text in texts.ids])
        bias, names = self._weights["bias"], self._cnns["names"]
        maxima = np.full((len(lengths), *bias.shape), -np.inf, np.float32)
        kernels.max_responses(*self._responses.of(ids), lengths, self._widths, maxima)
        by_cnn = self._leaky(maxima + bias).reshape(*maxima.shape[:2], len(names), -1)
        features = {name: by_cnn[:, :, n].reshape(len(by_cnn), -1) for n, name in enumerate(names)}
        if self._cnns["bottleneck"]:
            x = features["shared"]
            x = x - x.sum(1, keepdims=True) / x.shape[1]
            x /= np.sqrt((x * x).sum(1, keepdims=True) / x.shape[1] + self._epsilon)
            features["shared"] = self._dense("shared/bottleneck", x)
        return features

    def _leaky(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, self._leak * x)

    def _dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self._weights[f"{name}/kernel"] + self._weights[f"{name}/bias"]

    def _head(self, name: str, x: np.ndarray) -> np.ndarray:
        if self._heads["hidden"]:
            x = self._leaky(self._dense(f"{name}/hidden", x))
        return self._dense(f"{name}/out", x)


class _Ngrams:
    def __init__(self, part: StoredModule, seal: Seal, arrays: Arrays) -> None:
        self._characters = part.settings["characters"]
        self._weights = weights = _in_float32(part, arrays)
        sizes = np.bincount(weights["keys"] >> BUCKET_BITS, minlength=2**31 >> BUCKET_BITS)
        buckets = np.cumsum(np.pad(sizes, (1, 0)), dtype=np.int32)
        self._table = buckets, weights["keys"], weights["scale"], np.resize(weights["unseen"], 8)

    def __call__(self, kernels: Any, texts: Tokenized) -> np.ndarray:
        weights = self._weights
        spellings = [spell(tokens) if self._characters else "" for tokens in texts.tokens]
        characters = code_points("".join(spellings))
        sizes = np.array(list(map(len, spellings)), np.int64)
        keys = kernels.ngram_keys(*texts.packed, weights["stems"], characters, sizes)
        sums = kernels.ngram_margins(*keys, *self._table, weights["kernel"])
        if self._characters:  # words and characters each make half of the squared length
            sums = sums * 0.5**0.5
        margins = sums.astype(np.float32) + weights["bias"]
        return margins * _SECOND if margins.shape[1] == 1 else margins


CompiledPart = Callable[[Any, Tokenized], np.ndarray]  # from the kernels and a batch to its logits
# By kind. An export with any other part gets no seal, and so runs on TensorFlow.
COMPILED_PARTS: dict[str, Callable[[StoredModule, Seal, Arrays], CompiledPart]] = {
    "network": _Network,
    "ngrams": _Ngrams,
}

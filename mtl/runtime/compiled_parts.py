"""The parts that can run without TensorFlow, on the kernels. Each computes what its `Part` does."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mtl.core.cells import each_field
from mtl.core.once import Once
from mtl.core.outline import StoredModule
from mtl.core.task import Cells
from mtl.files import Arrays
from mtl.runtime.forks import fork_safe_lock
from mtl.runtime.kernels import BUCKET_BITS
from mtl.runtime.seal import Seal
from mtl.text.features import Feature, feature_values
from mtl.text.tokenizer import Tokenizer, head_and_tail
from mtl.text.vocabulary import UNKNOWN, Vocabulary, code_points, spell

KEPT_BYTES = 150_000_000
_SECOND = np.array([0, 1], np.float32)  # of two classes, only this one has a margin

_LOCK = fork_safe_lock()


class Tokenized:
    """A batch of rows, each a text and then its features."""

    def __init__(
        self, rows: Sequence[Cells], tokenizer: Tokenizer, vocabulary: Vocabulary, fields: int
    ) -> None:
        self.rows = rows
        self.tokens = [tokenizer(row[0]) for row in rows]
        self.ids = list(map(vocabulary.encode, self.tokens))
        self.packed = packed(self.ids)
        self._fields = fields
        self._tokenized = partial(Tokenized, tokenizer=tokenizer, vocabulary=vocabulary, fields=1)
        self.once = Once()  # parts that ask under the same key share the work

    def of_field(self, field: int | None) -> "Tokenized":
        """Return the same rows with only this field as their text. None stands for the whole."""
        if field is None:
            return self
        return self.once(field, lambda: self._tokenized(each_field(self.rows, self._fields)[field]))


@dataclass
class Constants:
    """What all the parts of a sealed export read."""

    seal: Seal
    arrays: Arrays
    features: list[Feature]

    @cached_property
    def cnns(self) -> "_Cnns":
        """The word table and the CNNs."""
        return _Cnns(self.seal, self.arrays)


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


def _leaky(x: np.ndarray, leak: float) -> np.ndarray:
    return np.maximum(x, leak * x)


def _dense(weights: Arrays, name: str, x: np.ndarray) -> np.ndarray:
    return x @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]


class _Cnns:
    def __init__(self, seal: Seal, arrays: Arrays) -> None:
        encoder, cnns = seal.outline.encoder, seal.outline.cnns
        assert encoder is not None
        assert cnns is not None
        self._leak = seal.leak
        self._epsilon = seal.epsilon
        self._window = encoder.settings["max_tokens"]
        self._cnns = cnns.settings
        self._widths = np.array(self._cnns["widths"], np.int64)
        self._weights = _in_float32(cnns, arrays)
        self._responses = _Responses(
            _in_float32(encoder, arrays)["embedding"], self._weights["taps"]
        )

    def features(self, kernels: Any, texts: Tokenized) -> Arrays:
        ids, lengths = texts.packed
        if self._window and lengths.max() > self._window:
            ids, lengths = packed([head_and_tail(text, self._window) for text in texts.ids])
        bias, names = self._weights["bias"], self._cnns["names"]
        maxima = np.full((len(lengths), *bias.shape), -np.inf, np.float32)
        kernels.max_responses(*self._responses.of(ids), lengths, self._widths, maxima)
        by_cnn = _leaky(maxima + bias, self._leak).reshape(*maxima.shape[:2], len(names), -1)
        features = {name: by_cnn[:, :, n].reshape(len(by_cnn), -1) for n, name in enumerate(names)}
        if self._cnns["bottleneck"]:
            x = features["shared"]
            x = x - x.sum(1, keepdims=True) / x.shape[1]
            x /= np.sqrt((x * x).sum(1, keepdims=True) / x.shape[1] + self._epsilon)
            features["shared"] = _dense(self._weights, "shared/bottleneck", x)
        return features


class _Network:
    def __init__(self, part: StoredModule, constants: Constants) -> None:
        self._cnns = constants.cnns
        self._leak = constants.seal.leak
        self._heads = part.settings["heads"]
        self._weights = _in_float32(part, constants.arrays)

    def __call__(self, kernels: Any, texts: Tokenized) -> np.ndarray:
        features = texts.once("cnns", lambda: self._cnns.features(kernels, texts))
        logits = self._head("head", np.concatenate(list(features.values()), 1))
        if self._heads["pool_classes"]:
            order = self._weights["pool/order"]
            logits += np.where(order >= 0, self._head("pool", features["shared"])[:, order], 0)
        return logits + self._heads["offset"]

    def _head(self, name: str, x: np.ndarray) -> np.ndarray:
        if self._heads["hidden"]:
            x = _leaky(_dense(self._weights, f"{name}/hidden", x), self._leak)
        return _dense(self._weights, f"{name}/out", x)


def _for_each_class(margins: np.ndarray) -> np.ndarray:
    return margins * _SECOND if margins.shape[1] == 1 else margins


class _Ngrams:
    def __init__(self, part: StoredModule, constants: Constants) -> None:
        self._characters = part.settings["characters"]
        self._weights = weights = _in_float32(part, constants.arrays)
        sizes = np.bincount(weights["keys"] >> BUCKET_BITS, minlength=2**31 >> BUCKET_BITS)
        buckets = np.cumsum(np.pad(sizes, (1, 0)), dtype=np.int32)
        self._table = buckets, weights["keys"], weights["scale"], np.resize(weights["unseen"], 8)

    def __call__(self, kernels: Any, texts: Tokenized) -> np.ndarray:
        keys = texts.once(("keys", self._characters), lambda: self._keys(kernels, texts))
        sums = kernels.ngram_margins(*keys, *self._table, self._weights["kernel"])
        if self._characters:  # words and characters each make half of the squared length
            sums = sums * 0.5**0.5
        return _for_each_class(sums.astype(np.float32) + self._weights["bias"])

    def _keys(self, kernels: Any, texts: Tokenized) -> Any:
        spellings = [spell(tokens) if self._characters else "" for tokens in texts.tokens]
        characters = code_points("".join(spellings))
        sizes = np.array(list(map(len, spellings)), np.int64)
        return kernels.ngram_keys(*texts.packed, self._weights["stems"], characters, sizes)


class _Features:
    def __init__(self, part: StoredModule, constants: Constants) -> None:
        self._features = constants.features
        self._weights = _in_float32(part, constants.arrays)

    def __call__(self, kernels: Any, texts: Tokenized) -> np.ndarray:
        cells = [row[1:] for row in texts.rows]
        values = texts.once("features", lambda: feature_values(self._features, cells))
        return _for_each_class(values @ self._weights["kernel"] + self._weights["bias"])


CompiledPart = Callable[[Any, Tokenized], np.ndarray]  # from the kernels and a batch to its logits

# By kind. An export with any other part runs on onnxruntime.
COMPILED_PARTS: dict[str, Callable[[StoredModule, Constants], CompiledPart]] = {
    "network": _Network,
    "ngrams": _Ngrams,
    "features": _Features,
}

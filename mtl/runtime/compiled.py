"""Running an export of single texts without TensorFlow, from the constants in its graph.

It computes what `model/predictor.py` does, and a property test holds the two equal.
"""

import itertools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.runtime.calibration import SCALE, SHIFT, calibrated
from mtl.runtime.constants import Sealed
from mtl.runtime.kernels import BUCKET_BITS, INTERPRETED, compiled_kernels
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model
from mtl.text.tokenizer import head_and_tail
from mtl.text.vocabulary import UNKNOWN, Vocabulary, code_points, spell

KEPT_BYTES = 150_000_000
INTERPRETED_TOKENS = 400  # Python takes about as long for these as numba does to start
_SECOND = np.array([0, 1], np.float32)  # of two classes, only this one has a margin


# A fork waits for it. A child would otherwise inherit it locked, from a thread that it lacks.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class _Responses:
    """Each word's product with every tap. Those that are met first are kept, up to KEPT_BYTES."""

    def __init__(self, vectors: np.ndarray, taps: np.ndarray) -> None:
        self._vectors, self._taps = vectors, np.ascontiguousarray(taps.reshape(-1, taps.shape[2]).T)
        words = min(len(vectors), KEPT_BYTES // self._taps[0].nbytes)
        self._kept = np.empty((words, *taps.shape[:2]), np.float32)
        self._row, self._count = np.full(len(vectors), -1), 0

    def of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first three arguments of `max_responses`."""
        with _LOCK:
            if not len(words := ids[(rows := self._row[ids]) < 0]):
                return self._kept, self._kept[:0], rows
            fresh = self._vectors[words := np.unique(words)] @ self._taps
            fresh = fresh.reshape(-1, *self._kept.shape[1:])
            free = np.arange(self._count, min(self._count + len(words), len(self._kept)))
            self._kept[free], self._row[words[: len(free)]] = fresh[: len(free)], free
            self._count += len(free)
        return self._kept, fresh, np.where(rows < 0, -1 - words.searchsorted(ids), rows)


def _packed(texts: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """All ids end to end, and each text's number of them."""
    lengths = np.array(list(map(len, texts)), np.int64)
    return np.fromiter(itertools.chain.from_iterable(texts), np.int64, lengths.sum()), lengths


class CompiledModel(Model):
    quick = True

    def __init__(self, sealed: Sealed, path: Path | str, lazy: bool) -> None:
        """A `lazy` one starts numba only when there is enough work to pay for that."""
        super().__init__(ExportMeta.from_json(sealed.meta, path))
        self._sealed, self._path = sealed, path
        self._seal, arrays = sealed.seal, sealed.arrays
        self._weights = weights = {k.removeprefix("weights/"): v for k, v in arrays.items()}
        for name in [name for name in weights if f"{name}_step" in weights]:
            weights[name] = weights[name] * weights[f"{name}_step"]
        keys = arrays["tokenizer/words"][np.argsort(arrays["tokenizer/word_ids"])]
        self._vocabulary = Vocabulary(keys, weights.get("stems", keys[:0]))
        if "taps" in weights:
            self._responses = _Responses(weights["embedding"], weights["taps"])
            self._widths = np.array(self._seal["widths"], np.int64)
        if "ngrams/keys" in weights:
            sizes = np.bincount(
                weights["ngrams/keys"] >> BUCKET_BITS, minlength=2**31 >> BUCKET_BITS
            )
            self._buckets = np.cumsum(np.pad(sizes, (1, 0)), dtype=np.int32)
            self._unseen = np.resize(weights["ngrams/unseen"], 8)
        self._interpretable = INTERPRETED_TOKENS if lazy else 0
        if not lazy:
            self._probabilities([("",)])

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (self._sealed, self._path, True)

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        tokens, weights = [self.tokenizer(text) for (text,) in rows], self._weights
        encoded = list(map(self._vocabulary.encode, tokens))
        ids, lengths = _packed(encoded)
        self._interpretable -= len(ids)
        kernels = INTERPRETED if self._interpretable >= 0 else compiled_kernels()
        logits = np.zeros((len(rows), len(self.labels)), np.float32) + weights.get("mix_bias", 0)
        if "taps" in weights:
            window, read = self._seal.get("window"), (ids, lengths)
            if window and lengths.max() > window:
                read = _packed([head_and_tail(text, window) for text in encoded])
            maxima = self._maxima(kernels, *read)
            logits += self._classify(maxima) * weights["network_weight"]
        if "ngrams/keys" in weights:
            logits += self._ngram_logits(kernels, tokens, ids, lengths)
        if SHIFT in weights:
            logits = calibrated(logits, weights[SCALE], weights[SHIFT])
        return self.objective.link(logits)

    def _maxima(self, kernels: Any, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        responses = self._responses.of(np.where(ids < len(self._vocabulary), ids, UNKNOWN))
        maxima = np.full((len(lengths), *self._weights["bias"].shape), -np.inf, np.float32)
        kernels.max_responses(*responses, lengths, self._widths, maxima)
        return maxima

    def _classify(self, maxima: np.ndarray) -> np.ndarray:
        weights, encoders = self._weights, self._seal["encoders"]
        both = self._leaky(maxima + weights["bias"]).reshape(*maxima.shape[:2], len(encoders), -1)
        features = {e: both[:, :, n].reshape(len(both), -1) for n, e in enumerate(encoders)}
        if "shared/bottleneck/kernel" in weights:
            x, size = features["shared"], features["shared"].shape[1]
            x = x - x.sum(1, keepdims=True) / size
            x /= np.sqrt((x * x).sum(1, keepdims=True) / size + self._seal["epsilon"])
            features["shared"] = self._dense("shared/bottleneck", x)
        logits = self._head("head", np.concatenate(list(features.values()), 1))
        if "pool/order" in weights:
            order = weights["pool/order"]
            logits += self._head("pool", features["shared"])[:, order] * (order >= 0)
        return logits + self.objective.offset(len(self.labels))

    def _leaky(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, self._seal["leak"] * x)

    def _dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self._weights[f"{name}/kernel"] + self._weights[f"{name}/bias"]

    def _head(self, name: str, x: np.ndarray) -> np.ndarray:
        if f"{name}/hidden/kernel" in self._weights:
            x = self._leaky(self._dense(f"{name}/hidden", x))
        return self._dense(f"{name}/out", x)

    def _ngram_logits(
        self, kernels: Any, tokens: list[list[str]], ids: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        weights, spelled = self._weights, self._seal["spelled"]
        spellings = list(map(spell, tokens)) if spelled else [""] * len(tokens)
        characters = code_points("".join(spellings)), np.array(list(map(len, spellings)), np.int64)
        keys = kernels.ngram_keys(ids, lengths, weights["stems"], *characters)
        table = self._buckets, weights["ngrams/keys"], weights["ngrams/scale"], self._unseen
        sums = kernels.ngram_margins(*keys, *table, weights["ngrams/kernel"]) * 0.5 ** (spelled / 2)
        margins = sums.astype(np.float32) + weights["ngrams/bias"]
        return margins * _SECOND if margins.shape[1] == 1 else margins

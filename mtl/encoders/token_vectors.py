"""Rows' token vectors from a transformer's frozen layers. Each distinct text is encoded once."""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mtl.console import ENCODING
from mtl.data.cache import Cache, size_limit
from mtl.encoders import transformer_layers as bert
from mtl.encoders.transformer import Transformer
from mtl.errors import InputError, RunError
from mtl.files import cache_folder, value_hash
from mtl.ops import tracing
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
BATCH_TOKENS = 1_000  # with padding. On a CPU, larger batches only fall out of the cache.
SAVE_EVERY_SECONDS = 5
_ROOM = 1.05  # what the store's file takes for each byte of vectors


class Encoded(NamedTuple):
    """What a network reads in place of `Rows.packed`."""

    ids: np.ndarray
    lengths: np.ndarray
    vectors: np.ndarray  # [tokens, dim]


class TokenVectors:
    """`weights` is called only if a text must be encoded. What is `stored` is kept in float16."""

    def __init__(
        self, shape: Transformer, weights: Callable[[], Mapping[str, Any]], stored: bool
    ) -> None:
        # Before the first layer, computing a vector is quicker than reading it.
        self.shape, self._given, self._stored = shape, weights, stored and shape.depth > 0

    @cached_property
    def _cache(self) -> Cache:
        shape = self.shape
        return Cache(
            "tokens", value_hash([shape.fingerprint, shape.heads, shape.epsilon, shape.depth])
        )

    @cached_property
    def _weights(self) -> dict[str, Any]:
        return tracing.tensors(self.shape.frozen_weights(self._given()))

    def __call__(self, rows: Rows) -> Encoded:
        assert rows.pieces is not None
        ids, lengths = rows.pieces.packed()
        keys, texts = _keys_and_texts(rows)
        found = self._cache.get(keys) if self._stored else {}
        new = dict(self._encode({key: ids for key, ids in texts.items() if key not in found}))
        if self._stored and new:
            self._cache.put(new.items())
        joined = b"".join(map((found | new).__getitem__, keys))
        vectors = np.frombuffer(joined, "<f2" if self._stored else "<f4")
        return Encoded(ids, lengths, vectors.reshape(len(ids), -1).astype(np.float32))

    def _encode(self, texts: dict[bytes, np.ndarray]) -> Iterator[tuple[bytes, bytes]]:
        """Texts of a length go together, so that little of a batch is padding."""
        waiting = sorted(texts, key=lambda key: len(texts[key]))
        while waiting:
            size = max(BATCH_TOKENS // len(texts[waiting[-1]]), 1)
            batch, waiting[-size:] = waiting[-size:], []
            lengths = np.array([len(texts[key]) for key in batch], np.int32)
            inputs = np.concatenate([texts[key] for key in batch]), lengths
            vectors = tracing.call(bert.frozen_vectors, self.shape, self._weights, (), *inputs)
            vectors = vectors.astype("<f2" if self._stored else "<f4")
            parts = np.split(vectors, np.cumsum(lengths)[:-1])
            yield from zip(batch, (part.tobytes() for part in parts), strict=True)

    def fill(
        self,
        shards: Callable[[], Iterable[Rows]],
        on_step: Callable[[str, int, int], None] | None = None,
    ) -> None:
        """Store all that the shards lack, after saying how long that will take."""
        if not self._stored:
            return
        sizes: dict[bytes, int] = {}
        sample: dict[bytes, np.ndarray] = {}
        needed: dict[bytes, int] = {}
        for rows in shards():
            needed |= {key: len(ids) for key, ids in _keys_and_texts(rows)[1].items()}
            self._check_limit(sum(needed.values()))
            texts = self._lacking(rows)
            sizes |= {key: len(ids) for key, ids in texts.items()}
            sample = sample or dict(list(texts.items())[:200])
        if not (total := sum(sizes.values())):
            log.info("Reusing the texts' vectors in %s.", self._cache.path)
            return
        self._announce(len(sizes), total, sample)
        done, saved, new = 0, time.monotonic(), {}
        try:
            for texts in map(self._lacking, shards()):
                for key, data in self._encode(texts):
                    new[key], done = data, done + sizes[key]
                    if time.monotonic() - saved > SAVE_EVERY_SECONDS:
                        self._cache.put(new.items())
                        saved, new = time.monotonic(), {}
                    if on_step:
                        on_step(ENCODING, done, total)
                self._cache.put(new.items())
                new = {}
        except KeyboardInterrupt:
            self._cache.put(new.items())
            raise KeyboardInterrupt(
                "Stopped, and what was encoded is stored. Run the same command to go on."
            ) from None
        del self._weights  # training reads only the store

    def _lacking(self, rows: Rows) -> dict[bytes, np.ndarray]:
        keys, texts = _keys_and_texts(rows)
        lacking = self._cache.lacking(keys)
        return {key: ids for key, ids in texts.items() if key in lacking}

    def _check_limit(self, tokens: int) -> None:
        """A job that evicted its own vectors would encode them again in every epoch."""
        if (size := 2 * self.shape.dim * tokens * _ROOM) > size_limit():
            raise InputError(
                f"The texts' vectors would take at least {size / 1e9:.3g} GB, and the store may "
                f"hold {size_limit() / 1e9:g}. Raise MTL_CACHE_GB, or lower text.max_tokens or a "
                "task's max_train."
            )

    def _announce(self, texts: int, tokens: int, sample: dict[bytes, np.ndarray]) -> None:
        size, folder = 2 * self.shape.dim * tokens, cache_folder()
        if size > (free := shutil.disk_usage(folder).free):
            raise RunError(
                f"The texts' vectors would take {size / 1e6:,.0f} MB, and {folder} has room for "
                f"{free / 1e6:,.0f}. Set MTL_CACHE to another folder, or lower text.max_tokens or "
                "a task's max_train."
            )
        seconds = tokens * self._seconds_per_token(sample)
        wait = f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{max(seconds, 2):.0f} seconds"
        log.info(
            "Encoding %s texts (%s tokens) will take about %s, once. It adds %s MB to %s.",
            *(f"{texts:,}", f"{tokens:,}", wait, f"{size / 1e6 + 0.5:,.0f}", self._cache.path),
        )

    def _seconds_per_token(self, sample: dict[bytes, np.ndarray]) -> float:
        next(self._encode({b"": np.zeros(2, np.int32)}))  # tracing is no part of the pace
        sizes, began = np.cumsum(list(map(len, sample.values()))), time.monotonic()
        count = min(int(np.searchsorted(sizes, 2 * BATCH_TOKENS)) + 1, len(sample))
        list(self._encode(dict(list(sample.items())[:count])))
        return (time.monotonic() - began) / sizes[count - 1]


def _keys_and_texts(rows: Rows) -> tuple[list[bytes], dict[bytes, np.ndarray]]:
    """Each text's key, in the order of `packed`, and each distinct text's ids."""
    assert rows.pieces is not None
    ids, lengths = rows.pieces.packed()
    texts = np.split(ids.astype("<i4"), np.cumsum(lengths)[:-1])
    keys = [hashlib.blake2b(text.tobytes(), digest_size=16).digest() for text in texts]
    return keys, dict(zip(keys, texts, strict=True))

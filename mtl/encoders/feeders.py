"""From rows to the arrays that a graph reads. A transformer encodes each distinct text once."""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mtl.console import ENCODING, OnStep
from mtl.core.module import Weights
from mtl.data.cache import Cache, size_limit
from mtl.encoders.encoder import Encoder
from mtl.encoders.frozen_layers import FrozenLayers, frozen_layers
from mtl.encoders.transformer import Transformer
from mtl.errors import InputError, RunError
from mtl.files import Arrays, cache_folder
from mtl.ops import tracing
from mtl.text.inputs import PIECE_INPUTS, word_inputs
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
BATCH_TOKENS = 500  # with padding. On a CPU, larger batches only fall out of the cache.
TIMED_TOKENS = 1_500  # for each thread, to tell how long encoding will take
SAVE_EVERY_SECONDS = 5
_ROOM = 1.05  # what the store's file takes for each byte of vectors
_TO_NEED_LESS = "lower a task's max_train, or the `max_tokens` that the model reads"
Shards = Callable[[], Iterable[Rows]]
Pieces = dict[bytes, np.ndarray]  # distinct texts: the ids of each, by its key in the store


class Tokens(NamedTuple):
    """What an encoder reads of some rows, packed as by `Rows.packed`."""

    ids: np.ndarray
    lengths: np.ndarray
    vectors: np.ndarray  # as `Encoder.graph_frozen` gives them; empty without frozen layers


class Feeder:
    """Feeds an encoder that reads the words' ids, and has no frozen layers."""

    def tokens(self, rows: Rows) -> Tokens:
        """Return what a training step is fed of these rows."""
        ids, lengths = rows.packed()
        return Tokens(ids, lengths, np.zeros(0, np.float32))

    def inputs(self, rows: Rows) -> Arrays:
        """Return the `Inputs` of a model that answers these rows."""
        return word_inputs(rows)

    def fill(self, shards: Shards, on_step: OnStep | None = None) -> None:
        """Do the slow work for all these rows beforehand, and say how long it will take."""


def feeder_for(
    encoder: Encoder | None, *, stored: bool, weights: Callable[[], Weights] | None = None
) -> Feeder:
    """Return the encoder's feeder. With `stored`, vectors come from the store or are added to it.

    `weights` is for an encoder that lacks its own. It is called only if a text must be encoded.
    """
    if isinstance(encoder, Transformer):
        return TransformerFeeder(encoder, weights or (lambda: encoder.weights), stored=stored)
    return Feeder()


class TransformerFeeder(Feeder):
    """Runs a transformer's frozen layers. What is `stored` is rounded to float16."""

    def __init__(
        self, transformer: Transformer, weights: Callable[[], Weights], *, stored: bool
    ) -> None:
        self._transformer = transformer
        self._load_weights = weights
        # Before the first layer, computing a vector is quicker than reading it.
        self._stored = stored and transformer.depth > 0
        self._dtype = "<f2" if self._stored else "<f4"

    @cached_property
    def _cache(self) -> Cache:
        return Cache("tokens", self._transformer.store_name)

    @cached_property
    def _frozen(self) -> FrozenLayers:
        return frozen_layers(self._transformer.with_weights(self._load_weights()))

    def tokens(self, rows: Rows) -> Tokens:
        assert rows.pieces is not None
        keys, texts = self._keys_and_pieces(rows)
        found = self._cache.get(keys) if self._stored else {}
        new = dict(self._encode({key: ids for key, ids in texts.items() if key not in found}))
        if self._stored and new:
            self._cache.put(new.items())
        found |= new
        joined = np.frombuffer(b"".join(found[key] for key in keys), self._dtype)
        vectors = joined.reshape(-1, self._transformer.dim).astype(np.float32)
        ids, lengths = rows.pieces.packed()
        if self._transformer.stores_middle:
            vectors = vectors[np.argsort(_stored_order(lengths))]
        return Tokens(ids, lengths, vectors)

    def inputs(self, rows: Rows) -> Arrays:
        if rows.pieces is None:  # a field that only the n-grams read
            return word_inputs(rows)
        ids, lengths, vectors = self.tokens(rows)
        return word_inputs(rows) | {"pieces": ids, "piece_lengths": lengths, "vectors": vectors}

    def _encode(self, texts: Pieces) -> Iterator[tuple[bytes, bytes]]:
        """Yield each key with its vectors."""
        if not texts:
            return
        batches = _batches(texts)
        inputs = (_packed([texts[key] for key in keys]) for keys in batches)
        for keys, vectors in zip(batches, self._frozen(inputs), strict=True):
            lengths = np.array([len(texts[key]) for key in keys])
            if self._transformer.stores_middle:
                vectors = vectors[_stored_order(lengths)]
                lengths = lengths + 1
            by_text = np.split(vectors.astype(self._dtype), np.cumsum(lengths)[:-1])
            for key, own in zip(keys, by_text, strict=True):
                yield key, own.tobytes()

    def fill(self, shards: Shards, on_step: OnStep | None = None) -> None:
        if not self._stored:
            return
        sizes, sample = self._survey(shards)
        total = sum(sizes.values())
        if not total:
            log.info("Reusing the texts' vectors in %s.", self._cache.path)
            return
        self._check_room(len(sizes), total)
        done = self._encode_and_announce(sample, len(sizes), total)
        unsaved: dict[bytes, bytes] = {}
        saved_at = time.monotonic()
        try:
            for rows in shards():
                for key, data in self._encode(self._lacking(rows)):
                    unsaved[key] = data
                    done += sizes[key]
                    if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                        self._save(unsaved)
                        saved_at = time.monotonic()
                    if on_step:
                        on_step(ENCODING, done, total)
                self._save(unsaved)
        except KeyboardInterrupt:
            self._save(unsaved)
            raise KeyboardInterrupt(
                "Stopped, and what was encoded is stored. Run the same command to go on."
            ) from None
        del self._frozen  # from here on, only the store is read

    def _save(self, unsaved: dict[bytes, bytes]) -> None:
        self._cache.put(unsaved.items())
        unsaved.clear()

    def _survey(self, shards: Shards) -> tuple[dict[bytes, int], Pieces]:
        """Return the number of tokens of each text that the store lacks, and some such texts."""
        needed: dict[bytes, int] = {}
        sizes: dict[bytes, int] = {}
        sample: Pieces = {}
        for rows in shards():
            _, texts = self._keys_and_pieces(rows)
            needed |= {key: len(ids) for key, ids in texts.items()}
            self._check_limit(self._bytes(len(needed), sum(needed.values())))
            lacking = self._lacking(rows)
            sizes |= {key: len(ids) for key, ids in lacking.items()}
            sample = sample or _first_tokens(lacking, TIMED_TOKENS * tracing.thread_count())
        return sizes, sample

    def _lacking(self, rows: Rows) -> Pieces:
        keys, texts = self._keys_and_pieces(rows)
        lacking = self._cache.lacking(keys)
        return {key: ids for key, ids in texts.items() if key in lacking}

    def _bytes(self, texts: int, tokens: int) -> int:
        vectors = tokens + texts if self._transformer.stores_middle else tokens
        return 2 * self._transformer.dim * vectors

    def _check_limit(self, size: int) -> None:
        """A job that evicted its own vectors would encode them again in every epoch."""
        if size * _ROOM > size_limit():
            raise InputError(
                f"The texts' vectors would take at least {size * _ROOM / 1e9:.3g} GB, and the "
                f"store may hold {size_limit() / 1e9:g}. Raise MTL_CACHE_GB, or {_TO_NEED_LESS}."
            )

    def _check_room(self, texts: int, tokens: int) -> None:
        size = self._bytes(texts, tokens)
        free = shutil.disk_usage(cache_folder()).free
        if size > free:
            raise RunError(
                f"The texts' vectors would take {size / 1e6:,.0f} MB, and {cache_folder()} has "
                f"room for {free / 1e6:,.0f}. Set MTL_CACHE to another folder, or {_TO_NEED_LESS}."
            )

    def _encode_and_announce(self, sample: Pieces, texts: int, tokens: int) -> int:
        """Store the sample's vectors, and say how long all will take. Returns its tokens."""
        list(self._encode({b"": np.zeros(2, np.int32)}))  # starting is no part of the pace
        began = time.monotonic()
        encoded = dict(self._encode(sample))
        done = sum(map(len, sample.values()))
        seconds = tokens * (time.monotonic() - began) / done
        self._save(encoded)
        wait = f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{max(seconds, 2):.0f} seconds"
        log.info(
            "Encoding %s texts (%s tokens) will take about %s, once. It adds %s MB to %s.",
            f"{texts:,}",
            f"{tokens:,}",
            wait,
            f"{self._bytes(texts, tokens) / 1e6 + 0.5:,.0f}",
            self._cache.path,
        )
        return done

    def _keys_and_pieces(self, rows: Rows) -> tuple[list[bytes], Pieces]:
        """Return each text's key, in the order of `Rows.packed`, and the distinct texts."""
        assert rows.pieces is not None
        ids, lengths = rows.pieces.packed()
        texts = np.split(ids.astype("<i4"), np.cumsum(lengths)[:-1])
        window = self._transformer.max_tokens
        keys = []
        for text in texts:
            salt = b"%d" % window if len(text) > window else b""  # it decides where a text is cut
            keys.append(hashlib.blake2b(text.tobytes(), digest_size=16, salt=salt).digest())
        return keys, dict(zip(keys, texts, strict=True))


def _first_tokens(texts: Pieces, tokens: int) -> Pieces:
    """Return the first texts, until they have so many tokens together."""
    count = np.searchsorted(np.cumsum(list(map(len, texts.values()))), tokens) + 1
    return dict(list(texts.items())[:count])


def _batches(texts: Pieces) -> list[list[bytes]]:
    """Return the keys in batches, the longest texts first. Those of a length go together."""
    waiting = sorted(texts, key=lambda key: len(texts[key]))
    batches = []
    while waiting:
        size = max(BATCH_TOKENS // len(texts[waiting[-1]]), 1)
        batches.append(waiting[-size:])
        del waiting[-size:]
    return batches


def _packed(texts: list[np.ndarray]) -> Arrays:
    lengths = np.array(list(map(len, texts)), np.int32)
    return dict(zip(PIECE_INPUTS, (np.concatenate(texts), lengths), strict=True))


def _stored_order(lengths: np.ndarray) -> np.ndarray:
    """Return the order that moves each text's middle vector from the end to after its tokens."""
    tokens = lengths.sum()
    return np.insert(np.arange(tokens), np.cumsum(lengths), tokens + np.arange(len(lengths)))

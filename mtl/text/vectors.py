"""The initial embedding table: skip-gram vectors of the corpora, a file's vectors, or random."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mtl.text.vocabulary import RESERVED

MEAN_NORM = 3.0
TOKEN_BUDGET = 16_000_000  # tokens read by skip-gram over all its passes
MOST_TOKENS = TOKEN_BUDGET // 2  # a larger corpus is sampled


def train_vectors(sentences: Sequence[list[str]], dim: int, seed: int) -> dict[str, np.ndarray]:
    """Train skip-gram on `sentences`, and return a vector for each word that occurs repeatedly.

    The result is empty if there are fewer than two such words.
    """
    from gensim.models import Word2Vec

    counts = Counter(itertools.chain.from_iterable(sentences))
    tokens = counts.total()
    repeated = {word: count for word, count in counts.items() if count > 1}
    if len(repeated) < 2:
        return {}
    model = Word2Vec(
        vector_size=dim,
        sg=1,
        negative=3,
        alpha=0.05,
        min_count=1,
        sample=float(np.clip(500 / tokens, 1e-4, 1e-2)),  # a small corpus has no words to spare
        workers=1,  # gensim repeats its result only with one
        seed=seed,
    )
    model.build_vocab_from_freq(repeated)
    epochs = int(np.clip(round(TOKEN_BUDGET / tokens), 2, 12))
    model.train(sentences, total_words=tokens, epochs=epochs)
    return dict(zip(model.wv.index_to_key, whitened(model.wv.vectors, dim), strict=True))


def whitened(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Return `vectors` projected on their `dim` main components.

    The components are half whitened (U·√S), so that a few do not drown the rest.
    """
    centred = vectors - vectors.mean(0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    floor = max(1e-6 * variances.max(), 1e-30)
    return centred @ (axes / np.maximum(variances, floor) ** 0.25)[:, -dim:]


def initial_table(
    words: Sequence[str], known: Mapping[str, np.ndarray], dim: int, seed: int
) -> np.ndarray:
    """Return an embedding table with a row for each reserved id, and then for each of `words`.

    The `known` vectors are scaled to a mean length of MEAN_NORM. The other rows are noise.
    """
    noise = 0.1 if known else 1.0  # among real vectors, a word without one should say little
    shape = (len(RESERVED) + len(words), dim)
    table = np.random.default_rng(seed).standard_normal(shape, np.float32)
    table *= noise / np.sqrt(dim)
    rows = [row for row, word in enumerate(words, len(RESERVED)) if word in known]
    if rows:
        vectors = np.array([known[word] for word in words if word in known], np.float64)
        table[rows] = vectors * (MEAN_NORM / max(np.linalg.norm(vectors, axis=1).mean(), 1e-12))
    return table

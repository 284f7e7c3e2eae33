"""Word vectors from a sentence encoder, which reads each word as a text of its own."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mtl.errors import InputError
from mtl.preparing.old_encoder import Encoder
from mtl.text.tokenizer import Tokenizer
from mtl.text.vectors import whitened

WORD_TOKENS = 16
LEAST_SCRIPT_SHARE = 0.01


def word_vectors(
    encoder: Encoder, tokenizer: Tokenizer, words: Sequence[str], most_others: int, dim: int
) -> dict[str, np.ndarray]:
    """Vectors for `words`, and for the encoder's own commonest in the same scripts."""
    if dim > encoder.dim:
        raise InputError(
            f"hf:{encoder.name} has {encoder.dim} dimensions. Set vectors.dim to that, or less."
        )
    every = list(words)
    if most_others:
        every += common_words(encoder.whole_words(), tokenizer, words)[:most_others]
    vectors = encoder.embed(list(map(tokenizer.word_of, every)), WORD_TOKENS, "words")
    vectors = vectors.astype(np.float32)
    return dict(zip(every, whitened(vectors, dim), strict=True)) if every else {}


def common_words(offered: Sequence[str], tokenizer: Tokenizer, words: Sequence[str]) -> list[str]:
    """A multilingual encoder's words are mostly of scripts that the user's texts never have."""
    counts, known = Counter(map(_script, words)), set(words)
    scripts = {name for name, count in counts.items() if count >= LEAST_SCRIPT_SHARE * len(words)}
    single = (tokens[0] for word in offered if len(tokens := tokenizer.split(word)) == 1)
    return [w for w in dict.fromkeys(single) if w not in known and _script(w) in scripts]


def _script(word: str) -> str:
    return unicodedata.name(word[0], "?").split()[0]

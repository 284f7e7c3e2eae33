"""Word vectors from a sentence encoder, which reads each word as a text of its own."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mtl.errors import InputError
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.text.pieces import WORD_MARK, PieceTokenizer
from mtl.text.tokenizer import Tokenizer
from mtl.text.vectors import whitened

LEAST_SCRIPT_SHARE = 0.01


def word_vectors(
    encoder: SentenceEncoder, tokenizer: Tokenizer, words: Sequence[str], most_others: int, dim: int
) -> dict[str, np.ndarray]:
    """Return vectors of `dim` values for `words`, and for up to `most_others` more words.

    Those are the encoder's own commonest, in the same scripts.
    """
    transformer = encoder.transformer
    if dim > transformer.dim:
        raise InputError(
            f"hf:{transformer.source} has {transformer.dim} dimensions. Set vectors.dim to that, "
            "or less."
        )
    every = list(words)
    if most_others:
        every += common_words(whole_words(transformer.tokenizer()), tokenizer, words)[:most_others]
    if not every:
        return {}
    texts = list(map(tokenizer.word_of, every))
    encoder.prepare(lambda: [texts])
    return dict(zip(every, whitened(encoder.embed(texts), dim), strict=True))


def whole_words(pieces: PieceTokenizer) -> list[str]:
    """Return the words that are one token to an encoder. Vocabularies list the commonest first."""
    vocabulary = pieces.model()["vocab"]
    if pieces.unigram:
        by_id = [piece for piece, _ in vocabulary]
    else:
        by_id = sorted(vocabulary, key=vocabulary.get)
    words = []
    for number, piece in enumerate(by_id):
        word = piece.removeprefix(WORD_MARK)
        # A lone mark of a word's start may come before the token itself.
        *_, last, _ = pieces(word)
        if word and last == number:
            words.append(word)
    return words


def common_words(offered: Sequence[str], tokenizer: Tokenizer, words: Sequence[str]) -> list[str]:
    """Return the offered words that are new, and in the scripts of `words`.

    A multilingual encoder's words are mostly of scripts that the user's texts never have.
    """
    counts = Counter(map(_script, words))
    scripts = {name for name, count in counts.items() if count >= LEAST_SCRIPT_SHARE * len(words)}
    known = set(words)
    single = [tokens[0] for tokens in map(tokenizer.split, offered) if len(tokens) == 1]
    return [w for w in dict.fromkeys(single) if w not in known and _script(w) in scripts]


def _script(word: str) -> str:
    return unicodedata.name(word[0], "?").split()[0]

"""A run's words and their first vectors, from `vectors.source` and from the run in `start_from`."""

import logging
from collections.abc import Callable, Container, Sequence

import numpy as np

from mtl.config.load import vector_file
from mtl.data.records.draft import Draft
from mtl.data.records.manifest import DEFAULT_DIM
from mtl.data.tasks import TRAIN, UNLABELED
from mtl.preparing.encoder_words import word_vectors
from mtl.preparing.old_encoder import Encoder
from mtl.text.vector_files import read_vectors
from mtl.text.vectors import MEAN_NORM, initial_table, train_vectors
from mtl.text.vocabulary import RESERVED, most_frequent
from mtl.warm_start.earlier_run import EarlierRun

log = logging.getLogger(__name__)

# Vectors from a smaller corpus make a worse network than random ones.
FEWEST_TOKENS = 200_000
# A larger one takes long, and repays that only if it has many rows for each labelled one.
QUICK_TOKENS, ROWS_PER_LABELLED_ROW = 1_000_000, 10


def choose_words(
    draft: Draft, encoder: Encoder | None, earlier: EarlierRun | None
) -> Callable[[], np.ndarray]:
    """Give the draft its vocabulary. Returns the slow part, which makes the word table."""
    vectors, seed, given = draft.config.vectors, draft.config.split_seed, {}
    words = most_frequent(draft.counts.words, draft.config.text.max_words)
    dim = DEFAULT_DIM if vectors.dim == "auto" else vectors.dim
    if encoder is not None:
        given = word_vectors(encoder, draft.tokenizer, words, vectors.max_words, dim)
    elif path := vector_file(draft.config):
        wanted = "auto" if earlier else vectors.dim
        found = read_vectors(path, draft.tokenizer, set(words), vectors.max_words, wanted)
        draft.warnings += found.warnings(path)
        dim, given = found.dim, found.vectors
    # Earlier words keep their ids, so that earlier n-gram keys keep their meaning.
    earlier_words, trained = earlier.embedding() if earlier else ([], None)
    draft.choose_words([*earlier_words, *words, *given])

    def word_table() -> np.ndarray:
        known = given
        wanted = (
            _corpus_vectors_pay(draft) if vectors.source == "auto" else vectors.source == "corpus"
        )
        if wanted and len(draft.words) > len(earlier_words):
            log.info("Training word vectors.")
            known = train_vectors(draft.sentences(), dim, seed)
        table = initial_table(draft.words, known, dim, seed)
        return table if trained is None else continued_table(trained, table, draft.words, known)

    return word_table


def _corpus_vectors_pay(draft: Draft) -> bool:
    tokens = draft.counts.network_tokens
    if draft.config.backbone or tokens < FEWEST_TOKENS:
        return False
    tasks = draft.corpus.tasks
    scored = [tasks[draft.config.target]] if draft.config.target else tasks.values()
    labelled = sum((task.split == TRAIN).sum() for task in scored)
    every = sum(np.isin(task.split, (TRAIN, UNLABELED)).sum() for task in tasks.values())
    return tokens <= QUICK_TOKENS or bool(every >= ROWS_PER_LABELLED_ROW * labelled)


def continued_table(
    earlier: np.ndarray, fresh: np.ndarray, words: Sequence[str], known: Container[str]
) -> np.ndarray:
    """An earlier run's trained rows, and then the new words' in the same space.

    Fresh vectors have axes of their own. The words that are in both tables give the linear map.
    """
    real = np.array([False] * len(RESERVED) + [word in known for word in words])
    common = real[: len(earlier)]
    x, y = fresh[: len(earlier)][common].astype(np.float64), earlier[common]
    mapping = np.linalg.solve(x.T @ x + MEAN_NORM**2 * np.eye(x.shape[1]), x.T @ y)
    added = fresh[len(earlier) :] @ mapping * real[len(earlier) :, None]
    # A word without a vector gets a little noise, which tells it from the others.
    noise = np.random.default_rng(0).standard_normal(added.shape) * 0.1 / np.sqrt(added.shape[1])
    return np.concatenate([earlier, added + noise], dtype=np.float32)

"""A run's words and their first vectors, from `vectors.source` and from the run in `start_from`."""

import logging
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from mtl.config.load import vector_file
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.records.manifest import DEFAULT_DIM
from mtl.data.tasks import TRAIN, UNLABELED, UNUSED
from mtl.encoders.transformer import Transformer
from mtl.preparing.encoder_words import word_vectors
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.text.vector_files import read_vectors
from mtl.text.vectors import MEAN_NORM, initial_table, train_vectors
from mtl.text.vocabulary import RESERVED, most_frequent
from mtl.warm_start.earlier_run import EarlierRun

log = logging.getLogger(__name__)

# Vectors from a smaller corpus make a worse network than random ones.
FEWEST_TOKENS = 200_000
# A larger one takes long, and repays that only if it has many rows for each labelled one.
QUICK_TOKENS, ROWS_PER_LABELLED_ROW = 1_000_000, 10


class Words(NamedTuple):
    """A run's vocabulary."""

    rows: WordedDraft
    table: Callable[[], np.ndarray]  # makes the first vectors, which can take long
    warnings: list[str]


def choose_words(
    config: Config,
    draft: Draft,
    transformer: Transformer | None,
    earlier: EarlierRun | None,
    on_step: OnStep | None,
) -> Words:
    """Choose the draft's words. `transformer` is the model of `vectors.source: hf:MODEL`."""
    vectors, seed = config.vectors, config.split_seed
    words = most_frequent(draft.counts.words, config.text.max_words)
    dim = DEFAULT_DIM if vectors.dim == "auto" else vectors.dim
    given: dict[str, np.ndarray] = {}
    warnings = []
    path = vector_file(config)
    if transformer is not None:
        encoder = SentenceEncoder(transformer, on_step)
        given = word_vectors(encoder, draft.tokenizer, words, vectors.max_words, dim)
    elif path is not None:
        wanted = "auto" if earlier else vectors.dim
        found = read_vectors(path, draft.tokenizer, set(words), vectors.max_words, wanted)
        warnings = found.warnings(path)
        dim, given = found.dim, found.vectors
    # Earlier words keep their ids, so that earlier n-gram keys keep their meaning.
    earlier_words, trained = earlier.embedding() if earlier else ([], None)
    rows = WordedDraft(draft, [*earlier_words, *words, *given])
    count = sum(int((task.split != UNUSED).sum()) for task in draft.corpus.tasks.values())
    log.info("Read %s rows; the vocabulary has %s words.", f"{count:,}", f"{len(rows.words):,}")

    def word_table() -> np.ndarray:
        known = given
        if _trains_vectors(config, draft) and len(rows.words) > len(earlier_words):
            log.info("Training word vectors.")
            known = train_vectors(draft.sentences(rows.words, seed), dim, seed)
        table = initial_table(rows.words, known, dim, seed)
        return table if trained is None else continued_table(trained, table, rows.words, known)

    return Words(rows, word_table, warnings)


def _trains_vectors(config: Config, draft: Draft) -> bool:
    """Return whether vectors are trained on the corpora: as asked, or where that pays."""
    if config.vectors.source != "auto":
        return config.vectors.source == "corpus"
    tokens = draft.counts.network_tokens
    has_network = all(task.holds_out for task in draft.tasks.values())
    if config.backbone or not has_network or tokens < FEWEST_TOKENS:
        return False
    tasks = draft.corpus.tasks
    scored = [tasks[config.target]] if config.target else tasks.values()
    labelled = sum((task.split == TRAIN).sum() for task in scored)
    every = sum(np.isin(task.split, (TRAIN, UNLABELED)).sum() for task in tasks.values())
    return tokens <= QUICK_TOKENS or bool(every >= ROWS_PER_LABELLED_ROW * labelled)


def continued_table(
    earlier: np.ndarray, fresh: np.ndarray, words: Sequence[str], known: Container[str]
) -> np.ndarray:
    """Return an earlier run's trained rows, and then the new words' in the same space.

    Fresh vectors have axes of their own. The words that are in both tables give the linear map.
    """
    real = np.array([False] * len(RESERVED) + [word in known for word in words])
    common = real[: len(earlier)]
    x = fresh[: len(earlier)][common].astype(np.float64)
    y = earlier[common]
    mapping = np.linalg.solve(x.T @ x + MEAN_NORM**2 * np.eye(x.shape[1]), x.T @ y)
    added = fresh[len(earlier) :] @ mapping * real[len(earlier) :, None]
    # A word without a vector gets a little noise, which tells it from the others.
    noise = np.random.default_rng(0).standard_normal(added.shape) * 0.1 / np.sqrt(added.shape[1])
    return np.concatenate([earlier, added + noise], dtype=np.float32)

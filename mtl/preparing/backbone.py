"""Choosing a transformer by a draft's language, and fitting one to its texts."""

import logging
from typing import NamedTuple

from mtl.core.task import Texts
from mtl.data.records.draft import Draft
from mtl.encoders.pretrained.automatic import model_for
from mtl.encoders.pretrained.reading import read_model
from mtl.encoders.pretrained.standardising import standardised
from mtl.encoders.transformer import CENTRE, Transformer
from mtl.text.rows import Rows

log = logging.getLogger(__name__)
SAMPLE_ROWS = 500


class Backbone(NamedTuple):
    """A transformer that is ready for the records."""

    transformer: Transformer
    warnings: list[str]


def backbone_by_language(draft: Draft, max_tokens: int) -> Transformer:
    """Return the transformer that `auto` stands for."""
    name, sentence = model_for(_sample(draft, task) for task in draft.tasks)
    log.info("%s", sentence)
    return read_model(name, max_tokens)


def fit_backbone(transformer: Transformer, draft: Draft) -> Backbone:
    """Standardise the transformer on the draft's texts, unless an earlier run has done so."""
    log.info(
        "The backbone is %s: %d layers of width %d.",
        transformer.source,
        transformer.layers,
        transformer.dim,
    )
    if transformer.prefix:
        log.info("It gets %r before each text.", transformer.prefix)
    samples = {task: transformer.rows(_sample(draft, task)) for task in draft.tasks}
    if CENTRE not in transformer.weights:
        transformer = standardised(transformer, list(samples.values()))
    return Backbone(transformer, _on_long_texts(samples, transformer))


def _sample(draft: Draft, task: str) -> list[Texts]:
    return draft.texts(task, draft.tasks[task].typical_split, SAMPLE_ROWS)


def _on_long_texts(samples: dict[str, Rows], transformer: Transformer) -> list[str]:
    most = transformer.tokenizer().max_tokens
    shares = {task: (pieces.lengths >= most).mean() for task, pieces in samples.items()}
    return [
        f"{task}: about {share:.0%} of the texts are longer than {most} of the backbone's tokens, "
        f"so it does not read their middle. Raise text.max_windows if it should."
        for task, share in shares.items()
        if share > 0.25
    ]

"""A draft's transformer: the one named, the earlier run's, or that for its language."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mtl.config.load import encoder_name
from mtl.config.schema import Config
from mtl.core.task import Texts
from mtl.data.records.draft import Draft
from mtl.encoders.pretrained.automatic import model_for
from mtl.encoders.pretrained.reading import read_model
from mtl.encoders.token_vectors import TokenVectors
from mtl.encoders.transformer import CENTRE, SCALE, Transformer
from mtl.files import Arrays
from mtl.text.rows import Rows
from mtl.warm_start.earlier_run import EarlierRun

log = logging.getLogger(__name__)
Pretrained = tuple[Transformer, Arrays]
SAMPLE_ROWS, SAMPLE_TOKENS = 500, 4_000


def named_backbone(config: Config, earlier: EarlierRun | None) -> Pretrained | None:
    """The one that is known before the corpora are read, if any is."""
    if earlier:
        shape, weights = earlier.backbone()
        most = min(config.text.max_tokens, len(weights["backbone/positions"]))
        return replace(shape, max_tokens=most), weights
    name = encoder_name(config.backbone)
    return read_model(name, config.text.max_tokens) if name else None


def add_backbone(draft: Draft, named: Pretrained | None) -> None:
    shape, weights = named or _by_language(draft)
    shape.tuning(draft.config.train.backbone_layers)  # only to refuse too many early
    log.info("The backbone is %s: %d layers of width %d.", shape.source, shape.layers, shape.dim)
    if shape.prefix:
        log.info("It gets %r before each text.", shape.prefix)
    samples = {task: shape.tokenizer(weights).rows(_sample(draft, task)) for task in draft.tasks}
    draft.warnings += _on_long_texts(samples, shape, weights)
    if CENTRE not in weights:
        weights |= _standard(samples, shape, weights)
    draft.add_backbone(shape.to_json(), weights)


def _sample(draft: Draft, task: str) -> list[Texts]:
    return draft.texts(task, draft.tasks[task].own_split("train"), SAMPLE_ROWS)


def _by_language(draft: Draft) -> Pretrained:
    name, sentence = model_for(_sample(draft, task) for task in draft.tasks)
    log.info("%s", sentence)
    return read_model(name, draft.config.text.max_tokens)


def _on_long_texts(samples: dict[str, Rows], shape: Transformer, weights: Arrays) -> Iterator[str]:
    may_rise = shape.max_tokens < len(weights["backbone/positions"])
    remedy = "Raise text.max_tokens." if may_rise else "This model can read no more."
    for task, pieces in samples.items():
        if (share := (pieces.lengths >= shape.max_tokens).mean()) > 0.25:
            yield (
                f"{task}: about {share:.0%} of the texts are longer than {shape.max_tokens} of the "
                f"backbone's tokens, so it does not read their middle. {remedy}"
            )


def _standard(samples: dict[str, Rows], shape: Transformer, weights: Arrays) -> Arrays:
    """From equally many tokens of each task. Some dimensions are constant, hence the epsilon."""
    encode, found = TokenVectors(shape, lambda: weights, stored=True), []
    for pieces in samples.values():
        last = np.searchsorted(np.cumsum(pieces.lengths.sum(1)), SAMPLE_TOKENS / len(samples))
        found.append(encode(replace(pieces, pieces=pieces)[: last + 1]).vectors)
    vectors = np.concatenate(found)
    variance = vectors.var(0)
    return {CENTRE: vectors.mean(0), SCALE: (variance + 1e-2 * variance.mean() + 1e-12) ** -0.5}

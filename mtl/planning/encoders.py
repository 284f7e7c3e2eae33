"""A run's encoder in each of its phases, and encoding its texts beforehand."""

from collections.abc import Iterator
from typing import NamedTuple

from mtl.config.schema import Config, Train
from mtl.console import OnStep
from mtl.data.records.store import Records
from mtl.encoders.encoder import Encoder
from mtl.encoders.feeders import Feeder, feeder_for
from mtl.encoders.transformer import Transformer
from mtl.encoders.word_table import WordTable
from mtl.planning.defaults import main_task
from mtl.planning.names import MOST_POOL_ROWS, self_training_rounds
from mtl.text.rows import Rows


class Fed(NamedTuple):
    """An encoder without its frozen weights, and what feeds it from the run's records."""

    encoder: Encoder
    feeder: Feeder


def encoders_for(config: Config, records: Records) -> list[Fed]:
    """Return the run's encoder. One that is to be fine-tuned stands twice: frozen, then tuned."""
    if records.manifest.backbone is None:
        table = WordTable(dim=records.manifest.dim, max_tokens=config.text.max_tokens)
        return [Fed(table, Feeder())]
    return _transformers(config.train, records)


def frozen_transformer(records: Records) -> Fed:
    """Return the records' transformer, wholly frozen, with only the weights that `encode` reads."""
    transformer = Transformer.from_settings(records.manifest.backbone or {})
    names = [weight.name for group in transformer.groups(False) for weight in group.layout]
    return _fed(transformer.with_weights(records.backbone_weights(names)), records)


def _fed(transformer: Transformer, records: Records) -> Fed:
    return Fed(transformer, feeder_for(transformer, stored=True, weights=records.backbone_weights))


def _transformers(train: Train, records: Records) -> list[Fed]:
    frozen = Transformer.from_settings(records.manifest.backbone or {})
    tuned = frozen.tuning(train.backbone_layers)
    return [_fed(transformer, records) for transformer in dict.fromkeys([frozen, tuned])]


def short_fields(records: Records, task: str) -> list[int]:
    """Return the fields that a transformer also reads by themselves.

    One that makes up most of the text has nearly the same vector as the whole.
    """
    fields = range(records.tasks[task].fields)
    if len(fields) == 1:
        return []
    return [k for k in fields if 2 * records.of_field(k).tokens(task) < records.tokens(task)]


def encode_texts(config: Config, records: Records, on_step: OnStep | None) -> None:
    """Fill the store for a run on a transformer. A text that this omits is encoded when read."""
    train = config.train
    for_adversary = train.unlabeled_share not in ("auto", 0)
    main = main_task(config.target, records.tasks)
    self_trains = train.self_training and self_training_rounds(config, records.tasks)

    def shards() -> Iterator[Rows]:
        for task, info in records.tasks.items():
            for split, names in info.shards.items():
                taught = any(x.taught.get(split) for x in info.each_output(task).values())
                read = for_adversary or info.labels_from or taught
                if not info.holds_out or (split == "unlabeled" and task == main and self_trains):
                    yield records.rows(
                        task, split, MOST_POOL_ROWS if split == "unlabeled" else None
                    )
                elif split != "unlabeled" or read:
                    for field in (None, *short_fields(records, task)):
                        yield from (records.of_field(field).shard(task, name) for name in names)

    for _, feeder in _transformers(train, records):
        feeder.fill(shards, on_step)

"""A run's backbone in each of its phases, and encoding its texts for a transformer."""

from collections.abc import Iterator

from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.core.parameters import named_arrays
from mtl.data.records.store import Records
from mtl.encoders.token_vectors import TokenVectors
from mtl.encoders.transformer import Transformer
from mtl.encoders.word_table import Backbone
from mtl.files import Arrays
from mtl.planning.phases import Phase
from mtl.text.rows import Rows

SOFTENING = 0.25


def backbones_for(config: Config, records: Records) -> list[tuple[Backbone, TokenVectors | None]]:
    """A transformer that is to be fine-tuned stands twice: frozen, and then with those layers."""
    if records.manifest.backbone is None:
        return [(Backbone(records.manifest.dim), None)]
    frozen = Transformer.from_json(records.manifest.backbone)
    shapes = dict.fromkeys([frozen, frozen.tuning(config.train.backbone_layers)])
    return [(shape, TokenVectors(shape, records.backbone_weights, stored=True)) for shape in shapes]


def soften_heads(phase: Phase, weights: Arrays) -> None:
    """Before fine-tuning, in place. Heads that know their rows by heart pass on only noise."""
    for group in {g.name: g for g in phase.groups if g.name in weights}.values():
        for name, array in named_arrays(group.layout, weights[group.name]).items():
            if name.startswith(("head/out/", "pool/out/")):
                array *= SOFTENING


def encode_texts(config: Config, records: Records, on_step: OnStep | None) -> None:
    """Any text that this leaves out is encoded when it is first read."""
    for_adversary = config.train.unlabeled_share not in ("auto", 0)

    def shards() -> Iterator[Rows]:
        for task, info in records.tasks.items():
            for split, names in info.shards.items():
                read = for_adversary or info.labels_from or info.taught.get(split)
                if split != "unlabeled" or read:
                    yield from (records.shard(task, name) for name in names)

    for _, encode in backbones_for(config, records):
        if encode is not None:
            encode.fill(shards, on_step)

"""A phase of training: the networks that it trains, and how their weights are grouped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mtl.config.schema import Config, one_of
from mtl.core.labels import Pool, pool_of
from mtl.core.parameters import ParamGroup, named_arrays
from mtl.encoders.word_table import Backbone
from mtl.files import Arrays
from mtl.network.architecture import Architecture, discriminator_layout
from mtl.planning.tasks import TrainingTask
from mtl.text.rows import Rows

if TYPE_CHECKING:  # schedules and stopping read phases without TensorFlow
    from mtl.encoders.token_vectors import TokenVectors

JOINT, FINETUNE, ALONE, REFIT = "joint", "finetune", "alone", "refit"
FROZEN = "frozen"  # before a phase that fine-tunes a transformer: the same networks without that
_ENCODERS = {"none": ("private",), "shared": ("shared",), "shared_private": ("shared", "private")}


@dataclass(frozen=True)
class Network:
    task: TrainingTask
    shape: Architecture
    groups: tuple[ParamGroup, ...]
    pool: Pool  # of this task alone, unless `shape.pooled`
    encode: "TokenVectors | None"  # on a transformer

    @property
    def pool_order(self) -> np.ndarray:
        return np.array(self.pool.maps[self.task.name].classes, np.int32)

    def weights(self, snapshot: Arrays) -> Arrays:
        """What it reads, by name, out of the phase's variables."""
        weights = {"pool/order": self.pool_order} if self.shape.pooled else {}
        for group in self.groups:
            value = snapshot[group.name]
            weights |= {group.name: value} if group.by_rows else named_arrays(group.layout, value)
        return weights

    def over_rows(self, function: Callable[..., Any], snapshot: Arrays, rows: Rows) -> Any:
        """`function` is one of `model.predictor`."""
        from mtl.model import predictor

        return predictor.over_rows(function, self.shape, self.weights(snapshot), rows, self.encode)


@dataclass(frozen=True)
class Phase:
    name: str  # joint, finetune, alone-TASK, frozen, frozen-TASK or refit
    networks: dict[str, Network]  # by task
    discriminator: ParamGroup | None
    steps_per_epoch: int
    epochs: int
    eval_every: int
    head_start: float = 0  # the share of it that passes before the target takes a step
    follows: str | None = None  # the phase whose best weights it starts from

    @property
    def tasks(self) -> list[str]:
        return list(self.networks)

    @property
    def tunes_backbone(self) -> bool:
        transformer = self.networks[self.tasks[0]].shape.transformer
        return bool(transformer and transformer.tuned)

    @property
    def groups(self) -> list[ParamGroup]:
        """Those of its networks. A shared one stands once for each task."""
        return [group for network in self.networks.values() for group in network.groups]


def shares(phase: str) -> bool:
    return phase in (JOINT, FINETUNE, FROZEN)


def is_preliminary(phase: str) -> bool:
    return phase.partition("-")[0] == FROZEN


def network_for(
    task: TrainingTask,
    config: Config,
    sharing: str,
    pools: list[Pool],
    backbone: Backbone,
    encode: "TokenVectors | None",
    frozen: set[str],
) -> Network:
    model, train = config.model, config.train
    pool = pool_of(task.name, len(task.labels), pools if sharing != "none" else [])
    shape = Architecture(
        input=task.input,
        objective=task.objective,
        classes=len(task.labels),
        backbone=backbone,
        comparison=model.pairs if task.input.pair else None,
        encoders=_ENCODERS[sharing],
        pool_classes=pool.classes if pool in pools else 0,
        widths=tuple(map(int, model.widths)),
        filters=model.filters,
        hidden=one_of(model.hidden, task.input.kind),
        bottleneck=0 if sharing == "none" else int(model.bottleneck),
        window=None if encode else config.text.max_tokens,
    )
    names = {"own": f"task/{task.name}"}
    if shape.pooled:
        names["pool"] = f"pool/{pools.index(pool)}"
        if task.input.symmetric:
            names["pool"] += "/symmetric"
    # Each task has an optimizer of its own, also for the weights that it shares.
    moments, groups = f"optimizer/task/{task.name}", []
    for role, layout in shape.parts().items():
        name = names.get(role, role)
        group = ParamGroup(role, name, f"{moments}/{role}", layout, train.optimizer)
        groups.append(replace(group, weight_decay=train.weight_decay, frozen=role in frozen))
    return Network(task, shape, (*groups, *backbone.groups(config)), pool, encode)


def discriminator_for(networks: list[Network]) -> ParamGroup:
    layout, name = discriminator_layout(networks[0].shape.judged, len(networks)), "discriminator"
    group = ParamGroup(name, name, f"optimizer/{name}", layout, "adam", rate=name)
    return replace(group, per_task=False, predicts=False)

"""A phase of training: the networks that it trains, and how their weights are grouped."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mtl.config.schema import Config, Model, one_of
from mtl.core.labels import Pool, pool_of
from mtl.core.parameters import Layout, ParamGroup, named_arrays
from mtl.encoders.encoder import Encoder
from mtl.encoders.transformer import Transformer
from mtl.files import Arrays
from mtl.network.architecture import (
    HEAD,
    POOL,
    POOL_ORDER,
    PRIVATE,
    SHARED,
    Architecture,
    Cnns,
    Heads,
    Trunk,
    discriminator_layout,
)
from mtl.planning.tasks import TrainingTask

if TYPE_CHECKING:  # schedules and stopping read phases without TensorFlow
    from mtl.encoders.feeders import Feeder

JOINT, FINETUNE, ALONE, REFIT = "joint", "finetune", "alone", "refit"
FROZEN = "frozen"  # the name of a preliminary phase
_CNNS = {"none": (PRIVATE,), "shared": (SHARED,), "shared_private": (SHARED, PRIVATE)}


@dataclass(frozen=True, kw_only=True)
class Network:
    """One task's network in one phase. A *snapshot* has the values of the phase's variables."""

    task: TrainingTask
    shape: Architecture
    groups: tuple[ParamGroup, ...]
    pool: Pool  # of this task alone, unless `shape.pooled`
    feeder: "Feeder"

    @property
    def pool_order(self) -> np.ndarray:
        """The pool's class for each of the task's, or -1."""
        return np.array(self.pool.maps[self.task.name].classes, np.int32)

    @property
    def tunes_backbone(self) -> bool:
        """Whether layers of a transformer train."""
        encoder = self.shape.encoder
        return isinstance(encoder, Transformer) and encoder.tuned > 0

    def trunk(self, snapshot: Arrays) -> Trunk:
        """Return its encoder and its CNNs, with the weights that the snapshot has for them."""
        shape = self.shape
        pieces = self.shape.pieces()
        of_encoder = [group for group in self.groups if group.role not in shape.roles()]
        of_cnns = self._weights(snapshot, [pieces[name] for name in shape.cnns.names])
        encoder = shape.encoder.with_weights(_named(of_encoder, snapshot))
        return Trunk(shape.input, encoder, shape.cnns.with_weights(of_cnns))

    def head_weights(self, snapshot: Arrays) -> Arrays:
        """Return the weights of its heads, out of the snapshot."""
        pieces = self.shape.pieces()
        if not self.shape.pooled:
            return self._weights(snapshot, [pieces[HEAD]])
        return self._weights(snapshot, [pieces[HEAD], pieces[POOL]]) | {POOL_ORDER: self.pool_order}

    def _weights(self, snapshot: Arrays, layouts: list[Layout]) -> Arrays:
        every = _named(self.groups, snapshot)
        return {weight.name: every[weight.name] for layout in layouts for weight in layout}


def _named(groups: Sequence[ParamGroup], snapshot: Arrays) -> Arrays:
    weights = {}
    for group in groups:
        if group.by_rows:
            weights[group.name] = snapshot[group.name]
        else:
            weights |= named_arrays(group.layout, snapshot[group.name])
    return weights


@dataclass(frozen=True, kw_only=True)
class Phase:
    """A stretch of training with one set of networks."""

    name: str  # joint, finetune, alone-TASK, frozen, frozen-TASK or refit
    kind: str  # JOINT, FINETUNE, ALONE or REFIT
    networks: dict[str, Network]  # by task
    discriminator: ParamGroup | None = None
    steps_per_epoch: int
    epochs: int
    eval_every: int
    head_start: float = 0  # the share of it that passes before the target takes a step
    follows: str | None = None  # the phase whose best weights it starts from
    # Whether it only prepares the next phase, which is the same but fine-tunes a transformer.
    preliminary: bool = False

    @property
    def tasks(self) -> list[str]:
        """The names of the tasks that it trains."""
        return list(self.networks)

    @property
    def sharing(self) -> bool:
        """Whether its networks learn from other tasks."""
        return self.kind in (JOINT, FINETUNE)

    @property
    def tunes_backbone(self) -> bool:
        """Whether layers of a transformer train."""
        return self.networks[self.tasks[0]].tunes_backbone

    @property
    def groups(self) -> list[ParamGroup]:
        """Its networks' groups of weights. A shared one stands once for each task."""
        return [group for network in self.networks.values() for group in network.groups]


def network_for(
    task: TrainingTask,
    config: Config,
    *,
    sharing: str,
    pools: list[Pool],
    encoder: Encoder,
    feeder: "Feeder",
    frozen: Collection[str],
) -> Network:
    """Return the task's network under this `model.sharing`. Roles in `frozen` do not train."""
    pool = pool_of(task.name, len(task.labels), pools if sharing != "none" else [])
    pool_classes = pool.classes if pool in pools else 0
    shape = _architecture(task, config.model, sharing, encoder, pool_classes)
    names = {"own": f"task/{task.name}"}
    if shape.pooled:
        names["pool"] = f"pool/{pools.index(pool)}"
        if task.input.symmetric:
            names["pool"] += "/symmetric"
    groups = [
        ParamGroup(
            role=role,
            name=names.get(role, role),
            # Each task has an optimizer of its own, also for the weights that it shares.
            moments=f"optimizer/task/{task.name}/{role}",
            layout=layout,
            optimizer=config.train.optimizer,
            weight_decay=config.train.weight_decay,
            frozen=role in frozen,
        )
        for role, layout in shape.roles().items()
    ]
    groups += encoder.groups(config.vectors.frozen)
    return Network(task=task, shape=shape, groups=tuple(groups), pool=pool, feeder=feeder)


def _architecture(
    task: TrainingTask, model: Model, sharing: str, encoder: Encoder, pool_classes: int
) -> Architecture:
    comparison = model.pairs if task.input.pair else None
    cnns = Cnns(
        names=_CNNS[sharing],
        dim=encoder.dim,
        widths=tuple(map(int, model.widths)),
        filters=model.filters,
        aligned=comparison == "aligned",
        bottleneck=0 if sharing == "none" else int(model.bottleneck),
    )
    heads = Heads(
        input=task.input,
        comparison=comparison,
        classes=len(task.labels),
        pool_classes=pool_classes,
        hidden=one_of(model.hidden, task.input.kind),
        offset=task.objective.offset(len(task.labels)),
    )
    return Architecture(
        input=task.input, objective=task.objective, encoder=encoder, cnns=cnns, heads=heads
    )


def discriminator_for(networks: Sequence[Network]) -> ParamGroup:
    """Return the weights of the discriminator between these networks' tasks."""
    return ParamGroup(
        role="discriminator",
        name="discriminator",
        moments="optimizer/discriminator",
        layout=discriminator_layout(networks[0].shape.cnns.judged, len(networks)),
        optimizer="adam",
        rate="discriminator",
        per_task=False,
        predicts=False,
    )

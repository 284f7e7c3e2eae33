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
    POOL,
    POOL_ORDER,
    PRIVATE,
    SHARED,
    Architecture,
    Cnns,
    Heads,
    OutputShape,
    Trunk,
    discriminator_layout,
    of_output,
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
    pools: tuple[Pool, ...]  # for each output; of that alone, unless its shape is `pooled`
    feeder: "Feeder"

    def pool_order(self, number: int) -> np.ndarray:
        """Return the pool's class for each of one output's, or -1."""
        return np.array(self.pools[number].maps[self.task.outputs[number].name].classes, np.int32)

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

    def head_weights(self, snapshot: Arrays, number: int) -> Arrays:
        """Return the weights of one output's heads, out of the snapshot."""
        weights = self.shape.head_weights(number, _named(self.groups, snapshot))
        if self.shape.outputs[number].pooled:
            weights[POOL_ORDER] = self.pool_order(number)
        return weights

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
    open_pools = pools if sharing != "none" else []
    own_pools = tuple(pool_of(output.name, output.classes, open_pools) for output in task.outputs)
    pool_classes = [pool.classes if pool in pools else 0 for pool in own_pools]
    shape = _architecture(task, config.model, sharing, encoder, pool_classes)
    names = {"own": f"task/{task.name}"}
    for number, pool in enumerate(own_pools):
        if pool in pools:
            ending = "/symmetric" if task.input.symmetric else ""
            names[of_output(number, POOL)] = f"pool/{pools.index(pool)}{ending}"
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
    return Network(task=task, shape=shape, groups=tuple(groups), pools=own_pools, feeder=feeder)


def _architecture(
    task: TrainingTask, model: Model, sharing: str, encoder: Encoder, pool_classes: list[int]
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
    outputs = []
    for output, of_pool in zip(task.outputs, pool_classes, strict=True):
        heads = Heads(
            input=task.input,
            comparison=comparison,
            classes=output.classes,
            pool_classes=of_pool,
            hidden=one_of(model.hidden, task.input.kind),
            offset=output.objective.offset(output.classes),
        )
        outputs.append(OutputShape(output.objective, heads))
    return Architecture(input=task.input, encoder=encoder, cnns=cnns, outputs=tuple(outputs))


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

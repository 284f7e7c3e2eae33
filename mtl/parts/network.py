"""The part `network`: an output's heads, which read the CNNs. The training loop fits it."""

from dataclasses import dataclass

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.files import Arrays
from mtl.network.architecture import Heads
from mtl.network.batch import Batch, over_rows
from mtl.network.layers import classify
from mtl.parts.part import Fit, FitContext, Fitter, Part, Trained
from mtl.planning.phases import Network
from mtl.text.rows import Rows


@dataclass(frozen=True, kw_only=True)
class NetworkPart(Part):
    """Its weights are those of `Heads.layout`, and POOL_ORDER if it has a pool's head."""

    kind = "network"
    reads_encoder = True
    reads_cnns = True
    heads: Heads

    def logits(self, batch: Batch) -> tf.Tensor:
        return classify(self.heads, self.weights, batch.features)

    @classmethod
    def is_wanted(cls, trained: Trained, settings: Model) -> bool:
        return True

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return _AlreadyFitted(context)


def network_logits(network: Network, snapshot: Arrays, rows: Rows) -> list[np.ndarray]:
    """Return the logits that each output of a network gives these rows, under this snapshot."""
    parts = [_part_of(network, snapshot, number) for number in range(len(network.shape.outputs))]
    return over_rows(_logits, network.trunk(snapshot), network.feeder, rows, *parts)


def _logits(batch: Batch, *parts: NetworkPart) -> list[tf.Tensor]:
    return [part.logits(batch) for part in parts]


def _part_of(network: Network, snapshot: Arrays, number: int) -> NetworkPart:
    heads = network.shape.outputs[number].heads
    return NetworkPart(heads=heads, weights=network.head_weights(snapshot, number))


class _AlreadyFitted(Fitter):
    def __init__(self, context: FitContext) -> None:
        self._context = context

    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        network, task = trained.network, trained.output.task

        def of_each_output() -> list[np.ndarray]:
            return network_logits(
                network, trained.snapshot, self._context.records.rows(task, "dev")
            )

        def dev_logits() -> np.ndarray:
            logits = self._context.once((NetworkPart, task, trained.name), of_each_output)
            return logits[trained.number][:, :, None]

        return Fit(
            names=["network"],
            prior=np.ones(1),
            dev_logits=dev_logits,
            parts=lambda shares: [_part_of(network, trained.snapshot, trained.number)],
        )

    def answer_fold(self, trained: Trained, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """The network has seen every training row, so it abstains."""
        return np.zeros((asked.sum(), trained.output.classes, 1), np.float32)

"""The part `network`: an output's heads, which read the CNNs. The training loop fits it."""

from dataclasses import dataclass

import numpy as np

from mtl.backend import tf
from mtl.config.schema import Model
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.network.architecture import Architecture, Heads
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
    def is_wanted(cls, shape: Architecture, settings: Model) -> bool:
        return True

    @classmethod
    def fitter(cls, context: FitContext) -> Fitter:
        return _AlreadyFitted(context.records)


def network_logits(network: Network, snapshot: Arrays, rows: Rows) -> np.ndarray:
    """Return the logits that a network gives these rows, with the weights in `snapshot`."""
    part = _part_of(network, snapshot)
    return over_rows(_logits, network.trunk(snapshot), network.feeder, rows, part)


def _logits(batch: Batch, part: NetworkPart) -> tf.Tensor:
    return part.logits(batch)


def _part_of(network: Network, snapshot: Arrays) -> NetworkPart:
    return NetworkPart(heads=network.shape.heads, weights=network.head_weights(snapshot))


class _AlreadyFitted(Fitter):
    def __init__(self, records: Records) -> None:
        self._records = records

    def fit(self, trained: Trained, *, with_dev: bool) -> Fit:
        def dev_logits() -> np.ndarray:
            dev = self._records.rows(trained.task.name, "dev")
            return network_logits(trained.network, trained.snapshot, dev)[:, :, None]

        return Fit(
            names=["network"],
            prior=np.ones(1),
            dev_logits=dev_logits,
            part=lambda shares: _part_of(trained.network, trained.snapshot),
        )

    def answer_fold(self, trained: Trained, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """The network has seen every training row, so it abstains."""
        return np.zeros((asked.sum(), len(trained.task.labels), 1), np.float32)

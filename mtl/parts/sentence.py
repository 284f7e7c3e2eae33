"""Linear models on a transformer's sentence vectors: the `backbone` part of a model."""

from functools import partial

import numpy as np

from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.linear.models import Linear, fit_discriminant, fit_logistic
from mtl.model import predictor
from mtl.parts.linear_rows import LinearFitter
from mtl.planning.phases import Network
from mtl.planning.plan import Plan

MOST_VALUES = 20_000_000  # of sentence vectors, to fit on


class SentenceFitter(LinearFitter):
    fit = staticmethod(fit_logistic)

    def __init__(
        self,
        network: Network,
        snapshot: Arrays,
        sharing: bool,
        resolved: Plan,
        records: Records,
    ) -> None:
        self.most_rows = MOST_VALUES // network.shape.backbone.dim // network.shape.input.sides
        super().__init__(network.task.name, sharing, resolved, records)
        self.features = partial(network.over_rows, predictor.sentence_features, snapshot)
        self.matrix = self.features(self.rows)

    def models(self, task: str, left_out: np.ndarray) -> dict[str, Linear]:
        models = super().models(task, left_out)
        if self._few_rows and task == self.task:
            own = self.own & ~left_out & self._labelled
            models["a discriminant on its"] = self._of_few(fit_discriminant, own)
        return models

"""Labels that have no training row, beside labels that have some."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mtl.backend import tf
from mtl.core.module import Module
from mtl.linear.models import Linear
from mtl.network.batch import Batch
from mtl.parts.linear import for_each_class
from mtl.parts.sentence import sentence_features


@dataclass(frozen=True, kw_only=True)
class Rowless(Module):
    """An output's parts have learnt that such a label never occurs, so its name answers for it.

    The weights are the `kernel` and the `bias` of `Names.with_rows`, and `labels`, which has 1 for
    each label without rows.
    """

    kind = "rowless"

    @classmethod
    def of(cls, model: Linear, labels: np.ndarray) -> Self:
        """Return the module for this model of the sentence vectors, and this mask of labels."""
        mask = labels.astype(np.float32)
        return cls(weights={"kernel": model.kernel, "bias": model.bias, "labels": mask})

    def logits(self, batch: Batch) -> tf.Tensor:
        """Return the logits that the names give all the labels."""
        margins = sentence_features(batch) @ self.weights["kernel"] + self.weights["bias"]
        return for_each_class(margins)

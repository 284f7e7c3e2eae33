"""One table of n-grams for a new task's models and for an earlier run's."""

from typing import NamedTuple

import numpy as np

from mtl.linear.models import Linear
from mtl.ngrams.table import NgramTable, channels, most_keys


class EarlierNgrams(NamedTuple):
    """An earlier run's n-gram model for a new task, with the priors that it suggests."""

    table: NgramTable
    model: Linear
    weight: float  # of this model
    new_weight: float  # of the new run's n-gram models together
    network_weight: float


def merged(new: NgramTable, earlier: NgramTable, model: Linear) -> tuple[NgramTable, Linear]:
    """Return the joint table, and the `earlier` table's `model` as it reads that one.

    Where both do not fit, the earlier n-grams of least weight give way, but to no less than half.
    """
    old_keys, new_keys = earlier.weights["keys"], new.weights["keys"]
    per_key = channels(new.input)
    columns = model.kernel.shape[1]
    of_keys, of_summaries = np.split(model.kernel, [per_key * len(old_keys)])
    by_key = of_keys.reshape(per_key, len(old_keys), columns)
    most = most_keys(new.input, max(columns, 2))
    fresh = ~np.isin(new_keys, old_keys)
    weight = np.abs(by_key).sum((0, 2)) + np.where(np.isin(old_keys, new_keys), 1e9, 0)
    kept = np.argsort(-weight, kind="stable")[: max(most - int(fresh.sum()), most // 2)]
    # A low scale marks a common n-gram.
    order = np.argsort(new.weights["scale"], kind="stable")
    added = order[fresh[order]][: most - len(kept)]

    keys = np.concatenate([old_keys[kept], new_keys[added]])
    scale = np.concatenate([earlier.weights["scale"][kept], new.weights["scale"][added]])
    ranks = np.argsort(keys)
    weights = {**new.weights, "keys": keys[ranks], "scale": scale[ranks]}
    if new.input.pair:
        weights |= {name: earlier.weights[name] for name in ("unseen", "centre")}
    rows = np.pad(by_key[:, kept], [(0, 0), (0, len(added)), (0, 0)])[:, ranks]
    kernel = np.concatenate([rows.reshape(-1, columns), of_summaries])
    return new.with_weights(weights), Linear(kernel, model.bias)

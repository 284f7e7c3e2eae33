"""One table of n-grams for a new task's models and for an earlier run's."""

import numpy as np

from mtl.files import Arrays
from mtl.linear.models import Linear
from mtl.ngrams.table import NgramTable, channels, most_keys


def merged(new: NgramTable, earlier: Arrays, model: Linear) -> tuple[NgramTable, Linear]:
    """The joint table, and `model` of the `earlier` table as it reads that one.

    Where both do not fit, the earlier n-grams of least weight give way, but to no less than half.
    """
    old_keys, new_keys = earlier["ngrams/keys"], new.arrays["ngrams/keys"]
    per_key, classes = channels(new.input), model.kernel.shape[1]
    by_key = model.kernel[: per_key * len(old_keys)].reshape(per_key, len(old_keys), classes)
    most = most_keys(new.input, max(classes, 2))
    fresh = ~np.isin(new_keys, old_keys)
    weight = np.abs(by_key).sum((0, 2)) + np.isin(old_keys, new_keys) * 1e9
    kept = np.argsort(-weight, kind="stable")[: max(most - int(fresh.sum()), most // 2)]
    # A low scale marks a common n-gram.
    order = np.argsort(new.arrays["ngrams/scale"], kind="stable")
    added = order[fresh[order]][: most - len(kept)]

    keys = np.concatenate([old_keys[kept], new_keys[added]])
    scale = np.concatenate([earlier["ngrams/scale"][kept], new.arrays["ngrams/scale"][added]])
    ranks = np.argsort(keys)
    table = new.arrays | {"ngrams/keys": keys[ranks], "ngrams/scale": scale[ranks]}
    if new.input.pair:
        table |= {name: earlier[name] for name in ("ngrams/unseen", "ngrams/centre")}
    rows = np.pad(by_key[:, kept], [(0, 0), (0, len(added)), (0, 0)])[:, ranks]
    kernel = np.concatenate([rows.reshape(-1, classes), model.kernel[per_key * len(old_keys) :]])
    return NgramTable(new.input, table), Linear(kernel, model.bias)

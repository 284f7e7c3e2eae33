"""Whether the target's model that was trained alone is to be kept in place of the shared one."""

import logging

from mtl.core.intervals import is_gain
from mtl.core.scores import merit, score_by
from mtl.selection.contenders import Contender

log = logging.getLogger(__name__)

# The standard errors by which the loss on dev rows must be lower: one-sided, at 95%.
STANDARD_ERRORS = 1.645


def guarded(shared: Contender, alone: Contender, metric: str) -> Contender:
    """Return the shared model, unless the held-out rows show that sharing did harm."""
    with_sharing = score_by(shared.scores(), metric)
    without = score_by(alone.scores(), metric)
    found = f"{metric} is {with_sharing:.4f} with sharing and {without:.4f} alone"
    harmed = merit(without, metric) > merit(with_sharing, metric)
    if harmed:
        # The loss tells more finely than a few rows that change sides. Under folds, all the
        # target's rows speak and the networks do not, so it takes less.
        gains = shared.losses() - alone.losses()
        needed = 0 if shared.first.folded else STANDARD_ERRORS
        harmed = is_gain(gains, shared.first.rows.groups, needed)
        if not harmed:
            found += ", but the loss does not bear that out"
    kept = "the model trained alone" if harmed else "the shared model"
    log.info("%s: dev %s, so %s is kept.", shared.task.name, found, kept)
    return alone if harmed else shared

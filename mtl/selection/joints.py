"""Fitting how a table's outputs are decoded together, on its held-out rows."""

from collections.abc import Sequence

import numpy as np

from mtl.linear.mixing import fit_blend
from mtl.model.joint import Joint
from mtl.selection.candidates import Blended

# The priors: of all the members' logits together, of the combination's, and of `_rarity`.
MEMBERS, COMBINATION, RARITY = 0.7, 0.35, 0.5
MOST_ROWS = 3_000


def fit_joint(members: Sequence[Blended], combination: Blended, *, calibrate: bool) -> Joint:
    """Return the joint of these outputs. Without `calibrate`, it keeps its priors."""
    candidate = combination.candidate
    output = candidate.output
    classes = np.array(output.stored.combinations, np.int32)
    counts = np.array(output.stored.label_counts, float)
    shares = np.array([*[MEMBERS / len(members)] * len(members), COMBINATION, RARITY])
    if calibrate:
        rows = np.flatnonzero(output.objective.is_known(candidate.rows.labels))[-MOST_ROWS:]
        truth = candidate.rows.labels[rows]
        # A training row must not count towards its own combination.
        own = np.eye(len(counts))[truth] * (rows < candidate.folded)[:, None]
        terms = [
            x.final_logits[rows][:, column] for x, column in zip(members, classes.T, strict=True)
        ]
        terms += [combination.final_logits[rows], _rarity(counts - own, counts, classes)]
        logits, weights = {"all": np.stack(terms, 2)}, candidate.rows.weights[rows]
        shares = fit_blend(output.objective, logits, truth, weights, {"all": shares}).weights["all"]
    preference = np.zeros(len(classes))
    for member, column in zip(members, classes.T, strict=True):
        preference += np.log(member.candidate.output.class_weights)[column]
    return Joint(
        outputs=tuple(str(x.candidate.output.stored.name) for x in (*members, combination)),
        weights={
            "combinations": classes,
            "shares": shares[:-1].astype(np.float32),
            "bias": (shares[-1] * _rarity(counts, counts, classes)).astype(np.float32),
            "preference": preference.astype(np.float32),
        },
    )


def _rarity(seen: np.ndarray, counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the log of how much less often each combination was `seen` than by chance, or 0.

    One wrong label in the training rows makes a combination, which its labels would then favour.
    """
    smoothed = counts + 0.5
    by_chance = np.full(len(counts), smoothed.sum())
    for column in classes.T:
        by_chance *= np.bincount(column, smoothed)[column] / smoothed.sum()
    return np.log((seen + 0.5) / by_chance).clip(max=0)

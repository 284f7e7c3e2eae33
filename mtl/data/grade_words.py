"""The English words with which trackers and surveys commonly name their grades."""

from collections.abc import Sequence

from mtl.core.labels import label_key

# Each scale runs from its lowest grade to its highest.
_SCALES = (
    ("lowest", "very low", "low", "normal", "medium", "high", "very high", "highest", "urgent"),
    ("low", "normal", "medium", "moderate", "high", "critical"),
    ("trivial", "minor", "normal", "major", "critical", "blocker"),
    ("very poor", "poor", "fair", "average", "good", "very good", "excellent"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
    ("very dissatisfied", "dissatisfied", "neutral", "satisfied", "very satisfied"),
)


def in_order(labels: Sequence[str]) -> list[str] | None:
    """Return the labels from lowest to highest, if they are three or more grades of one scale."""
    by_key = {label_key(label): label for label in labels}
    for scale in _SCALES:
        found = [by_key[key] for key in map(label_key, scale) if key in by_key]
        if len(found) == len(labels) >= 3:
            return found
    return None

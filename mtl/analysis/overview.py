"""What can be said of a model whose accuracy is unknown: what it does with the task's own rows."""

import itertools
from collections.abc import Sequence

import numpy as np

from mtl.core.objectives.objective import Answer
from mtl.core.task import Texts
from mtl.errors import counted, some
from mtl.model.output import Output
from mtl.planning.tasks import TrainingTask
from mtl.runs.state import Overview

TYPICAL_ROWS, MOST_CHARACTERS, SHOWN_CHARACTERS = 3, 300, 70
MOST_SHOWN_LABELS, MOST_PAIRS = 12, 10
LEAST_SHARE = 0.1  # of an even share: a label with less attracts nothing
NEAREST_ROWS, LEAST_FIT = 5, 0.7  # a name is in doubt if its nearest rows are this much farther
ALIKE = 0.9  # the correlation from which two names draw the same rows
FEWEST_ROWS_A_LABEL = 5  # to tell either


def overview(
    output: Output, answer: Answer, texts: Sequence[Texts], similarities: np.ndarray | None
) -> Overview:
    """Describe an output's answers for these rows. `similarities` are theirs to each name."""
    labels = output.labels
    given = output.objective.as_probabilities(answer.decided, len(labels)) > 0
    shares = given.mean(0)
    typical = {}
    for number, label in enumerate(labels):
        rows = np.flatnonzero(given[:, number])
        surest = rows[np.argsort(-answer.prob[rows, number], kind="stable")]
        distinct = dict.fromkeys(_cut(" ".join(texts[row]), MOST_CHARACTERS) for row in surest[:50])
        typical[label] = list(distinct)[:TYPICAL_ROWS]
    found = Overview(
        rows=len(texts), shares=dict(zip(labels, shares.tolist(), strict=True)), typical=typical
    )
    if len(texts) < FEWEST_ROWS_A_LABEL * len(labels):
        return found
    idle = shares < LEAST_SHARE / len(labels)
    if similarities is not None:
        fit = np.sort(similarities, 0)[-NEAREST_ROWS:].mean(0)
        idle |= fit < LEAST_FIT * np.median(fit)
        found.alike = _alike(labels, similarities)
    found.idle = list(itertools.compress(labels, idle))
    return found


def _alike(labels: list[str], similarities: np.ndarray) -> list[list[str]]:
    standard = (similarities - similarities.mean(0)) / similarities.std(0).clip(1e-9)
    correlations = np.triu(standard.T @ standard / len(standard), 1)
    pairs = np.argwhere(correlations >= ALIKE)
    closest = pairs[np.argsort(-correlations[tuple(pairs.T)], kind="stable")][:MOST_PAIRS]
    return [[labels[first], labels[second]] for first, second in closest]


def _cut(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def on_the_source(task: TrainingTask, *, scored: bool) -> str:
    """Say what a task without dev rows was learnt from. Unless it is `scored`, it has no score."""
    rows = task.stored.rows("train")
    source = "its teacher" if task.has_teacher else "its labels' names"
    if rows:
        source += f" and {counted(rows, 'labelled row')}, which are too few to hold any out"
    sentence = f"{task.name} was learnt from {source}"
    if scored:
        return f"{sentence}. Its probabilities are only rough."
    return (
        f"{sentence}, so its accuracy is unknown, and its probabilities are only rough. For a "
        "score, label some random rows and give them as `test`, or to `mtl evaluate --data`."
    )


def on_an_overview(name: str, found: Overview) -> list[str]:
    """Give each label's share and typical rows, and name the labels that need other words."""
    commonest = sorted(found.shares, key=lambda label: -found.shares[label])
    sentences = [
        f"Of {found.rows:,} rows of {name}, each label gets this share, and rows like these:"
    ]
    for label in commonest[:MOST_SHOWN_LABELS]:
        rows = " | ".join(f"“{_cut(text, SHOWN_CHARACTERS)}”" for text in found.typical[label][:2])
        sentences.append(f"  {found.shares[label]:4.0%} {some([label])}  {rows}".rstrip())
    if len(commonest) > MOST_SHOWN_LABELS:
        sentences.append(f"  The report has the other {len(commonest) - MOST_SHOWN_LABELS} labels.")
    unused = [x for x in found.idle if found.shares[x] < LEAST_SHARE / len(found.shares)]
    if unused:
        sentences.append(
            f"Hardly a row gets {some(unused, 10)}. If the rows have such cases, describe the "
            "label in their words (`descriptions`). If not, remove it."
        )
    if far := [label for label in found.idle if label not in unused]:
        sentences.append(
            f"No row is worded much like {some(far, 10)}, so read the rows that get it. If they "
            "fit, all is well. If not, describe the label (`descriptions`) or remove it."
        )
    if found.alike:
        pairs = "; ".join(" and ".join(some([label]) for label in pair) for pair in found.alike)
        sentences.append(
            f"These names draw the same rows, and cannot be told apart: {pairs}. Describe what "
            "sets each apart, label some rows of both, or merge them."
        )
    return sentences

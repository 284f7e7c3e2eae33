"""What is wrong with a corpus that can be read: duplicates, conflicts, leaks, thin classes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mtl.config.load import SPLITS
from mtl.data.tasks import DEV, TEST, TRAIN, Corpus, TaskCorpus
from mtl.errors import counted

SERIOUS_SHARE = 0.02


@dataclass(frozen=True)
class Finding:
    message: str
    serious: bool  # worth repeating when training starts


def find_faults(corpus: Corpus) -> list[Finding]:
    findings = []
    for task in corpus.tasks.values():
        findings += [] if task.labels_from else _repeats(task) + _sizes(task)
        for split in (DEV, TEST):
            findings += _leaks(task, split, corpus)
    return findings


def repeats(task: TaskCorpus, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `rows`: those that repeat an earlier text, and those of them with another label."""
    _, first, text = np.unique(task.content[rows], return_index=True, return_inverse=True)
    earlier = rows[first[text]]
    return rows[earlier != rows], rows[task.label[earlier] != task.label[rows]]


def near_copies(task: TaskCorpus, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `rows`: those that are near copies of an earlier row but repeat none, and those rows."""
    rows = np.setdiff1d(rows, repeats(task, rows)[0])
    _, first, cluster = np.unique(task.copies.rows[rows], return_index=True, return_inverse=True)
    earlier = rows[first[cluster]]
    return rows[earlier != rows], earlier[earlier != rows]


def leaked(task: TaskCorpus, rows: np.ndarray, corpus: Corpus) -> dict[str, np.ndarray]:
    """Of `rows`: those whose text, or a near copy of it, each task trains on."""
    hashes, names = corpus.trainers
    starts, ends = (np.searchsorted(hashes, task.copies.rows[rows], x) for x in ("left", "right"))
    found = defaultdict(list)
    for at in np.flatnonzero(ends > starts):
        for name in names[starts[at] : ends[at]]:
            found[name].append(rows[at])
    return {name: np.array(found[name]) for name in corpus.tasks if name in found}


def _first(task: TaskCorpus, rows: np.ndarray) -> str:
    given = task.given[rows[0]]
    several = len(task.files[SPLITS[given]]) > 1
    name = f"one of its {SPLITS[given]} files" if several else task.file(given)
    return f"the first on line {task.line[rows[0]]} of {name}"


def _labelled(task: TaskCorpus) -> np.ndarray:
    """The training files' rows, without those that `multi_label` skips."""
    return np.flatnonzero((task.given == TRAIN) & (task.label >= 0))


def _repeats(task: TaskCorpus) -> list[Finding]:
    rows = _labelled(task)
    duplicates, conflicts = repeats(task, rows)
    findings = []
    if len(duplicates):
        found = counted(
            len(duplicates), "training row is a duplicate", "training rows are duplicates"
        )
        message = (
            f"{task.name}: {found} of an earlier text, {_first(task, duplicates)}. "
            "Remove duplicates unless they are meant to count twice."
        )
        findings.append(Finding(message, len(duplicates) > 0.25 * len(rows)))
    if len(conflicts):
        found = counted(len(conflicts), "training row has", "training rows have")
        message = (
            f"{task.name}: {found} a conflicting label for an earlier text, "
            f"{_first(task, conflicts)}. Decide on one label for each text."
        )
        findings.append(Finding(message, len(conflicts) > SERIOUS_SHARE * len(rows)))
    return findings


def _sizes(task: TaskCorpus) -> list[Finding]:
    counts = task.counts(_labelled(task))
    findings = []
    if (thin := np.flatnonzero(counts < 3)).size:
        first = repr(task.labels[thin[0]])
        found = counted(thin.size, f"label, {first}, has", f"labels, such as {first}, have")
        message = (
            f"{task.name}: {found} fewer than 3 training rows. Check the spelling, add rows, or "
            "merge labels."
        )
        findings.append(Finding(message, True))
    return findings


def _leaks(task: TaskCorpus, split: int, corpus: Corpus) -> list[Finding]:
    rows = np.flatnonzero(task.split == split)
    found = leaked(task, rows, corpus)
    if not found:
        return []
    every = np.unique(np.concatenate(list(found.values())))
    sources = ", ".join(f"{name} ({len(inside):,})" for name, inside in list(found.items())[:20])
    if len(found) > 20:
        sources += f" and {len(found) - 20} more tasks"
    message = (
        f"{task.name}: {len(every):,} of {len(rows):,} {SPLITS[split]} rows leak: their text, or "
        f"a near copy, is also in the training data of {sources}, {_first(task, every)}. The "
        "score will be too high; remove them from one side."
    )
    return [Finding(message, len(every) > SERIOUS_SHARE * len(rows))]

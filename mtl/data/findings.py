"""What is wrong with a corpus that can be read: duplicates, conflicts, leaks, thin classes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mtl.config.load import SPLITS
from mtl.data.feature_findings import on_features
from mtl.data.outputs import OutputCorpus
from mtl.data.tasks import DEV, TEST, TRAIN, Corpus, TaskCorpus
from mtl.errors import counted

SERIOUS_SHARE = 0.02


@dataclass(frozen=True)
class Finding:
    """One fault of a corpus, as a message for the user."""

    message: str
    serious: bool  # worth repeating when training starts


def find_faults(corpus: Corpus) -> list[Finding]:
    """Return the faults of each task: repeated texts, thin classes, and leaked rows."""
    findings: list[Finding] = []
    for task in corpus.tasks.values():
        if not task.labels_from and not task.from_names:
            findings += _repeats(task)
            for output in task.asked:
                findings += _thin_labels(task, output, corpus.reads_names and output.has_names)
            findings += [Finding(message, serious=True) for message in on_features(task)]
        for split in (DEV, TEST):
            findings += _leaks(task, split, corpus)
    return findings


def repeats(task: TaskCorpus, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those of `rows` that repeat an earlier text, and those that also change its label."""
    _, first, text = np.unique(task.content[rows], return_index=True, return_inverse=True)
    earlier = rows[first[text]]
    duplicates = rows[earlier != rows]
    differs = np.zeros(len(rows), bool)
    for output in task.asked:
        both = output.filled[earlier] & output.filled[rows]
        differs |= both & (output.label[earlier] != output.label[rows])
    for column in task.feature_cells:  # with other features, a text may well have another answer
        differs &= np.array(column.cells(earlier), object) == np.array(column.cells(rows), object)
    return duplicates, rows[differs]


def near_copies(task: TaskCorpus, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those of `rows` that are near copies of an earlier row, and that row for each.

    Rows that repeat an earlier text exactly are left out.
    """
    duplicates, _ = repeats(task, rows)
    rows = np.setdiff1d(rows, duplicates)
    _, first, cluster = np.unique(task.copies.rows[rows], return_index=True, return_inverse=True)
    earlier = rows[first[cluster]]
    is_copy = earlier != rows
    return rows[is_copy], earlier[is_copy]


def leaked(task: TaskCorpus, rows: np.ndarray, corpus: Corpus) -> dict[str, np.ndarray]:
    """Return, by the name of each task, those of `rows` that it trains on, or on a near copy of.

    A task that trains on none of them is left out.
    """
    hashes, names = corpus.trainers
    copies = task.copies.rows[rows]
    starts = np.searchsorted(hashes, copies, side="left")
    ends = np.searchsorted(hashes, copies, side="right")
    found = defaultdict(list)
    for at in np.flatnonzero(ends > starts):
        for name in names[starts[at] : ends[at]]:
            found[name].append(rows[at])
    return {name: np.array(found[name]) for name in corpus.tasks if name in found}


def _first(task: TaskCorpus, rows: np.ndarray) -> str:
    """Return the words that tell the user where the first of `rows` stands."""
    given = task.given[rows[0]]
    several = len(task.files[SPLITS[given]]) > 1
    name = f"one of its {SPLITS[given]} files" if several else task.file(given)
    return f"the first on line {task.line[rows[0]]} of {name}"


def _labelled(task: TaskCorpus) -> np.ndarray:
    """Return the training files' rows, without those that `multi_label` skips."""
    answered = np.any([output.label >= 0 for output in task.asked], 0)
    return np.flatnonzero((task.given == TRAIN) & answered)


def _repeats(task: TaskCorpus) -> list[Finding]:
    """Report the training rows that are duplicates, and those whose labels conflict."""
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
        findings.append(Finding(message, serious=len(duplicates) > 0.25 * len(rows)))
    if len(conflicts):
        found = counted(len(conflicts), "training row has", "training rows have")
        message = (
            f"{task.name}: {found} a conflicting label for an earlier text, "
            f"{_first(task, conflicts)}. Decide on one label for each text."
        )
        findings.append(Finding(message, serious=len(conflicts) > SERIOUS_SHARE * len(rows)))
    return findings


def _thin_labels(task: TaskCorpus, output: OutputCorpus, by_names: bool) -> list[Finding]:
    """Report the labels that have fewer than 3 training rows. `by_names`, one may have none."""
    counts = output.counts(_labelled(task))
    thin = np.flatnonzero((counts < 3) & (counts > 0) if by_names else counts < 3)
    if not thin.size:
        return []
    first = repr(output.labels[thin[0]])
    found = counted(thin.size, f"label, {first}, has", f"labels, such as {first}, have")
    message = (
        f"{output.title}: {found} fewer than 3 training rows. Check the spelling, add rows, or "
        "merge labels."
    )
    return [Finding(message, serious=True)]


def _leaks(task: TaskCorpus, split: int, corpus: Corpus) -> list[Finding]:
    """Report the split's rows that are also in some task's training data."""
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
    return [Finding(message, serious=len(every) > SERIOUS_SHARE * len(rows))]

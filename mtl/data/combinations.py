"""Which of a table's outputs depend on each other, as a category and its subcategory do.

Such outputs get one more beside them, whose labels are their combinations in the training rows.
"""

import itertools
import json

import numpy as np

from mtl.data.outputs import NO_LABEL, OutputCorpus
from mtl.data.spellings import Spellings
from mtl.data.tasks import DEV, TRAIN, TaskCorpus

FEWEST_ROWS, MOST_ROWS = 20, 20_000  # that answer both outputs; of more, so many are looked at
LEAST_DEPENDENCE = 0.25  # the share of the coarser output's information that the other one has
SHUFFLES = 30  # they show how much of that is chance
MOST_NEW = 0.05  # the share of rows whose combination of known labels no other row has
MOST_COMBINATIONS = 2_000


def add_combinations(task: TaskCorpus, reads_names: bool) -> None:
    """Give a split table an output for each set of its outputs that belong together.

    If the model `reads_names`, an output with a label that no row has stays free to give it.
    """
    # A dev file's rows never train.
    rows = np.flatnonzero(np.isin(task.split, (TRAIN, DEV)) & (task.given == TRAIN))
    candidates = [n for n, output in enumerate(task.outputs) if output.objective.combines]
    if reads_names:
        candidates = [number for number in candidates if task.outputs[number].counts(rows).all()]
    links = []
    for pair in itertools.combinations(candidates, 2):
        dependence = _dependence(_complete(task, list(pair), rows)[:MOST_ROWS])
        if dependence >= LEAST_DEPENDENCE:
            links.append((dependence, pair))
    group_of = {number: [number] for number in candidates}
    for _, (first, second) in sorted(links, reverse=True):
        members = sorted({*group_of[first], *group_of[second]})
        if _has_shown_its_combinations(task, members, rows):
            group_of |= dict.fromkeys(members, members)
    for number, members in group_of.items():
        if len(members) > 1 and number == members[0]:
            task.outputs.append(_combination(task, members, rows))


def _classes(task: TaskCorpus, members: list[int], rows: np.ndarray | slice) -> np.ndarray:
    return np.stack([task.outputs[number].label[rows] for number in members], 1)


def _complete(task: TaskCorpus, members: list[int], rows: np.ndarray) -> np.ndarray:
    """Return the members' classes in the rows that have them all. Near copies count once."""
    rows = rows[(_classes(task, members, rows) >= 0).all(1)]
    return _classes(task, members, rows[np.unique(task.copies.rows[rows], return_index=True)[1]])


def _entropy(values: np.ndarray) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))


def _dependence(classes: np.ndarray) -> float:
    """Return two outputs' adjusted mutual information, or 0 where it could be chance."""
    if len(classes) < FEWEST_ROWS:
        return 0.0
    first, second = classes.T

    def information(other: np.ndarray) -> float:
        return _entropy(first) + _entropy(second) - _entropy(first * (second.max() + 1) + other)

    random = np.random.default_rng(0)
    by_chance = [information(random.permutation(second)) for _ in range(SHUFFLES)]
    beyond = information(second) - np.mean(by_chance)
    if beyond <= 5 * np.std(by_chance) + 1e-9:
        return 0.0
    return float(beyond / (min(_entropy(first), _entropy(second)) - np.mean(by_chance)))


def _has_shown_its_combinations(task: TaskCorpus, members: list[int], rows: np.ndarray) -> bool:
    """Return whether a new row is unlikely to combine known labels in a new way (Good, 1953)."""
    combinations, counts = np.unique(_complete(task, members, rows), axis=0, return_counts=True)
    if counts.sum() < FEWEST_ROWS or len(combinations) > MOST_COMBINATIONS:
        return False
    known = np.ones(len(combinations), bool)
    for number, classes in zip(members, combinations.T, strict=True):
        label_counts = task.outputs[number].counts(rows)
        if not np.isin(np.flatnonzero(label_counts), classes).all():
            return False  # a label that only incomplete rows have could never be given
        known &= label_counts[classes] > 1
    return bool(np.sum(known & (counts == 1)) <= MOST_NEW * counts.sum())


def _combination(task: TaskCorpus, members: list[int], rows: np.ndarray) -> OutputCorpus:
    outputs = [task.outputs[number] for number in members]
    trained = _classes(task, members, rows)
    combinations = np.unique(trained[(trained >= 0).all(1)], axis=0).tolist()
    name = " + ".join(str(output.name) for output in outputs)
    settings = outputs[0].settings.model_copy(update={"class_weights": None, "label_map": {}})
    combined = OutputCorpus(
        name=name,
        title=f"{task.name}, {name}",
        key=outputs[0].key,
        settings=settings,
        column=None,
        spellings=Spellings(settings),
        labels=[
            json.dumps([x.labels[c] for x, c in zip(outputs, row, strict=True)], ensure_ascii=False)
            for row in combinations
        ],
        members=members,
        combinations=combinations,
    )
    numbers = {tuple(row): number for number, row in enumerate(combinations)}
    every = _classes(task, members, slice(None)).tolist()
    combined.label = np.array([numbers.get(tuple(row), NO_LABEL) for row in every])
    combined.filled = np.all([output.filled for output in outputs], 0)
    combined.classes = [(number,) for number in [*numbers.values(), NO_LABEL]]
    return combined


def on_combinations(task: TaskCorpus) -> list[str]:
    """Return a sentence for each set of outputs that are decoded together."""
    sentences = []
    for output in task.outputs:
        if output.members:
            *others, last = (repr(task.outputs[number].name) for number in output.members)
            sentences.append(
                f"{task.name}: {', '.join(others)} and {last} depend on each other, so they are "
                f"decoded together, as one of the {len(output.labels):,} combinations that the "
                "rows have."
            )
    return sentences

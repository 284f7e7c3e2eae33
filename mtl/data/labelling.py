"""Each output's objective, its labels and each row's, once the files are read; and their checks."""

import json
import shlex

import numpy as np

from mtl.config.load import SPLITS, paths_of
from mtl.config.remedies import offering_flags
from mtl.config.task import Task
from mtl.core.labels import label_key
from mtl.core.numbers import is_gap
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.core.objectives.ordinal import Ordinal
from mtl.core.objectives.regression import Regression
from mtl.data.amounts import (
    advice_on_whole_numbers,
    grade_numbers,
    holds_amounts,
    read_numbers,
    with_a_unit,
)
from mtl.data.grade_words import in_order
from mtl.data.outputs import NO_LABEL, OutputCorpus
from mtl.data.tasks import DEV, TEST, TRAIN, UNLABELED, UNUSED, Corpus, TaskCorpus
from mtl.errors import InputError, some

MOST_GRADES = 101


def label_rows(task: TaskCorpus, corpus: Corpus) -> None:
    """Give each output its objective and its labels, and each row a number for its answer."""
    weightless = np.array(task.weights) == 0
    for output in task.outputs:
        trained = np.unique(output.spelling[(task.given == TRAIN) & ~weightless])
        spellings = trained[trained != NO_LABEL].tolist()
        with offering_flags(output.key, corpus.warnings):
            if _is_number(task, output, corpus.notes):
                _read_numbers(task, output, spellings, corpus.warnings)
            else:
                _read_labels(task, output, spellings, corpus)
        _number_rows(output)
    answered = np.any([output.filled for output in task.outputs], 0) | (task.given == UNLABELED)
    task.split = np.where(answered & ~weightless, task.given, UNUSED)


def _setting(output: OutputCorpus, objective: str) -> str:
    """Return how to ask for an objective: in a config, and by a flag."""
    flag = objective if output.name is None else f"{output.name}={objective}"
    return f"`objective: {objective}` (--objective {shlex.quote(flag)})"


def _is_number(task: TaskCorpus, output: OutputCorpus, notes: list[str]) -> bool:
    settings = output.settings
    if task.labels_from:
        return not task.labels_from[0].output.labels
    if settings.objective != "auto":
        return settings.objective == "regression"
    if _speaks_of_classes(settings) or not holds_amounts(output.spellings):
        return False
    notes.append(
        f"{output.title}: the column has many numbers, some with a fraction, so it is learnt as a "
        f"number. If they are codes, set {_setting(output, 'classes')}."
    )
    return True


def _speaks_of_classes(settings: Task) -> str | None:
    """Return one of the settings that only classes can have, if any is given."""
    given = {
        "labels": settings.labels,
        "multi_label": settings.multi_label != "error",
        "descriptions": settings.descriptions,
        "label_separator": settings.label_separator,
        "class_weights": settings.class_weights not in ("auto", None),
    }
    return next((key for key, value in given.items() if value), None)


def _all_skipped(task: TaskCorpus, output: OutputCorpus) -> InputError:
    if output.name is not None:
        return InputError(
            f"{task.file(TRAIN)}: no row has an answer for the output {output.name!r}. Fill some "
            "in, or remove it from `outputs`."
        )
    return InputError(
        f"{task.file(TRAIN)}: every row of the task {task.name!r} is skipped. Check "
        "`label_map`, `sample_weight` and `multi_label`."
    )


def _subject(task: TaskCorpus, output: OutputCorpus) -> str:
    return f"the task {task.name!r}" if output.name is None else f"the output {output.name!r}"


def _read_numbers(
    task: TaskCorpus, output: OutputCorpus, trained: list[int], warnings: list[str]
) -> None:
    if key := _speaks_of_classes(output.settings):
        raise InputError(f"{output.key}: `{key}` is for classes, and not for a number. Remove it.")
    numbers = read_numbers(output.spellings)
    warnings += numbers.warnings
    output.meaning = list(numbers.meaning)
    output.settings = output.settings.model_copy(update={"decimal": numbers.decimal})
    output.objective = Regression()  # `fit_scales` completes it, once the rows are split
    values = {numbers.meaning[spelling] for spelling in trained} - {None}
    if not values and not task.labels_from:
        raise _all_skipped(task, output)
    if len(values) == 1:
        raise InputError(
            f"{task.file(TRAIN)}: {_subject(task, output)} has the same number in every row. Add "
            "rows, or check its column."
        )


def fit_scales(task: TaskCorpus) -> None:
    """Fit the scale of each output that is a number, on the rows that may train."""
    for number, output in enumerate(task.outputs):
        if output.labels:
            continue
        numbers = []
        for owner in task.labels_from or [task]:
            own = owner.outputs[number]
            may_train = (owner.given == TRAIN) & np.isin(owner.split, (TRAIN, DEV))
            numbers.append(own.targets(np.flatnonzero(may_train & own.filled))[:, 0])
        every = np.concatenate(numbers).astype(float)
        if len(np.unique(every)) < 2:
            raise InputError(
                f"{output.title}: its training rows all have the same number, to seven digits. "
                "Add rows, or subtract what the numbers have in common."
            )
        output.objective = Regression.of(every)


def _read_labels(
    task: TaskCorpus, output: OutputCorpus, trained: list[int], corpus: Corpus
) -> None:
    settings, spellings = output.settings, output.spellings
    graded = settings.objective == "ordinal"
    if graded and settings.multi_label == "all":
        raise InputError(f"{output.key}: a row has one grade. Remove `multi_label: all`.")
    known = [*(settings.labels or ())]
    if graded:
        corpus.warnings += _skip_gaps(output)
        settings = output.settings
    if graded and not known:  # the comma in 3,5 parts no labels
        spellings.reading = settings.model_copy(update={"multi_label": "literal"})
    resolved = spellings.resolve(known, may_be_several=not task.labels_from and not graded)
    corpus.warnings += resolved.warnings
    output.meaning = resolved.meaning
    seen = {label: number for number in trained[::-1] for label in output.meaning[number] or ()}
    output.labels = settings.labels or sorted(seen)
    if len(set(map(label_key, output.labels))) < len(output.labels):
        raise InputError(f"{output.key}.labels lists a label twice. Remove one.")
    unlisted = sorted(seen.keys() - set(output.labels), key=seen.__getitem__)
    if unlisted:
        remedy = "List it there, or filter the rows with `where`."
        if len(unlisted) == len(seen):
            remedy = (
                f"No row has a listed label. If the column {output.column!r} holds something else, "
                "give the file as the task's `unlabeled`, in place of `train`."
            )
        raise InputError(
            f"{spellings.places[seen[unlisted[0]]]}: the label {unlisted[0]!r} is not in "
            f"{output.key}.labels (--label-names). {remedy}"
        )
    if not seen and not task.labels_from and not task.from_names:
        raise _all_skipped(task, output)
    if len(output.labels) == 1 and task.from_names:
        raise InputError(f"{output.key}.labels has only one label. Give at least two.")
    if len(seen) == 1 and not (
        corpus.reads_names and output.has_names and not task.pair and not task.is_table
    ):
        raise InputError(
            f"{task.file(TRAIN)}: {_subject(task, output)} has only the label "
            f"{some(seen)}, and needs at least two. Add rows, or check the `label` column. "
            "Give a file without labels as `unlabeled`."
        )
    if graded:
        _order_grades(output, seen)
        return
    output.objective = MultiLabel() if resolved.multi_label else OneLabel()
    if settings.objective == "auto" and not _speaks_of_classes(settings) and not task.labels_from:
        corpus.notes += _on_whole_numbers(output) or _on_grade_words(output)


def _skip_gaps(output: OutputCorpus) -> list[str]:
    """Map cells such as `n/a` to no answer, unless the settings name them, and return a warning."""
    settings, spellings = output.settings, output.spellings
    named = set(map(label_key, [*(settings.labels or ()), *settings.label_map]))
    gaps = {
        label_key(x): x for x in spellings.numbers if x and is_gap(x) and label_key(x) not in named
    }
    if not gaps:
        return []
    skipping = {"label_map": settings.label_map | dict.fromkeys(gaps.values())}
    output.settings = settings.model_copy(update=skipping)
    spellings.reading = output.settings
    place = spellings.place(next(iter(gaps.values())))
    return [f"{place}: {some(gaps.values())} in place of a grade counts as no answer."]


def _order_grades(output: OutputCorpus, seen: dict[str, int]) -> None:
    """Put the labels in their order. `seen` has the number of a spelling of each."""
    numbers = grade_numbers(output.labels, output.settings.decimal)
    if not output.settings.labels:
        if numbers is None:
            odd = [x for x in output.labels if grade_numbers([x], None) is None] or output.labels
            raise InputError(
                f"{output.spellings.places[seen[odd[0]]]}: the grades {some(output.labels, 10)} "
                f"are not all distinct numbers, so their order is unknown. List them from lowest "
                f"to highest, as in --set '{output.key}.labels=[low, high]', or rename or skip "
                f"{odd[0]!r:.40} with `label_map`."
            )
        output.labels = [label for _, label in sorted(zip(numbers, output.labels, strict=True))]
        numbers.sort()
    if len(output.labels) > MOST_GRADES:
        raise InputError(
            f"{output.title} has {len(output.labels):,} grades, and {MOST_GRADES} is the most. Set "
            f"{_setting(output, 'regression')}."
        )
    output.objective = Ordinal(grades=tuple(map(float, numbers or range(len(output.labels)))))


def _on_whole_numbers(output: OutputCorpus) -> list[str]:
    if example := with_a_unit(output.labels):
        return [
            f"{output.title}: its cells, such as {example!r}, are learnt as classes. To learn them "
            "as a number, remove the unit."
        ]
    objective = advice_on_whole_numbers(output.labels)
    if objective is None:
        return []
    what = "grades, which have an order" if objective == "ordinal" else "amounts"
    return [
        f"{output.title}: its numbers are learnt as classes. If they are {what}, set "
        f"{_setting(output, objective)}."
    ]


def _on_grade_words(output: OutputCorpus) -> list[str]:
    grades = in_order(output.labels)
    if grades is None:
        return []
    listed = json.dumps(grades, ensure_ascii=False)
    return [
        f"{output.title}: its labels are learnt as classes. If they are grades, which have an "
        f"order, set {_setting(output, 'ordinal')} and `labels: {listed}` "
        f"(--set {shlex.quote(f'{output.key}.labels={listed}')})."
    ]


def _number_rows(output: OutputCorpus) -> None:
    objective = output.objective
    places = {label: place for place, label in enumerate(output.labels)}
    found = [None if x is None else objective.numbered(x, places) for x in output.meaning]
    if objective.exclusive:
        output.classes = [(place,) for place in places.values()]
    else:
        output.classes = sorted({classes for classes in found if classes is not None})
    numbers = {classes: number for number, classes in enumerate(output.classes)}
    output.classes.append((NO_LABEL,))
    # The last entry serves the spelling NO_LABEL.
    by_spelling = [NO_LABEL if x is None else numbers.get(x, NO_LABEL) for x in [*found, None]]
    output.label = np.array(by_spelling)[output.spelling]
    output.filled = np.array([x is not None for x in [*found, None]])[output.spelling]


def check_label_map(outputs: list[OutputCorpus], warnings: list[str]) -> None:
    """Refuse an unusable `label_map`, and warn of labels in it that none of these outputs has.

    They are one output of a source, in each task that `split_by` has made of it.
    """
    key = f"{outputs[0].key}.label_map"
    mapping = outputs[0].settings.label_map
    if len(set(map(label_key, mapping))) < len(mapping):
        raise InputError(f"{key} has one label twice, in two spellings. Remove one.")
    if any(new is not None and not new.strip() for new in mapping.values()):
        raise InputError(f"{key} gives a blank label. Give a name, or null to skip the rows.")
    found = {key for output in outputs for key in output.spellings.named}
    if absent := [label for label in mapping if label_key(label) not in found]:
        warnings.append(
            f"{key} names {some(absent)}, which no row has. The rows have "
            f"{some(outputs[0].spellings.named.values(), 25)}."
        )


def check_labels(task: TaskCorpus, settings: Task, warnings: list[str]) -> None:
    """Check a split task's dev and test labels, and its settings, against its training labels."""
    if paths_of(settings, "dev") and not (task.split == DEV).any():
        raise InputError(f"The dev files have no rows for the task {task.name!r}. Add some.")
    for output in task.outputs:
        if output.labels:
            _check_unseen(task, output, warnings)
            _check_named_labels(output)
    if settings.symmetric and not task.pair:
        raise InputError(f"tasks.{task.source}.symmetric is for pairs. Set `text_b`, or remove it.")


def _check_unseen(task: TaskCorpus, output: OutputCorpus, warnings: list[str]) -> None:
    known = set(output.labels)
    new = [[label for label in labels or () if label not in known] for labels in output.meaning]
    has_new = np.array([*map(bool, new), False])[output.spelling]
    for split in (DEV, TEST):
        rows = (task.split == split) & output.filled
        unseen = output.spelling[rows & has_new]
        if len(unseen) == 0:
            continue
        names = dict.fromkeys(label for number in unseen.tolist() for label in new[number])
        message = (
            f"{output.spellings.places[unseen[0]]}: {len(unseen)} of {rows.sum()} {SPLITS[split]} "
            f"rows have a label that training never saw ({some(names)}; it has "
            f"{some(output.labels)})."
        )
        if len(unseen) > rows.sum() / 2:
            raise InputError(f"{message} Use the same labels, and check the `label` column.")
        warnings.append(f"{message} They count as wrong; add training rows for them.")


def _check_named_labels(output: OutputCorpus) -> None:
    known = set(map(label_key, output.labels))
    for key in ("class_weights", "descriptions"):
        named = getattr(output.settings, key)
        if isinstance(named, dict) and (unknown := [x for x in named if label_key(x) not in known]):
            raise InputError(
                f"{output.key}.{key} names {some(unknown)}, but the labels are "
                f"{some(output.labels, 25)}."
            )

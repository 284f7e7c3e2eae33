"""Tasks without labels: recognising one, and finding the tasks whose labels it takes."""

import json
import logging
import shlex
from contextlib import suppress
from pathlib import Path

from mtl.config.load import paths_of
from mtl.config.schema import Config
from mtl.config.task import Task
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.data.from_names import with_files_sorted
from mtl.data.readers.reader import name_of, open_rows
from mtl.data.tasks import TRAIN, Corpus, TaskCorpus
from mtl.errors import InputError, some, suggest

log = logging.getLogger(__name__)
# Any of these says that the rows have labels.
_OF_LABELS = ("label", "outputs", "features", "label_file", "dev", "group", "sample_weight")


def with_unlabeled_target(config: Config) -> Config:
    """Return the config, with a target's `train` as `unlabeled` if it has no label column."""
    config = with_files_sorted(config)
    name = str(config.target)
    task = config.tasks.get(name)
    if task is None or len(config.tasks) < 2 or isinstance(task.test, int | float):
        return config
    paths = paths_of(task, "train")
    key = f"tasks.{name}.train"
    said = task.delimiter == "first_space" or any(getattr(task, k) is not None for k in _OF_LABELS)
    if said or not paths or not all(_lacks_labels(path, task, key) for path in paths):
        return config
    unlabeled = [*listed(task.train), *listed(task.unlabeled)]
    task = task.model_copy(update={"train": None, "unlabeled": unlabeled})
    log.warning(
        "%s: found no label column, so %r takes the other tasks' labels. If it has labels, set "
        "`label`, `delimiter` or `label_file`.",
        name_of(paths[0], key),
        name,
    )
    return config.model_copy(update={"tasks": config.tasks | {name: task}})


def _lacks_labels(path: Path, task: Task, key: str) -> bool:
    """A file that cannot be read at all is left to fail as a labelled one."""
    for labelled in (True, False):
        with suppress(InputError), open_rows(path, task, labelled=labelled, argument=key) as reader:
            layout, roles = reader.layout, reader.layout.roles
            others = set(range(layout.width)) - {*roles.text, *roles.text_b, *layout.where}
            if roles.indicators or layout.columns.may_hold_labels(others):
                return False
            if not labelled:
                return True
    return False


def refuse_doubtful_target(config: Config, corpus: Corpus) -> None:
    """Stop if the target may be text without labels, beside a column such as its channel.

    Its label column stands if the config speaks of labels, or if another task has that column or
    one of its labels.
    """
    target = corpus.tasks.get(str(config.target))
    if target is None or target.guessed_label is None:
        return
    settings = config.tasks[target.source]
    if any(getattr(settings, key) for key in (*_OF_LABELS, "labels", "label_map")):
        return
    others = [t for t in corpus.tasks.values() if t.source != target.source and not t.labels_from]
    theirs = {label_key(x) for task in others for output in task.asked for x in output.labels}
    if not others or not theirs.isdisjoint(map(label_key, target.output.labels)):
        return
    if any(task.columns.label == target.guessed_label for task in others):
        return

    def setting(key: str, value: object) -> str:
        given = f"tasks.{target.source}.{key}={json.dumps(value, ensure_ascii=False)}"
        return f"--set {shlex.quote(given)}"

    unlabeled = [*listed(settings.train), *listed(settings.unlabeled)]
    raise InputError(
        f"{target.file(TRAIN)}: cannot tell whether the column {target.guessed_label!r} holds the "
        f"labels ({some(target.output.labels)}). If it does, say so: "
        f"{setting('label', target.guessed_label)}. If the rows have no labels and are to get "
        f"those of {some(task.name for task in others)}: {setting('train', None)} "
        f"{setting('unlabeled', unlabeled)}"
    )


def labelled_tasks(name: str, settings: Task, corpus: Corpus) -> list[TaskCorpus]:
    """Return the tasks that the task `name` takes its labels from. They all have the same ones."""
    if settings.outputs:
        raise InputError(
            f"The task {name!r} has `outputs` and no `train`, so it is learnt from their labels' "
            "names. Train it without the other tasks."
        )
    key = f"tasks.{name}.labels_from"
    asked = listed(settings.labels_from)
    labelled = [task for task in corpus.tasks.values() if not task.labels_from]
    found = [task for task in labelled if not task.is_table]
    if labelled and not found:
        raise InputError(
            f"The task {name!r} has no `train`, and cannot take the `outputs` of "
            f"{labelled[0].name!r}. Give its file as that task's `unlabeled`."
        )
    if not found:
        raise InputError(
            f"The task {name!r} has no `train`, and no other task has labels for it to take. Add "
            "a labelled corpus, or list its labels with --label-names."
        )
    names = dict.fromkeys(x for task in found for x in (task.name, task.source))
    if unknown := [x for x in asked if x not in names]:
        raise InputError(f"{key}: {unknown[0]!r} is no labelled task. {suggest(unknown[0], names)}")
    found = [task for task in found if not asked or {task.name, task.source} & set(asked)]
    wanted = set(map(label_key, settings.labels or ()))
    keys = {task.name: frozenset(map(label_key, task.output.labels)) for task in found}
    fitting = [task for task in found if not wanted or keys[task.name] == wanted]
    kinds = {(task.pair, task.output.objective, keys[task.name]): task for task in fitting[::-1]}
    if len(kinds) == 1:
        return fitting
    shown = _describe([*kinds.values()][::-1][:5] or found[:5])
    if not kinds:
        raise InputError(
            f"tasks.{name}.labels are those of no other task ({shown}). Remove them, or train "
            "without the other tasks, to learn from the names."
        )
    raise InputError(
        f"The task {name!r} takes the other tasks' labels, but those differ: {shown}. Choose with "
        f"the setting {key}={json.dumps([fitting[0].name], ensure_ascii=False)}, or make the "
        "labels alike with `label_map`."
    )


def _describe(tasks: list[TaskCorpus]) -> str:
    objectives_differ = len({task.output.objective for task in tasks}) > 1
    phrases = []
    for task in tasks:
        phrase = f"{task.name} has {some(task.output.labels) or 'no labels'}"
        if task.pair:
            phrase += " for pairs"
        if objectives_differ:
            phrase += f", {task.output.objective.wording.answers}"
        phrases.append(phrase)
    return "; ".join(phrases)


def reading_like(settings: Task, labelled: TaskCorpus, name: str) -> Task:
    """Return the settings under which a task without labels reads its test rows."""
    output = labelled.output
    multi_label = output.objective.reading(settings.multi_label)
    if multi_label is None:
        raise InputError(
            f"tasks.{name}.multi_label is {settings.multi_label}, and it takes its labels from "
            f"{labelled.name!r}, which has {output.objective.wording.answers}. Remove it."
        )
    alike = {
        "labels": settings.labels or output.labels or None,
        "multi_label": multi_label,
        "objective": output.settings.objective,
    }
    return settings.model_copy(update=alike)

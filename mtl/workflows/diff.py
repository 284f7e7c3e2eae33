"""`mtl diff`: two models on the same labelled rows."""

import logging
from collections import Counter
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.analysis.difference import Labels, difference
from mtl.config.task import Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.core.objectives.kinds import common_objective
from mtl.core.objectives.objective import Objective
from mtl.core.task import INPUTS, Cells
from mtl.data.copies import find_copies, groups_of
from mtl.data.readers.reader import Row
from mtl.data.seen import NOTHING_SEEN
from mtl.data.sketches import Sketches
from mtl.data.truth import Expected, Truth
from mtl.errors import InputError, some
from mtl.model.opening import group_column, open_model
from mtl.runs.folder import RunFolder
from mtl.runtime.model import Model, ModelOutput

log = logging.getLogger(__name__)
Opened = tuple[Model, RunFolder | None]


class _Pair(NamedTuple):
    """The same output in the old model and in the new one."""

    name: str | None  # None unless one of them is a table's
    old: ModelOutput
    new: ModelOutput
    objective: Objective  # under which they are compared

    @property
    def expected(self) -> Expected:
        """How to read a file, which may spell its labels as either model's files did."""
        old, new = (Reading(**output.info.columns) for output in (self.old, self.new))
        keys = set(map(label_key, self.new.labels))
        label_map = {x: y for x, y in old.label_map.items() if label_key(x) not in keys}
        columns = self.old.info.columns | self.new.info.columns
        columns["label_map"] = label_map | new.label_map
        return Expected(self.name, [*self.old.labels, *self.new.labels], self.objective, columns)


def diff(old: Path, new: Path, data: Path, task: str | None, reading: Reading) -> dict[str, Any]:
    """Answer the rows of `data` with two models, and return what `mtl diff --json` prints."""
    opened = _open_both(old, new, task)
    before, after = (model for model, _ in opened)
    if before.pair != after.pair:
        raise InputError(f"Only one of {old} and {new} takes pairs. Give two models of one task.")
    pairs = _common_outputs(before, after)
    truth = Truth([pair.expected for pair in pairs], reading)
    group = group_column(*opened[1]) or group_column(*opened[0])
    features = list(dict.fromkeys([*after.features, *before.features]))
    hint = Reading.model_validate(
        after.info.columns | {"features": _feature_columns(before, after)}
    )
    with truth.open(data, hint, pair=after.pair, group=group) as reader:
        rows = list(reader.rows())
    for row in rows:
        truth.add(row, reader)
    meanings = truth.meanings(reader, "neither model has")

    sketches = Sketches.of(row.texts for row in rows)
    fresh = _unseen(reader.path, sketches, dict(zip((old, new), opened, strict=True)))
    groups = groups_of(truth.groups, find_copies([sketches])[0])[fresh]
    rows = list(compress(rows, fresh))
    cells = [row.texts + row.features for row in rows]
    by_old, by_new = (_answers(model, cells, features) for model in (before, after))
    found = {}
    for pair, meant in zip(pairs, meanings, strict=True):
        filled = np.array([meaning is not None for meaning in meant])
        at = filled[fresh]
        if at.any():
            sides = list(compress(meant, fresh)), by_old[pair.old.name], by_new[pair.new.name]
            own = [list(compress(side, at)) for side in sides]
            left_out = int((filled & ~fresh).sum())
            found[pair.name] = _of_output(
                pair, after, list(compress(rows, at)), own, groups[at], left_out
            )
    if not found:
        raise InputError(f"{reader.path}: the models were trained on all its answers. Give others.")
    return found[None] if None in found else _of_table(found, before, after, pairs)


def _common_outputs(before: Model, after: Model) -> list[_Pair]:
    """Match a table's outputs by name. A model of one label goes by that of its column."""
    if not before.is_table and not after.is_table:
        old, new = ({None: model.outputs[0]} for model in (before, after))
    else:
        old, new = ({_name(output): output for output in x.outputs} for x in (before, after))
    pairs = []
    for name in (name for name in new if name in old):
        objective = common_objective(old[name].objective, new[name].objective)
        if objective is None:
            raise InputError(
                f"For {name or after.task!r}, the old model gives "
                f"{old[name].objective.wording.answers} and the new one "
                f"{new[name].objective.wording.answers}. Score each with `mtl evaluate`."
            )
        pairs.append(_Pair(name, old[name], new[name], objective))
    if not pairs:
        raise InputError(
            f"The old model answers {some(old)}, and the new one {some(new)}. Give two models "
            "with an output in common."
        )
    return pairs


def _name(output: ModelOutput) -> Any:
    return output.name or str(output.info.columns.get("label"))


def _feature_columns(before: Model, after: Model) -> list[Any] | None:
    columns = (listed(model.info.columns.get("features")) for model in (after, before))
    return list(dict.fromkeys(chain.from_iterable(columns))) or None


def _answers(model: Model, rows: list[Cells], features: list[str]) -> dict[str | None, list[Any]]:
    answers = zip(model.outputs, model.answers(model.cells_of(rows, features)), strict=True)
    return {x.name: x.objective.names(answer.decided, x.labels) for x, answer in answers}


def _of_output(
    pair: _Pair,
    after: Model,
    rows: list[Row],
    sides: list[list[Any]],
    groups: np.ndarray,
    left_out: int,
) -> dict[str, Any]:
    """Compare one output. `sides` has the rows' true answers, the old ones and the new ones."""
    objective, labels = pair.objective, pair.new.labels
    renamed = _renamed(pair.old, pair.new)

    def as_new(answer: Any) -> Labels:
        if not labels:
            return (answer,)
        return tuple(
            dict.fromkeys(filter(None, (renamed.get(label_key(x), x) for x in listed(answer))))
        )

    truth, by_old, by_new = sides[0], list(map(as_new, sides[1])), list(map(as_new, sides[2]))
    names = labels
    if labels and not objective.has_order:
        names = sorted({label for side in (truth, by_old, by_new) for row in side for label in row})
    metric = objective.judging(pair.new.info.metric or after.info.origin.metric)
    found = difference(
        objective, metric, (truth, by_old, by_new), names=names, groups=groups, left_out=left_out
    )
    known = as_new(pair.old.labels)
    found["labels_added"] = [label for label in labels if label not in known]
    found["labels_lost"] = [x for x in pair.old.labels if not set(as_new(x)) & set(labels)]

    def shown(at: int) -> dict[str, Any]:
        answers = {"label": truth[at], "old": by_old[at], "new": by_new[at]}
        place = {"line": rows[at].line, **dict(zip(INPUTS, rows[at].texts, strict=False))}
        return place | {key: objective.shown(answer) for key, answer in answers.items()}

    return found | {key: list(map(shown, found[key])) for key in ("fixed_rows", "broken_rows")}


def _of_table(
    outputs: dict[Any, dict[str, Any]], before: Model, after: Model, pairs: list[_Pair]
) -> dict[str, Any]:
    """A table is worse if any of its outputs is."""
    sentence = "The new model is no different beyond noise, in any output."
    verdict = "no difference"
    for outcome in ("better", "worse"):
        names = [name for name, found in outputs.items() if found["verdict"] == outcome]
        if names:
            verdict, sentence = outcome, f"The new model is {outcome} in {some(names, 10)}."
    common = [pair.name for pair in pairs]
    lost, added = ([_name(x) for x in m.outputs if _name(x) not in common] for m in (before, after))
    changes = {"outputs_added": added, "outputs_lost": lost}
    return {"verdict": verdict, "sentence": sentence, **changes, "outputs": outputs}


def _open_both(old: Path, new: Path, task: str | None) -> list[Opened]:
    """Open both models. In a run of several tasks, that of the other model's task is meant."""
    vague = [p for p in (old, new) if RunFolder(p).is_run() and not RunFolder(p).main_task()]
    found: dict[Path, Opened] = {}
    for path in sorted((old, new), key=vague.__contains__):
        other = next((model.task for model, _ in found.values() if path in vague), None)
        found[path] = open_model(path, task or other)
    if task is not None and all(model.task != task for model, _ in found.values()):
        raise InputError(f"Neither {old} nor {new} is a model of {task!r}. Leave the task out.")
    return [found[old], found[new]]


def _renamed(before: ModelOutput, after: ModelOutput) -> dict[str, str | None]:
    """Return the new model's name for each label, by its key. A `label_map` may have changed it."""
    old, new = (Reading(**model.info.columns).label_map for model in (before, after))
    own = {label_key(label): label for label in after.labels}
    uses = Counter(old.values())
    undone = {label_key(y): own.get(label_key(x), y) for x, y in old.items() if y and uses[y] == 1}
    return undone | {label_key(x): y for x, y in new.items()} | own


def _unseen(file: Path | str, rows: Sketches, opened: dict[Path, Opened]) -> np.ndarray:
    """Return a mask of the rows that neither model is known to have trained on, nor on a copy."""
    trained, tuned = np.zeros((2, len(rows)), bool)
    for path, (model, run) in opened.items():
        seen = run.seen() if run else NOTHING_SEEN
        if run is None or seen is NOTHING_SEEN:
            log.warning("%s has no run's records, so rows that it trained on go unnoticed.", path)
            continue
        matches = seen.match(rows)
        trained |= matches.among(run.trained_on(model.task))
        tuned |= matches.among(seen.tuned)
    if trained.all():
        raise InputError(
            f"{file}: the models were trained on all its rows, or on near copies. Give others."
        )
    count = (tuned & ~trained).sum()
    if count:
        log.warning("%s: %d rows were dev rows, which chose one of the models.", file, count)
    return ~trained

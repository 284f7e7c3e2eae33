"""`mtl suggest`: the rows of a file to label next, and a sheet to label them in."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from mtl.analysis.querying import covering, pick, unfamiliar_groups, worth_of
from mtl.config.task import Reading
from mtl.console import OnStep
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.core.numbers import in_words
from mtl.core.task import INPUTS, Texts, output_name
from mtl.data.label_cells import as_cell, items_of, seeming_labels
from mtl.data.queries import Item, Source, distinct, file_source
from mtl.data.readers.conventions import ALL_LABEL_NAMES, LABEL_NAMES, SUGGESTED, normal
from mtl.data.readers.label_columns import NONE_APPLIES
from mtl.data.records.store import Records
from mtl.data.seen import Seen
from mtl.data.sketches import Sketches, row_hash
from mtl.data.writers import check_suffix, write_rows
from mtl.errors import InputError, counted, some
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.runs.folder import RunFolder
from mtl.runs.outputs import always, check_output
from mtl.runtime.model import Model, Response

log = logging.getLogger(__name__)
CHUNK_ROWS = 10_000
SHEET_ROWS, UNFAMILIAR_SHARE = 100, 0.25


def suggest(
    path: Path,
    file: Path,
    task: str | None,
    most: int | None,
    out: Path | None,
    reading: Reading,
    on_step: OnStep | None = None,
) -> list[dict[str, Any]]:
    """Return the `most` rows of a file that are best labelled next, and write them to `out`.

    Without `most`, they are SHEET_ROWS, or as many as it takes to cover every label.
    """
    run = RunFolder(path)
    task = run.task(task)
    if out is not None:
        check_suffix(out)
        check_output(out, always, [file])
    model = TrainedModel.with_store(KeptModel.load(run.kept(task)))
    records = Records(run.records)
    hint = Reading(**model.info.columns)
    named = [str(name) for x in model.outputs for name in listed(x.info.columns.get("label"))]
    label_columns = list(dict.fromkeys(named)) or ["label"]
    source = file_source(file, reading, hint, pair=model.pair)
    items = [item for item in source.items if all(item.texts)]
    if not items:
        raise InputError(f"{source.name}: holds no rows. Give a file with texts.")
    filled = _places(source, label_columns) or _with_labels(source, items, model.labels)
    seen = run.seen()
    labelled = _labelled(records, task, seen if run.state().pinned["start_from"] else None)
    items = _unlabelled(source, items, filled, seen, labelled)
    if not items:
        raise InputError(f"{source.name}: has no text that is not labelled yet. Give other rows.")
    texts = [item.texts for item in items]
    cells = [item.inputs for item in items]
    chunks = [cells[start : start + CHUNK_ROWS] for start in range(0, len(cells), CHUNK_ROWS)]
    model.feeder.fill(lambda: map(model.rows, chunks), on_step)
    response = Response.joined([model.respond(chunk) for chunk in chunks])
    picked = [items[row] for row in _pick(model, response, texts, records, most)]
    answers = model.predict([item.inputs for item in picked])
    if out is not None:
        _write_sheet(source, hint, label_columns, list(zip(picked, answers, strict=True)), out)
        log.info("Fill in %s in %s, and add that file to `train`.", some(label_columns), out)
        for output in model.outputs:
            columns = listed(output.info.columns.get("label"))
            advice = output.objective.sheet_advice(_none_applies(output.labels, columns))
            if advice is not None:
                log.info("%s", advice if output.name is None else f"{output.name}: {advice}")
    return [
        {"line": item.line, **dict(zip(INPUTS, item.texts, strict=False)), SUGGESTED: answer}
        for item, answer in zip(picked, answers, strict=True)
    ]


def _pick(
    model: Model, response: Response, texts: list[Texts], records: Records, most: int | None
) -> list[int]:
    """Return a row for each label without any, groups of unfamiliar rows, then doubtful rows."""
    counts = [[0] * len(output.labels) for output in model.outputs]
    first = []
    if model.task in records.tasks:
        outputs = [records.info(output_name(model.task, x.name)) for x in model.outputs]
        counts = [output.label_counts for output in outputs]
        first = covering(response.answers, [output.rowless for output in outputs])[:most]
    most = most or max(SHEET_ROWS, len(first))
    if response.familiarity is not None:
        room = min(most - len(first), round(UNFAMILIAR_SHARE * most))
        groups = unfamiliar_groups(texts, response.familiarity, model.info.familiarity or 1, room)
        if groups:
            log.info(
                "More rows are unfamiliar to the model than should be, so %d of them come first, "
                "in groups. They may need a new label.",
                len(groups),
            )
        first = list(dict.fromkeys([*groups, *first]))
    others = np.setdiff1d(np.arange(len(texts)), first)
    if most == len(first) or not len(others):
        return first
    worth, about = worth_of(model, response.where(others).answers, counts)
    doubtful = pick([texts[row] for row in others], worth, about, most - len(first))
    return [*first, *others[doubtful].tolist()]


def _none_applies(labels: list[str], label_columns: list[str]) -> str:
    """Return what a user writes in a sheet to say that no label applies."""
    if len(label_columns) > 1:
        return "0"
    return as_cell([]) if NONE_APPLIES in map(label_key, labels) else NONE_APPLIES


def _labelled(records: Records, task: str, seen: Seen | None) -> np.ndarray:
    """Return the hashes of the task's labelled texts, and of those that only earlier runs had.

    `seen` is None for a run that started from no other.
    """

    def hashes(name: str, splits: Any) -> list[int]:
        return [row_hash(row) for split in splits for row in records.texts(name, split)]

    info = records.tasks.get(task)
    own = [x for x in info.shards if x == info.own_split(x) != "unlabeled"] if info else []
    found = np.array(hashes(task, own), np.int64)
    if seen is None:
        return found
    here = [x for name, other in records.tasks.items() for x in hashes(name, other.shards)]
    return np.concatenate([found, np.setdiff1d(np.union1d(seen.trained, seen.tuned), here)])


def _places(source: Source, names: list[str]) -> list[int]:
    """Return the numbers of the columns with these names, other than the texts'."""
    wanted = set(map(normal, names))
    texts = [column for side in source.texts for column in side]
    return [c for c, name in enumerate(source.names) if normal(name) in wanted and c not in texts]


def _with_labels(source: Source, items: list[Item], labels: list[str]) -> list[int]:
    """Return the columns that are named like a label's, and mostly hold the model's labels."""
    known = set(map(label_key, labels))

    def holds_them(column: int) -> bool:
        cells = [cell for item in items if (cell := item.cells[column].strip())]
        found = (items_of(cell) or seeming_labels(cell, known) for cell in cells)
        return 2 * sum(known.issuperset(map(label_key, x)) for x in found) > len(cells)

    return list(filter(holds_them, _places(source, list(ALL_LABEL_NAMES))))


def _unlabelled(
    source: Source, items: list[Item], label_columns: list[int], seen: Seen, labelled: np.ndarray
) -> list[Item]:
    """Return one row for each text and its near copies, unless one of them has a label."""
    filled = np.array([any(item.cells[c].strip() for c in label_columns) for item in items], bool)
    if filled.all():
        log.warning("%s: every row has a label already. Those labels were ignored.", source.name)
        filled[:] = False
    matches = seen.match(Sketches.of(item.texts for item in items))
    done = matches.among(labelled) | np.isin(matches.copies, matches.copies[filled])
    if done.any():
        rows = counted(done.sum(), "row is", "rows are")
        log.info("%s: %s labelled already.", source.name, rows)
    first = np.sort(np.unique(matches.copies, return_index=True)[1])
    return [items[row] for row in first[~done[first]]]


def _in_one_cell(answers: dict[str, Any]) -> str:
    """Return a table's answers for one row, as people read them."""
    phrases = []
    for name, answer in answers.items():
        words = in_words(answer) if isinstance(answer, float) else ", ".join(listed(answer))
        phrases.append(f"{name}: {words or NONE_APPLIES}")
    return " | ".join(phrases)


def _write_sheet(
    source: Source, hint: Reading, label_columns: list[str], rows: list[tuple[Item, Any]], out: Path
) -> None:
    """Name the sheet's columns as in the training file, so that the task's settings read both."""
    names = list(source.names)
    added = [SUGGESTED, *label_columns]
    for side, trained in zip(source.texts, map(listed, (hint.text, hint.text_b)), strict=True):
        if not source.has_header and len(side) == len(trained) == 1:
            names[side[0]] = str(trained[0])
    clashes = _places(source, [*added, *LABEL_NAMES[0]])
    kept = [c for c in range(len(names)) if c not in clashes or any(x.cells[c] for x, _ in rows)]
    renamed = (f"input_{names[c]}" if c in clashes else names[c] for c in kept)
    names = distinct([*added, *renamed])
    names = [*names[len(added) :], *added]
    rows = [(item, _in_one_cell(x) if isinstance(x, dict) else x) for item, x in rows]
    if out.suffix.lower() != ".jsonl":  # the lists mark a sheet for several labels a row
        rows = [(item, as_cell(x) if isinstance(x, list) else x) for item, x in rows]
    cells = (
        [*(item.cells[c] for c in kept), answer, *[None] * len(label_columns)]
        for item, answer in rows
    )
    exact = [kept.index(column) for side in source.texts for column in side]
    objects = [dict(zip(names, row, strict=True)) for row in cells]
    write_rows(objects, names, out, sheet="to label", exact=exact)

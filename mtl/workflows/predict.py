"""`mtl predict`: one answer for each input row, in order and in constant memory."""

import io
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from mtl.config.schema import Reading
from mtl.corpora.decoding import numbered_lines
from mtl.corpora.reader import open_rows
from mtl.errors import InputError
from mtl.files import atomic
from mtl.inference.model import BATCH_ROWS, Model, Texts, batches

log = logging.getLogger(__name__)


def file_rows(model: Model, path: Path, reading: Reading) -> Iterator[Texts]:
    hint = Reading(**model.meta["columns"])
    with open_rows(path, reading, labelled=False, pair=model.pair, hint=hint) as reader:
        yield from (row.texts for row in reader.every_row())
    for warning in reader.warnings:
        log.warning("%s", warning)


def stream_rows(model: Model, stream: IO[bytes], reading: Reading) -> Iterator[Texts]:
    """A text a line; for a pair, two with a tab between."""
    encoding = reading.encoding or "utf-8"
    text = io.TextIOWrapper(stream, encoding, errors="replace")
    warned = False
    for number, line in numbered_lines(text, "standard input"):
        if "\ufffd" in line and not warned:
            log.warning(
                "standard input:%d: bytes that are not %s. Use --set encoding=NAME.",
                number,
                encoding,
            )
            warned = True
        texts = (
            (line,) if not model.pair else tuple(line.split("\t")) if line.strip(" ") else ("", "")
        )
        if len(texts) != 1 + model.pair:
            raise InputError(
                f"standard input:{number}: {model.task!r} takes pairs. Put one tab between the "
                "two texts."
            )
        yield texts


def answers(
    model: Model, rows: Iterable[Texts], *, at_once: bool = False
) -> Iterator[dict[str, Any]]:
    """With `at_once` each row is answered before the next is read, as someone typing expects."""
    for batch in batches(rows, lambda row: row, 1 if at_once else BATCH_ROWS):
        for prob in model.predict_proba(batch):
            yield {
                "label": model.labels[prob.argmax()],
                "prob": dict(zip(model.labels, prob.tolist(), strict=True)),
            }


def as_line(answer: dict[str, Any]) -> str:
    return json.dumps(answer, ensure_ascii=False)


def check_output(out: Path, inputs: Iterable[Path | None]) -> None:
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out} would overwrite the input. Choose another name.")
    if out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet"):
        raise InputError(f"--out {out}: the answers are JSON Lines. Name the file .jsonl.")


def write_answers(found: Iterable[dict[str, Any]], out: Path) -> None:
    with atomic(out) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(f"{as_line(answer)}\n" for answer in found)

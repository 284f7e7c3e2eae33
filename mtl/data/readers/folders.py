"""Folders of texts, with a folder or a file for each label; and folders of Parquet parts."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mtl.config.task import Reading
from mtl.data.readers import decoding, parquet
from mtl.data.readers.encodings import Encodings, UncertainEncoding
from mtl.data.readers.table import SAMPLE_ROWS, Record, Table
from mtl.errors import InputError, counted, some

_ABOUT = re.compile(r"(readme|licen[cs]e)(\..*)?", re.IGNORECASE)
_NO_LABEL = re.compile(
    r"(.*[._-])?(train|test|dev|val|valid|validation|labels?)([._-].*)?|.*\.(jsonl?|xlsx?|[ct]sv)(\.gz)?",
    re.IGNORECASE,
)
_SPLIT = re.compile(
    r"(?<![a-z])(train|test|dev|val|valid|validation|eval|holdout|heldout)(?:ing|set)?(?![a-z])",
    re.IGNORECASE,
)
_TABLE = re.compile(r".*\.(parquet|arrow|jsonl?|xlsx?|[ct]sv)(\.gz)?", re.IGNORECASE)


def _refuse_splits(folder: Path, files: list[Path], reading: Reading) -> None:
    """Raise `InputError` if the files' names show that they belong to several splits.

    A dataset from a hub has its splits side by side, and only one of them is to train on.
    """
    first_of: dict[str, Path] = {}
    for path in files:
        name = path.relative_to(folder).as_posix()
        # Spark's subfolders give a column, and only one about splits counts. `where` can choose.
        for column, value in re.findall(r"([^/=]+)=([^/]*)", name):
            if column in reading.where or not re.search("split|set", column, re.IGNORECASE):
                name = name.replace(f"{column}={value}", "")
        named = _SPLIT.findall(name)
        if named and _TABLE.fullmatch(path.name):
            first_of.setdefault(named[-1].lower(), path)
    if len(first_of) > 1:
        listed = ", ".join(f"{split} ({path})" for split, path in first_of.items())
        raise InputError(
            f"{folder}: holds the splits {listed}. Give the files of one split. In a config, list "
            "them as the task's `train`, `dev` and `test`."
        )


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == parquet.MAGIC[:4]


def read_folder(
    folder: Path, reading: Reading, encodings: Encodings, *, labelled_rows: bool
) -> Table:
    """Return the table of a folder: Parquet parts, a file for each label, or a file for each text.

    Without `labelled_rows`, files that stand in no subfolder are one text each.
    """
    files = _visible_files(folder)
    labelled = [path for path in files if path.parent != folder]
    tops = {path.relative_to(folder).parts[0].lower() for path in labelled}
    if "train" in tops and tops & {"test", "dev", "val", "valid", "validation"}:
        raise InputError(
            f"{folder}: its folders are splits, not labels. Give {folder / 'train'} as the task's "
            "`train`, and the others as its `dev` or `test`."
        )

    if (folder / "_delta_log").is_dir():
        raise InputError(f"{folder}: a Delta table keeps deleted rows. Save it as plain Parquet.")
    parts = [p for p in files if not any(x.startswith("_") for x in p.relative_to(folder).parts)]
    parts = [path for path in parts if not _ABOUT.fullmatch(path.name)]
    _refuse_splits(folder, parts, reading)
    if parts and all(map(_is_parquet, parts)):
        return parquet.read_parquet_folder(folder, parts)
    if parts and (folder / "_SUCCESS").exists():
        raise InputError(
            f"{folder}: holds a table in parts, such as {parts[0].name}. List those files, or save "
            "the table as Parquet, whose folders are read whole."
        )

    if labelled_rows and not labelled and len(files) > 1:
        table = _read_file_per_label(folder, files, encodings)
    else:
        table = _read_file_per_text(folder, labelled or files, encodings)
    table.is_sound = encodings.are_sound
    table.encoding_warnings = encodings.warnings
    if labelled and len(files) > len(labelled):
        loose = counted(len(files) - len(labelled), "file")
        table.notes.append(f"did not read {loose} outside the label folders.")
    return table


def _visible_files(folder: Path) -> list[Path]:
    """Return the files at any depth, less hidden ones and those that an operating system adds."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.name.lower() not in ("thumbs.db", "desktop.ini")
    ]


def _read_file_per_text(folder: Path, files: list[Path], encodings: Encodings) -> Table:
    """Return a row for each file, labelled by its subfolder. A row's line is its file's number."""

    def record(number: int, path: Path) -> Record:
        name = path.relative_to(folder)
        try:
            text = "\n".join(line for _, line in _lines(path, encodings))
        except UncertainEncoding:
            raise  # a setting would read the file, so it is not one to skip
        except InputError as error:
            return Record(number, [], str(error))
        label = "" if path.parent == folder else name.parts[0]
        fault = "" if text.strip() else f"{name} is empty"
        return Record(number, [text, label], fault, origin=(path, 1))

    records = (record(number, path) for number, path in enumerate(files, 1))
    return Table("a folder per label", records, ["text", "label"])


def _lines(path: Path, encodings: Encodings) -> Iterator[tuple[int, str]]:
    decoding.check_gzip(path)
    return decoding.read_lines(path, encodings.of(path))


def _read_file_per_label(folder: Path, files: list[Path], encodings: Encodings) -> Table:
    """Return a row for each line. Its label is the part in which the files' names differ."""
    files = [path for path in files if not _ABOUT.fullmatch(path.name)]
    names = [Path(path.name.removesuffix(".gz")) for path in files]
    labels = [name.stem for name in names]
    if len(set(labels)) <= 1:
        labels = [name.suffix[1:] for name in names]
    samples = [decoding.first_lines(_lines(path, encodings), SAMPLE_ROWS) for path in files]
    texts = [Counter(line for _, line in sample if line.strip()) for sample in samples]
    repetitive = any(4 * len(found) <= found.total() for found in texts)
    lone = 2 * sum(found.total() < 2 for found in texts) > len(files)
    if repetitive or lone or any(_NO_LABEL.fullmatch(name.name) for name in names):
        raise InputError(
            f"{folder}: holds {some(path.name for path in files)}, which are not a file of texts "
            "for each label. Give one of them, with `label_file` if its labels are in another; "
            "or put each label's files into a folder of its name."
        )
    records = (
        Record(number, [line, label if line.strip() else ""], origin=(path, number))
        for path, label in zip(files, labels, strict=True)
        for number, line in _lines(path, encodings)
    )
    return Table("a file per label", records, ["text", "label"])

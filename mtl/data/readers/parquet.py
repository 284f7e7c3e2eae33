"""Parquet files, and the folders of them that Spark and other engines write."""

import importlib.util
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from mtl.core.cells import listed
from mtl.data.readers.json_rows import table_of
from mtl.data.readers.table import Table, check_unpacked, readable
from mtl.errors import InputError

MAGIC = b"PAR1\x15"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: IO[bytes], path: Path) -> Table:
    """Return the table of an open Parquet file. `path` names it in messages."""
    table = table_of("Parquet", enumerate(_rows(file, path), 1), path)
    return replace(table, class_names=_class_names(file))


def read_parquet_folder(folder: Path, parts: Sequence[Path]) -> Table:
    """Return one table of all the Parquet `parts` in a folder.

    A subfolder named COLUMN=VALUE gives that column to the rows inside it.
    """

    def rows() -> Iterator[Any]:
        for part in parts:
            pairs = (x.split("=", 1) for x in part.parent.relative_to(folder).parts if "=" in x)
            common = {unquote(k): None if v == _NO_VALUE else unquote(v) for k, v in pairs}
            with part.open("rb") as file:
                yield from (row | common for row in _rows(file, part))

    table = table_of("a folder of Parquet files", enumerate(rows(), 1), folder)
    with parts[0].open("rb") as first:
        return replace(table, class_names=_class_names(first))


def _class_names(file: IO[bytes]) -> dict[str, list[str]]:
    """Return the names of each ClassLabel column's classes, in the order of their numbers.

    Hugging Face's datasets store a ClassLabel's numbers, and its names beside the schema.
    """
    import pyarrow.parquet

    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        stored = json.loads(pyarrow.parquet.read_schema(file).metadata[b"huggingface"])
        features = {k: listed(v)[0] for k, v in stored["info"]["features"].items()}
        items = {column: feature.get("feature", feature) for column, feature in features.items()}
        return {
            c: list(map(str, x["names"]))
            for c, x in items.items()
            if x.get("_type") == "ClassLabel"
        }
    return {}


def _rows(file: IO[bytes], path: Path) -> Iterator[dict[str, Any]]:
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(
            f"{path} is a Parquet file, and the light install of mtl cannot read those. Add their "
            "library: pip install pyarrow"
        )
    import pyarrow
    import pyarrow.parquet

    with readable(path, "Parquet file"):
        parquet = pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us")
        size = _unpacked_size(file, parquet.metadata, path)
        rows_in_10_mb = parquet.metadata.num_rows * 10_000_000 // max(size, 1)
        rows = min(max(rows_in_10_mb, 1), 256)
        for batch in parquet.iter_batches(batch_size=rows, use_threads=False):
            columns = list(map(_without_nanoseconds, batch.columns))
            yield from pyarrow.record_batch(columns, batch.schema.names).to_pylist()


def _unpacked_size(file: IO[bytes], metadata: Any, path: Path) -> int:
    """Return the bytes that the file unpacks to, and raise `InputError` once they are too many.

    The stated sizes count a repeated value once, so texts are measured.
    """
    import pyarrow.parquet

    size = 0
    texts: dict[int, bool] = {}  # for each column of texts, whether its values share prefixes
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        check_unpacked(path, size + group.total_byte_size)
        for number in range(group.num_columns):
            chunk = group.column(number)
            size += chunk.num_values * max(metadata.schema.column(number).length, 4)
            if chunk.physical_type == "BYTE_ARRAY":
                # Values that share prefixes cannot be read as a dictionary, only a few at a time.
                texts[number] = texts.get(number) or "DELTA_BYTE_ARRAY" in chunk.encodings
    check_unpacked(path, size)
    names = {number: metadata.schema.column(number).path for number in texts}
    as_dictionary = [names[number] for number, prefixed in texts.items() if not prefixed]
    reader = pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=as_dictionary)
    for number, prefixed in texts.items():
        for group in range(metadata.num_row_groups):
            rows = 16 if prefixed else 65_536
            for batch in reader.iter_batches(rows, [group], [names[number]], use_threads=False):
                size += sum(map(_text_bytes, batch.columns))
                check_unpacked(path, size)
    return size


def _text_bytes(array: Any) -> int:
    import pyarrow.compute
    from pyarrow import types

    if types.is_dictionary(array.type):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(lengths).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if types.is_nested(array.type) else array.nbytes


def _without_nanoseconds(array: Any) -> Any:
    """Return the array with its times in microseconds, which is as fine as Python's go.

    Times that are really finer become text, in which nothing is lost.
    """
    import pyarrow
    from pyarrow import types

    def changed(kind: Any, to_text: bool) -> Any:
        if types.is_struct(kind):
            return pyarrow.struct([f.with_type(changed(f.type, to_text)) for f in kind])
        if types.is_map(kind):
            return pyarrow.map_(changed(kind.key_type, to_text), changed(kind.item_type, to_text))
        if types.is_nested(kind):
            return pyarrow.large_list(changed(kind.value_type, to_text))
        if getattr(kind, "unit", None) != "ns":
            return kind
        if to_text:
            return pyarrow.string()
        if types.is_timestamp(kind):
            return pyarrow.timestamp("us", kind.tz)
        return pyarrow.time64("us") if types.is_time(kind) else pyarrow.duration("us")

    if "[ns" not in str(array.type):
        return array
    try:
        return array.cast(changed(array.type, to_text=False))
    except pyarrow.ArrowInvalid:
        return array.cast(changed(array.type, to_text=True))

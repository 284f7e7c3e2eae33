"""One small table in each format that is read, and two small files of word vectors."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import xlwt

from mtl.config.task import Reading
from mtl.data.readers.reader import open_rows

ROWS = [
    ("It works, and it is quiet", "pos"),
    ('A 5" screen; too small', "neg"),
    ("Crème brûlée – très bon", "pos"),
    ("Never again", "neg"),
]


def read(path, content=None, **reading):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open_rows(path, Reading(**reading), labelled=True) as reader:
        return [(*row.texts, row.label) for row in reader.rows()], reader.warnings


def delimited(rows, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


def objects(rows, header=("text", "label")):
    return [dict(zip(header, row, strict=True)) for row in rows]


def xlsx(rows, header=("text", "label"), **other_sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, content in {"Sheet": [header, *rows], **other_sheets}.items():
        sheet = book.active if name == "Sheet" else book.create_sheet(name)
        for row in content:
            sheet.append(row)
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(out)
    return out.getvalue()


def xls(rows, header=("text", "label")):
    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for r, row in enumerate([header, *rows]):
        for c, value in enumerate(row):
            sheet.write(r, c, value)
    book.save(out)
    return out.getvalue()


def parquet(rows, header=("text", "label")):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects(rows, header)), out)
    return out.getvalue()


WRITERS = {
    "csv": delimited,
    "csv, all quoted": lambda *a: delimited(*a, quoting=csv.QUOTE_ALL),
    "semicolons": lambda *a: delimited(*a, delimiter=";"),
    "pipes": lambda *a: delimited(*a, delimiter="|", lineterminator="\n"),
    "tsv": lambda *a: delimited(*a, dialect="excel-tab"),
    "utf-8 with BOM": lambda *a: delimited(*a).encode("utf-8-sig"),
    "utf-16": lambda *a: delimited(*a, dialect="excel-tab").encode("utf-16"),
    "json lines": lambda *a: "\n".join(json.dumps(o, ensure_ascii=False) for o in objects(*a)),
    "json array": lambda *a: json.dumps(objects(*a)),
    "pretty json": lambda *a: json.dumps(objects(*a), indent=2, ensure_ascii=False),
    "wrapped json": lambda *a: json.dumps({"version": 1, "data": objects(*a)}, indent=1),
    "xlsx": xlsx,
    "xls": xls,
    "parquet": parquet,
    "gzipped csv": lambda *a: gzip.compress(delimited(*a).encode()),
    "gzipped parquet": lambda *a: gzip.compress(parquet(*a)),
}


def zipped(name, content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


TEXT = b"good 1 2 3\nbad 4 5 6.5\n"


BINARY = (
    b"2 3\ngood " + np.float32([1, 2, 3]).tobytes() + b"\nbad " + np.float32([4, 5, 6.5]).tobytes()
)

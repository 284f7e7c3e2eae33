"""Workbooks and Parquet, as other programs write them."""

import datetime
import io
import subprocess
import sys
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
import xlwt

from mtl.errors import InputError
from samples import ROWS, objects, read, xlsx, zipped


def rewritten(book, *replacements):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as source, zipfile.ZipFile(out, "w") as archive:
        for name in source.namelist():
            content = source.read(name).decode()
            for old, new in replacements:
                content = content.replace(old, new)
            archive.writestr(name, content)
    return out.getvalue()


def test_a_strict_open_xml_workbook(tmp_path):
    strict = rewritten(
        xlsx(ROWS),
        ("schemas.openxmlformats.org/spreadsheetml/2006/", "purl.oclc.org/ooxml/spreadsheetml/"),
        ("schemas.openxmlformats.org/officeDocument/2006/", "purl.oclc.org/ooxml/officeDocument/"),
    )
    assert read(tmp_path / "a.xlsx", strict) == (ROWS, [])


def test_excels_escapes_are_decoded_once(tmp_path):
    book = rewritten(xlsx([("one text", "a"), ("second", "b")]), ("one text", "a_x000D_b"))
    book = rewritten(book, ("second", "the name_x005F_x000D_"))
    assert read(tmp_path / "a.xlsx", book)[0] == [("a\rb", "a"), ("the name_x000D_", "b")]


def test_a_date_reads_alike_in_xls_and_xlsx(tmp_path):
    rows = [(f"some text {n}", datetime.datetime(2024, 3, 1 + n % 2)) for n in range(4)]
    book = xlwt.Workbook()
    sheet, dated = book.add_sheet("data"), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for number, row in enumerate([("text", "label"), *rows]):
        sheet.write(number, 0, row[0])
        sheet.write(number, 1, row[1], dated)
    book.save(tmp_path / "a.xls")
    found = read(tmp_path / "a.xls")[0]
    assert found[0] == ("some text 0", "2024-03-01 00:00:00")
    assert found == read(tmp_path / "a.xlsx", xlsx(rows))[0]


def test_a_zip_of_something_else_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a zip archive of 'a\.csv'.* Unpack it"):
        read(tmp_path / "a.zip", zipped("a.csv", "text,label\n"))


def test_nanoseconds_need_no_pandas(tmp_path):
    moments = pyarrow.array([1_700_000_000_123_456_789 + n for n in range(4)], "timestamp[ns]")
    table = pyarrow.Table.from_pylist(objects(ROWS)).append_column("at", moments)
    table = table.append_column("log", pyarrow.StructArray.from_arrays([moments], ["at"]))
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    script = """
import sys

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)

sys.meta_path.insert(0, NoPandas())
from mtl.cli import main
main()
"""
    command = [sys.executable, "-c", script, "check", tmp_path / "a.parquet"]
    assert "a, train: 4 rows" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize("partitions", [None, ["label"]])
def test_a_folder_that_spark_wrote(tmp_path, partitions):
    for part in (ROWS[:2], ROWS[2:]):
        table = pyarrow.Table.from_pylist(objects(part))
        pyarrow.parquet.write_to_dataset(table, tmp_path, partitions)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-0.crc").write_bytes(b"crc")
    assert sorted(read(tmp_path)[0]) == sorted(ROWS)

    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="a Delta table"):
        read(tmp_path)

"""Past a limit, a refusal that names it. Below it, work in proportion to the input."""

import cProfile
import gzip
import pstats
import tracemalloc

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mtl.data.readers import table
from mtl.errors import InputError
from samples import read
from support import ROOT, mtl, refusal

INPUTS = ROOT / "tests/inputs"


def calls(*arguments, **options):
    """The function calls that a command makes: a measure of work that needs no clock."""
    with cProfile.Profile() as profile:
        mtl(*arguments, **options)
    return pstats.Stats(profile).total_calls


def test_setting_the_encoding_does_not_lift_the_gzip_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_UNPACKED_BYTES", 1_100_000)
    content = gzip.compress(b"text,label\n" + (b"a b" * 999 + b",c\n") * 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(tmp_path / "a.csv.gz", content, encoding="utf-8")


def test_a_parquet_dictionary_counts_as_unpacked():
    assert "unpacks to more than" in refusal("check", INPUTS / "dict4M.parquet")


def test_parquet_values_that_share_prefixes_count_as_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_UNPACKED_BYTES", 1_000_000)
    pyarrow.parquet.write_table(
        pyarrow.table({"text": ["word " * 10_000] * 100, "label": [0, 1] * 50}),
        tmp_path / "a.parquet",
        use_dictionary=False,
        column_encoding={"text": "DELTA_BYTE_ARRAY"},
        compression="zstd",
    )
    assert "unpacks to more than" in refusal("check", tmp_path / "a.parquet")


def test_a_quoted_text_of_too_many_lines_is_not_read_as_rows():
    message = refusal("check", INPUTS / "quoted_20010_lines.csv.gz")
    assert ":32: a row may hold at most" in message
    assert "20,000 lines" in message


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("a.yaml", f"tasks: [{'1,' * 250_000}1]", "at most 200,000 values"),
        ("a.csv", ("a" + "," * 1_000_000 + "\n") * 2, "20,000 columns"),
    ],
    ids=["numbers", "commas"],
)
def test_a_refusal_comes_before_the_values_are_built(tmp_path, name, content, limit):
    (tmp_path / name).write_text(content)
    refusal("check", tmp_path / "none.csv")  # the imports
    tracemalloc.start()
    try:
        assert limit in refusal("check", tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()


def many_tasks(path, n):
    rows = (f"t {k},{k % 2},g{k // 10}\n" for k in range(200 * n))
    path.write_text("text,label,g\n" + "".join(rows))
    return [f"--set=tasks.a.{setting}" for setting in ("split_by=g", f"test={path}")]


def many_labels(path, n):
    path.write_text("text,label\n" + "".join(f"same text,L{k // 5}\n" for k in range(500 * n)))
    return []


@pytest.mark.parametrize("write", [many_tasks, many_labels])
def test_ten_times_the_rows_are_about_ten_times_the_work(tmp_path, write):
    path = tmp_path / "a.csv"
    _, small, large = (calls("check", path, *write(path, n)) for n in (1, 1, 10))
    assert large < 12 * small


def test_formatted_empty_cells_cost_no_work(tmp_path):
    book, work = openpyxl.Workbook(), []
    for row in range(1, 21):
        book.active.append([f"a text {row}", row % 2])
    for column in (2, 2, 16_384):
        for row in range(1, 21):
            book.active.cell(row, column).number_format = "0"
        book.save(tmp_path / "a.xlsx")
        work.append(calls("check", tmp_path / "a.xlsx"))
    assert work[2] < 1.5 * work[1]

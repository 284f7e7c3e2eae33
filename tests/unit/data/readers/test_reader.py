"""Files as people really save them."""

import gzip
import json
import re

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from mtl.data.readers import table
from mtl.errors import InputError
from samples import ROWS, WRITERS, delimited, objects, parquet, read, xlsx, zipped
from support import DATA

CHINESE = [
    ("我的包裹到哪里了？", "物流"),
    ("我想退货，怎么办", "退款"),
    ("快递没有到", "物流"),
    ("钱是不是退了", "退款"),
]


SAMPLES = {
    "products.csv": (30, ("The kettle boils fast and the handle stays cool.", "pos")),
    "restaurants.tsv": (20, ("Wonderful noodles and a friendly host.", "pos")),
    "tickets_zh.jsonl": (18, ("我的包裹到哪里了？", "物流")),
    "questions.tsv": (
        20,
        ("How do I reset my password?", "I forgot my password, what now?", "yes"),
    ),
    "questions_zh.csv": (16, ("怎么修改密码？", "密码在哪里改？", "1")),
    "classic_general.tsv": (20, ("今天 天气 怎么样", "今天 的 天气 好 吗", "1")),
    "classic_specific.tsv": (16, ("怎么 修改 密码", "密码 在 哪里 改", "1")),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_reads_alike_however_it_is_saved(tmp_path, name):
    rows, warnings = read(DATA / name)
    assert (len(rows), rows[0], warnings) == (*SAMPLES[name], [])
    header = ("text", "text_b", "label") if len(rows[0]) == 3 else ("text", "label")
    for way, write in WRITERS.items():
        assert read(tmp_path / "no_extension", write(rows, header)) == (rows, []), way


CELLS = (
    st.lists(
        st.sampled_from([*"ab ,;|\t\"\\\n'#=é好😀\u2028\x85", '""', "NA", "word", "1.0"]),
        min_size=1,
        max_size=12,
    )
    .map(lambda parts: "".join(parts).strip())
    .filter(bool)
)


@pytest.mark.parametrize("way", WRITERS)
@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(
        st.tuples(CELLS, st.sampled_from(["NA", "None", "a b", "好", "0"])), min_size=2, max_size=8
    )
)
def test_random_tables_round_trip(tmp_path, way, rows):
    # In a TSV, a quoted text whose first line has a tab can also be rows with stray quotes.
    assume(way not in ("tsv", "utf-16") or not any(re.match(r".*\t.*\S.*\n", t) for t, _ in rows))
    assert read(tmp_path / "table", WRITERS[way](rows))[0] == rows


PLAIN = delimited(ROWS, lineterminator="\n")
TSV = "".join(f"{label}\t{text}\n" for text, label in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(PLAIN.encode("utf-16-be"), id="UTF-16 without BOM"),
        pytest.param(PLAIN.replace("\n", "\r"), id="CR"),
        pytest.param(PLAIN.replace("text,label", " Text , LABEL "), id="header case and spaces"),
        pytest.param("Reviews of March\n\n" + PLAIN, id="title"),
        pytest.param(
            "Reviews,\nExported on Monday, by the shop\n,\n" + PLAIN, id="titles with delimiters"
        ),
        pytest.param("sep=,\n" + PLAIN, id="Excel's sep line"),
        pytest.param(PLAIN.replace("\n", "\n\n,\n"), id="empty rows"),
        pytest.param(
            delimited([("", t, "", x, "") for t, x in ROWS], ("", "text", "", "label", "")),
            id="empty columns",
        ),
        pytest.param(
            delimited([(i, *row) for i, row in enumerate(ROWS)], ("", "phrase", "mood")), id="index"
        ),
        pytest.param(
            delimited([(i, *row) for i, row in enumerate(ROWS)], None), id="index, no header"
        ),
        pytest.param(delimited(ROWS, None), id="no header"),
        pytest.param(TSV, id="label first"),
        pytest.param(
            delimited(
                [(*ROWS[0], "see me"), *((*r, "") for r in ROWS[1:])], ("phrase", "mood", "remarks")
            ),
            id="remarks",
        ),
        pytest.param(
            "// exported\n" + WRITERS["json lines"](ROWS), id="JSON Lines below a comment"
        ),
        pytest.param("".join(f"__label__{x} {t}\n" for t, x in ROWS), id="fastText"),
        pytest.param(json.dumps(ROWS), id="JSON arrays"),
        pytest.param(
            json.dumps(
                {
                    "text": {str(i): r[0] for i, r in enumerate(ROWS)},
                    "label": {str(i): r[1] for i, r in enumerate(ROWS)},
                }
            ),
            id="JSON by column",
        ),
        pytest.param(
            "\n".join(json.dumps({"text": t, "meta": {"mood": [x]}}) for t, x in ROWS),
            id="nested JSON",
        ),
        pytest.param(
            xlsx(
                [(), (None, "text", "label"), *((None, *r) for r in ROWS)],
                ("Title",),
                notes=[("hello",)],
            ),
            id="workbook with a title and notes",
        ),
    ],
)
def test_ordinary_files_give_the_same_rows(tmp_path, content):
    assert read(tmp_path / "corpus", content)[0] == ROWS


def test_gb18030(tmp_path):
    assert (
        read(tmp_path / "a.csv", delimited(CHINESE, ("文本", "标签")).encode("gb18030"))[0]
        == CHINESE
    )


def test_the_setting_overrules_the_encoding_that_would_be_found(tmp_path):
    assert read(tmp_path / "a.csv", "text,label\ncafé au lait,x\n", encoding="cp1252")[0] == [
        ("cafÃ© au lait", "x")
    ]


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    rows = [
        ('"It opens', "a"),
        ("in between", "b"),
        ('and closes"', "a"),
        ('"Whole" it is', "b"),
        ('"All"', "a"),
    ]
    assert read(tmp_path / "a.tsv", "".join(f"{t}\t{x}\n" for t, x in rows))[0] == rows


def test_a_folder_per_label(tmp_path):
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(text + "\n", encoding="utf-8")
    (tmp_path / "pos/.DS_Store").write_bytes(b"\0" * 99)
    assert sorted(read(tmp_path)[0]) == sorted(ROWS)


def test_a_long_json_array_is_streamed(tmp_path):
    rows = [(f"text {n} " * 40 + "end", str(n % 2)) for n in range(8000)]
    assert read(tmp_path / "a.json", json.dumps(objects(rows)))[0] == rows


def test_settings_overrule_what_would_be_found(tmp_path):
    assert read(tmp_path / "a.csv", PLAIN, header=False)[0][0] == ("text", "label")
    assert read(tmp_path / "a.csv", delimited(ROWS, None), header=True)[0] == ROWS[1:]
    assert read(tmp_path / "a.csv", delimited(ROWS, delimiter="^"), delimiter="^")[0] == ROWS
    book = xlsx(ROWS * 2, other=[("text", "label"), *CHINESE * 2])
    with pytest.raises(InputError, match="`sheet`"):
        read(tmp_path / "a.xlsx", book)
    assert (
        read(tmp_path / "a.xlsx", sheet="other")[0]
        == read(tmp_path / "a.xlsx", sheet=1)[0]
        == CHINESE * 2
    )


def test_two_text_columns_are_no_pair_until_the_user_says_so(tmp_path):
    path, rows = (
        tmp_path / "a.csv",
        [(f"my order {n}", f"it is late {n}", "xy"[n % 2]) for n in range(4)],
    )
    with pytest.raises(InputError, match=r"'subject', 'body' is the text. Set `text`"):
        read(path, delimited(rows, ("subject", "body", "queue")))
    assert read(path, text="subject", text_b="body")[0] == rows
    assert read(path, text=["subject", 1], where={"queue": "Y"}, label=2)[0][0] == (
        "my order 1\nit is late 1",
        "y",
    )


def test_two_possible_labels_are_not_guessed(tmp_path):
    rows = [(f"some text {n}", "ab"[n % 2], "xy"[n // 4]) for n in range(8)]
    with pytest.raises(InputError, match=r"'queue', 'shop' is the label. Set `label`"):
        read(tmp_path / "a.csv", delimited(rows, ("text", "queue", "shop")))


def test_skipped_rows_are_named_and_many_are_an_error(tmp_path):
    content = delimited(ROWS * 5) + "no label,\n,pos\nan unquoted, comma,pos\n"
    rows, (warning,) = read(tmp_path / "a.csv", content)
    assert rows == ROWS * 5
    assert (
        "3 of 23 rows are unusable: line 22 (no label), line 23 (no text), line 24 (3 fields"
        in warning
    )
    with pytest.raises(InputError, match=r"6 of 26 rows .*`max_skipped: 6`"):
        read(tmp_path / "a.csv", content + "x y,\n" * 3)
    assert read(tmp_path / "a.csv", max_skipped=6)[0] == ROWS * 5


def test_a_broken_json_line_is_skipped_and_named(tmp_path):
    rows, warnings = read(tmp_path / "a.jsonl", WRITERS["json lines"](ROWS) + '\n{"text": "cut')
    assert rows == ROWS
    assert "line 5 (not valid JSON" in warnings[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(
            "text,label\n" + "x" * 5_000_100, ":2: a row may hold at most", id="a long row"
        ),
        pytest.param('{"text": ' + "[" * 100_000, "nested more than", id="deep nesting"),
        pytest.param('{"a": ' * 60 + "1" + "}" * 60, "nested more than", id="nesting"),
        pytest.param(gzip.compress(b"a b,c\n" * 1_000_000), "unpacks to more than", id="gzip bomb"),
        pytest.param(zipped("sheet.xml", " " * 5_000_000), "unpacks to more than", id="zip bomb"),
        pytest.param(gzip.compress(PLAIN.encode())[:-10], "damaged gzip", id="short gzip"),
        pytest.param(xlsx(ROWS)[:-100], "not a readable .xlsx", id="short workbook"),
        pytest.param(parquet(ROWS)[:-10], "not a readable Parquet", id="short parquet"),
        pytest.param(
            json.dumps(objects(ROWS), indent=1)[:-30], r":1\d: not valid JSON", id="short JSON"
        ),
        pytest.param(b"\x89PNG" + bytes(range(8)) * 99, "not a text file", id="an image"),
        pytest.param(
            "query1,query2,label\na b,,1\nc d,,0\n", r"line 2 \(no text", id="half a pair"
        ),
        pytest.param("just some lines\nof plain text\n", "found one column", id="no labels"),
    ],
)
def test_refusals(tmp_path, monkeypatch, content, expected):
    monkeypatch.setattr(table, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(InputError, match=expected):
        read(tmp_path / "corpus", content)


def numbered(template, rows=12):
    return "".join(template.format(n=n, x="xy"[n % 2]) + "\n" for n in range(rows))


@pytest.mark.parametrize(
    ("content", "first"),
    [
        (
            "text,address1,address2,label\n" + numbered("item {n},{n} Main St,Apt {n},{x}"),
            ("item 0", "x"),
        ),
        (
            "text,annotator_1,annotator_2,label\n" + numbered("item {n},{x},{x},{x}"),
            ("item 0", "x"),
        ),
        ("text\tlabel\n" + numbered("{n}\titem {n}\t{x}"), ("item 0", "x")),
        ("v1,v2,,,\n" + numbered("{x},an item {n},,,") + "x,an item,more,,\n", ("an item 0", "x")),
        (numbered('"\titem {n}",{x}'), ("item 0", "x")),
        (numbered("__label__{x},the item {n}"), ("the item 0", "__label__x")),
    ],
)
def test_files_that_invite_a_misreading(tmp_path, content, first):
    assert read(tmp_path / "a.csv", content)[0][0] == first


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Tweet,Target,Stance\n" + numbered("item {n},{x},{x}"), "'Target', 'Stance' is the label"),
        ("query,note,intent\n" + numbered("word{n},a note {n},{x}"), "'query', 'note' is the text"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        read(tmp_path / "a.csv", content)


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        (
            'text,label\n"great,x\nbad,y\nis 15",x\n' + numbered("item {n},{x}"),
            {},
            "quotes join lines 2 to 4",
        ),
        (
            "What did you think of it this time?,Mood\n" + numbered("item {n},{x}"),
            {},
            "may be a header",
        ),
        (
            "text,label,note\n" + numbered("item {n},{x},") + "good, really,x,\n",
            {},
            "line 14 (4 fields",
        ),
        ("text,label,shop\n" + numbered("item {n},{x},s") + "good,s\n", {}, "line 14 (2 fields"),
        (
            "text,label\n" + numbered("item {n},{x}"),
            {"where": {"label": ["x", "yy"]}},
            "no row has 'yy'",
        ),
        (xlsx(ROWS * 2, more=[("text", "label"), *ROWS]), {}, "and not 'more'"),
    ],
)
def test_what_is_doubtful_gets_a_warning(tmp_path, content, settings, expected):
    assert expected in " ".join(read(tmp_path / "corpus", content, **settings)[1])


def test_a_folder_of_splits_is_not_one_of_labels(tmp_path):
    for name in ("train/pos", "test/pos"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "1.txt").write_text("good")
    with pytest.raises(InputError, match="splits, not labels"):
        read(tmp_path)


def test_a_comment_above_a_json_array_is_named_as_bad_json(tmp_path):
    with pytest.raises(InputError, match=r"a\.json:1: not valid JSON"):
        read(tmp_path / "a.json", "// exported\n" + WRITERS["pretty json"](ROWS))

"""The layouts of public corpora and of labelling tools, as `mtl check` reports them."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from samples import read
from support import ROOT, as_json, config_for, mtl, refusal

INPUTS = ROOT / "tests/inputs"
K, M = "The kettle works well and came early", "My kettle order was charged twice"
HALVES, INTENTS = {"neg": 12, "pos": 12}, {"billing": 10, "delivery": 10, "other": 4}
DIGITS, BILLING = {"0": 12, "1": 12}, {"billing": 14, "delivery": 10}
NLI = {"contradiction": 8, "entailment": 8, "neutral": 8}


def config(folder, path, **settings):
    return config_for(folder, {"a": {"train": str(path), **settings}})


def checked(folder, path, **settings):
    report = as_json("check", config(folder, path, **settings))
    return report["tasks"]["a"]["train"], " ".join(report["warnings"])


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("name", "settings", "labels", "first"),
    [
        ("prodigy_rejects.jsonl", {}, {"FAULT": 8, "PRAISE": 8}, K),
        ("date_becomes_text.csv", {"label": 0}, {"0": 12, "4": 12}, K),
        ("doccano_hash.csv", {"multi_label": "first"}, BILLING, M),
        ("labelstudio_choices.csv", {"label": "sentiment", "multi_label": "first"}, BILLING, M),
        ("labelstudio_full.json", {}, HALVES, K),
        ("label_space_text.txt", {}, DIGITS, f"{K.lower()} ."),
        (
            "coarse_fine_text.txt",
            {},
            {"LOC:shop": 12, "NUM:price": 12},
            "Where can I buy a kettle ?",
        ),
        ("single_quotes.csv", {}, HALVES, f"{K}; it's the second one I own"),
        (
            "multichar_delimiter.txt",
            {"delimiter": "_!_", "label": 2, "text": 3},
            {"news_finance": 12, "news_sports": 12},
            "球队在周末的比赛后，接受了采访",
        ),
        ("rasa_nested.json", {}, INTENTS, M),
        ("rasa_nlu.yml", {}, INTENTS, M),
        ("spacy_cats.jsonl", {}, INTENTS, M),
        ("one_hot.csv", {}, INTENTS, M),
        ("parallel_text.txt", {"label_file": str(INPUTS / "parallel_labels.txt")}, DIGITS, K),
        ("file_per_label", {}, HALVES, "The kettle broke after a single week"),
    ],
)
def test_a_file_reads_as_its_maker_meant(tmp_path, name, settings, labels, first):
    found, _ = checked(tmp_path, INPUTS / name, **settings)
    assert (found["labels"], found["examples"]) == (labels, sum(labels.values()))
    assert found["sample"][0].keys() == {"text", "label"}
    assert found["sample"][0]["text"] == first


@pytest.mark.parametrize(
    ("name", "settings", "warning"),
    [
        ("prodigy_rejects.jsonl", {}, "6 rows rejected in Prodigy"),
        ("title_body_no_header.csv", {}, "set `text: [1, 2]`"),
        ("nli_dash_label.jsonl", {}, 'set `label_map: {"-": null}`'),
        ("header_word_is_a_label.tsv", {"label": 2}, ":1: read 'remarks'"),
    ],
)
def test_a_doubt_is_a_warning(tmp_path, name, settings, warning):
    assert warning in checked(tmp_path, INPUTS / name, **settings)[1]


@pytest.mark.parametrize(
    ("name", "settings", "remedy"),
    [
        ("doccano_hash.csv", {}, "'billing#delivery'. Set `multi_label: all`"),
        ("multichar_delimiter.txt", {}, "set `delimiter`"),
        ("parallel_text.txt", {}, "set `label_file`"),
        (
            "parallel_text.txt",
            {"label_file": str(INPUTS / "one_hot.csv")},
            "one_hot.csv:25: it goes on",
        ),
        ("parallel_text.txt", {"label_file": ["a", "b"]}, "2 files for train, which has 1"),
        ("one_row_with_list.jsonl", {}, "only the label 'b'"),
        ("rasa_nested.json", {"rows": "rasa_nlu_data.examples"}, "Did you mean 'common_examples'"),
    ],
)
def test_a_refusal_names_the_setting(tmp_path, name, settings, remedy):
    assert remedy in refusal("check", config(tmp_path, INPUTS / name, **settings))


def test_a_replacement_character_is_no_broken_byte():
    assert read(INPUTS / "replacement_char.tsv")[1] == []


def test_class_labels_have_their_names_unless_their_numbers_are_named(tmp_path):
    path = INPUTS / "nli_classlabel.parquet"
    found, warnings = checked(tmp_path, path)
    assert (found["labels"], "4 rows with no class" in warnings) == (NLI, True)
    found, _ = checked(tmp_path, path, label_map={"-1": None, "2": "1"})
    assert found["labels"] == {"0": 8, "1": 16}


def test_lists_of_class_labels_have_their_names(tmp_path):
    feature = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["x", "y"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    table = pyarrow.table(
        {"text": ["a b", "c d", "e f"], "labels": [[0, 1], [], [1]]}, metadata=metadata
    )
    pyarrow.parquet.write_table(table, path := tmp_path / "a.parquet")
    assert checked(tmp_path, path, multi_label="all")[0]["labels"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("labels", "warned"),
    [
        (["0", "1", "2"] * 8 + ["-1"], True),
        (["a", "b"] * 8 + ["N/A"], True),
        (["a", "b", "?"] * 8, True),
        (["-1", "0", "0", "1", "1"] * 8, False),
        (["+", "-"] * 8, False),
    ],
)
def test_a_placeholder_is_told_from_a_label(tmp_path, labels, warned):
    rows = [{"text": f"text {n}", "label": label} for n, label in enumerate(labels)]
    assert ("label_map" in checked(tmp_path, json_lines(tmp_path / "a.jsonl", rows))[1]) == warned


@pytest.mark.parametrize(
    "date", ["2020-03-{} 10:10:59", "March {}th, 2020 at 9:05 PM", "2020年3月{}日"]
)
def test_a_date_is_no_text(tmp_path, date):
    lines = [f"{n % 2}\t{date.format(10 + n)}\tWe met on Monday {n}\n" for n in range(8)]
    assert read(tmp_path / "a.tsv", "".join(lines), label=0)[0][0] == ("We met on Monday 0", "0")


def test_a_first_word_is_a_label_only_where_it_looks_like_one_or_is_declared(tmp_path):
    (path := tmp_path / "a.txt").write_text("What is a kettle\nHow old is it\n" * 4)
    assert "`delimiter: first_space`" in refusal("check", path)
    assert read(path, delimiter="first_space")[0][:2] == [
        ("is a kettle", "What"),
        ("old is it", "How"),
    ]


def test_a_few_quotations_keep_their_single_quotes(tmp_path):
    rows, _ = read(tmp_path / "a.csv", "text,label\n'Tis good',pos\nbad one,neg\nit's fine,pos\n")
    assert rows[0] == ("'Tis good'", "pos")


def test_rasa_is_data_and_loses_its_markup(tmp_path):
    (path := tmp_path / "nlu.yml").write_text(
        'nlu:\n- intent: pay\n  examples: |\n    - pay [Ann](name) [5]{"entity": "sum"} [now]\n'
        "- synonym: x\n  examples: |\n    - y\n"
        '- intent: go\n  examples:\n  - text: |\n      to [Rome][{"entity": "city"}]\n'
        "    metadata: {}\n"
    )
    assert read(path)[0] == [("pay Ann 5 [now]", "pay"), ("to Rome", "go")]
    assert "nlu, train: 2 rows" in mtl("check", path).stdout


def test_a_path_leads_through_lists_to_the_rows(tmp_path):
    talks = [{"turns": [{"text": f"turn {n} of {x}", "label": x} for n in range(2)]} for x in "ab"]
    rows, _ = read(
        tmp_path / "a.json", json.dumps({"talks": talks, "more": talks}), rows="talks.turns"
    )
    assert [label for _, label in rows] == ["a", "a", "b", "b"]
    assert "`rows: talks`" in refusal("check", tmp_path / "a.json")


def test_a_folder_of_splits_or_of_parallel_files_is_no_file_per_label(tmp_path):
    for names in (("train.txt", "test.txt"), ("seq.in", "seq.out")):
        (folder := tmp_path / names[0][:3]).mkdir()
        (folder / names[0]).write_text("".join(f"text {n}\n" for n in range(8)))
        (folder / names[1]).write_text("a\nb\n" * 4 if "seq" in names[1] else "one\ntwo\n")
        assert "`label_file`" in refusal("check", folder)


def annotation(*choices, name="topic", **more):
    return {
        "result": [{"from_name": name, "type": "choices", "value": {"choices": choices}}],
        **more,
    }


def test_label_studio_gives_what_its_annotators_settled_on(tmp_path):
    a, b, cancelled = annotation("a"), annotation("b"), annotation("b", was_cancelled=True)
    given = [
        [a, b, b],
        [a, cancelled],
        [cancelled],
        [],
        [a, b],
        [b, b, annotation("a", ground_truth=True)],
    ]
    tasks = [
        {"data": {"text": f"text {n}", "label": "old"}, "annotations": x}
        for n, x in enumerate(given)
    ]
    rows, warnings = read(tmp_path / "a.json", json.dumps(tasks))
    assert rows == [("text 0", "b"), ("text 1", "a"), ("text 5", "a")]
    assert "left out 2 rows with no annotation" in warnings[0]
    assert "left out 1 row whose annotators disagree" in warnings[1]
    found, _ = checked(tmp_path, tmp_path / "a.json", multi_label="all")
    assert [row["label"] for row in found["sample"]] == [["b"], ["a"], ["a", "b"], ["a"]]

    tasks[3]["annotations"] = [annotation("x", name="tone")]
    (tmp_path / "a.json").write_text(json.dumps(tasks))
    assert "`label: topic`" in refusal("check", tmp_path / "a.json")
    assert read(tmp_path / "a.json", label="tone")[0] == [("text 3", "x")]


def test_label_studios_short_export_has_several_choices_in_an_object(tmp_path):
    common = {"annotator": 1, "annotation_id": 1}
    rows = [common | {"text": "one text", "topic": x} for x in ("a", {"choices": ["a", "b"]})]
    path = json_lines(tmp_path / "a.json", rows)
    assert checked(tmp_path, path, label="topic", multi_label="all")[0]["labels"] == {
        "a": 2,
        "b": 1,
    }


def test_prodigys_choices_and_its_yes_or_no(tmp_path):
    answers = zip(["accept", "accept", "reject", "ignore"], "abab", strict=True)
    rows = [
        {"text": f"text {n}", "accept": [x], "answer": said} for n, (said, x) in enumerate(answers)
    ]
    assert read(json_lines(tmp_path / "a.jsonl", rows))[0] == [("text 0", "a"), ("text 1", "b")]
    path = json_lines(tmp_path / "a.jsonl", [row | {"label": "SPAM"} for row in rows])
    assert "`label: answer`" in refusal("check", path)
    assert [label for _, label in read(path, label="answer")[0]] == ["accept", "accept", "reject"]


SETS = [["billing"], ["billing", "late"], [], ["late"]]


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        *(
            (
                "a.tsv",
                "text\tlabel\n" + "".join(f"text {n}\t{spell(x)}\n" for n, x in enumerate(SETS)),
                {},
            )
            for spell in (
                *(";".join, ", ".join, "#".join, " ".join, str, json.dumps),
                *(tuple, set, lambda x: f"[{', '.join(x)}]"),
            )
        ),
        (
            "a.jsonl",
            "".join(
                json.dumps({"text": f"text {n}"} | ({"tags": x} if x else {})) + "\n"
                for n, x in enumerate(SETS)
            ),
            {},
        ),
        (
            "a.jsonl",
            "".join(
                json.dumps({"text": f"text {n}", "cats": dict.fromkeys(x, 1.0)}) + "\n"
                for n, x in enumerate(SETS)
            ),
            {"multi_label": "error"},
        ),
        (
            "a.txt",
            "".join(
                " ".join([*(f"__label__{y}" for y in x), f"text {n}\n"]) for n, x in enumerate(SETS)
            ),
            {},
        ),
        (
            "a.csv",
            "text,billing,late\ntext 0,1,0\ntext 1,x,TRUE\ntext 2,,0.0\ntext 3,no,yes\n",
            {"label": ["billing", "late"], "multi_label": "error"},
        ),
        (
            "a.csv",
            "text,label\ntext 0,billing\ntext 1,billing>late\ntext 2,\ntext 3,late\n",
            {"label_separator": ">"},
        ),
        (
            "a.csv",
            "text,label\ntext 0,Billing|x\ntext 1,pay|late|billing\ntext 2,x\ntext 3,late\n",
            {"label_map": {"x": None, "pay": "billing"}},
        ),
    ],
)
def test_several_labels_in_each_spelling(tmp_path, name, content, settings):
    (tmp_path / name).write_text(content)
    found, _ = checked(tmp_path, tmp_path / name, **{"multi_label": "all"} | settings)
    assert [sorted(row["label"]) for row in found["sample"]] == SETS
    assert found["labels_in_a_row"] == {"0": 1, "1": 2, "2": 1}


def with_cells(folder, *cells):
    return json_lines(
        folder / "a.jsonl", [{"text": f"text {n}", "label": x} for n, x in enumerate(cells)]
    )


def test_lists_of_0_and_1_mark_labels_by_their_place(tmp_path):
    path = with_cells(tmp_path, [1, 0, 1], [0, 0, 0], [0.0, 1.0, 1.0])
    found, _ = checked(tmp_path, path, multi_label="all", label_map={"2": "late"})
    assert [row["label"] for row in found["sample"]] == [["0", "late"], [], ["1", "late"]]


def test_two_separators_in_one_task_are_refused(tmp_path):
    path = with_cells(tmp_path, "a", "b", "a,b", "b;c")
    said = refusal("check", config(tmp_path, path, multi_label="all"))
    assert "a.jsonl:3: 'a,b' seems to have ','" in said
    found, _ = checked(tmp_path, path, multi_label="all", label_separator=";")
    assert list(found["labels"]) == ["a", "a,b", "b", "c"]


@pytest.mark.parametrize("mark", " /")
def test_a_separator_that_the_rows_do_not_prove_is_offered(tmp_path, mark):
    path = with_cells(tmp_path, "python", f"python{mark}django")
    assert f'`label_separator: "{mark}"`' in checked(tmp_path, path, multi_label="all")[1]
    found, _ = checked(tmp_path, path, multi_label="all", label_separator=mark)
    assert found["labels"] == {"django": 1, "python": 2}


def test_objects_are_no_labels(tmp_path):
    path = with_cells(tmp_path, [{"name": "a", "id": 1}], [{"name": "b", "id": 2}])
    assert "`label: label.name`" in refusal("check", config(tmp_path, path, multi_label="all"))


def test_a_dot_in_a_number_is_part_of_a_label(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,v1.0,v1.1\none text,1,1\nanother,0,1\n")
    assert checked(tmp_path, path, label=["v1.0", "v1.1"])[0]["labels"] == {"v1.0": 1, "v1.1": 2}


def test_label_studios_first_annotation_may_come_late(tmp_path):
    given = [[]] * 1500 + [[annotation("a")], [annotation("b")]]
    tasks = [{"data": {"text": f"text {n}"}, "annotations": x} for n, x in enumerate(given)]
    rows, _ = read(tmp_path / "a.json", json.dumps(tasks))
    assert rows == [("text 1500", "a"), ("text 1501", "b")]


def test_a_listed_label_may_hold_a_separator(tmp_path):
    rows = [
        {"text": "a text", "label": ["Home, Garden"]},
        {"text": "more", "label": ["a;b", "Home"]},
    ]
    found, _ = checked(tmp_path, json_lines(tmp_path / "a.jsonl", rows), multi_label="all")
    assert list(found["labels"]) == ["Home", "Home, Garden", "a;b"]


def test_columns_of_labels_must_be_named_and_hold_0_or_1(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "text,p,q\n" + "one text,1,1\nanother,0,1\nmore,0,0\n" * 2
    )
    assert '`label: ["p", "q"]`' in refusal("check", path)
    path.write_text(path.read_text() + "last text,#N/A,1\n")
    assert '`label: ["p", "q"]`' in refusal("check", path)
    path.write_text("text,p,q\none text,1,1\nanother,0.3,1\nmore,0,0\n")
    assert "line 3 ('p' is '0.3', and not 0 or 1)" in checked(tmp_path, path, label=["p", "q"])[1]

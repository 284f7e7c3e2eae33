"""Which encoding a file is read in, and what the user is told of it."""

import re
import shlex

import pytest

from mtl.config.task import Reading
from mtl.data.readers.reader import open_rows
from mtl.errors import InputError, on_command_line
from samples import ROWS, delimited, read
from support import mtl, refusal

RUSSIAN = ["Очень хороший чайник, вода закипает быстро", "Сломался через неделю"]
PLAIN = delimited(ROWS, lineterminator="\n")
BROKEN = PLAIN.encode().replace(b"again", b"ag\xe2\x80ain")
ENGLISH = "".join(
    f"The kettle boils fast and the handle stays cool {n},pos\n" for n in range(60_000)
)


def labelled(texts):
    return list(zip(texts, ("pos", "neg"), strict=True))


def remedies(message):
    return [shlex.split(flag) for flag in re.findall("`(--set [^`]+)`", message)]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", RUSSIAN),
        ("cp866", RUSSIAN),
        ("utf-16-le", RUSSIAN),
        ("utf-16-be", ["It works well", "It broke at once"]),
        ("cp1250", ["Świetny czajnik, działa cicho i szybko", "Zepsuł się już po pięciu dniach"]),
        ("cp932", ["とても使いやすくて、気に入っています", "一週間で壊れてしまいました"]),
        ("big5hkscs", ["這個水壺很好用，我們都非常喜歡", "用了一個星期就壞了，品質很差"]),
        ("cp949", ["배송이 빠르고 품질도 아주 훌륭합니다", "일주일 만에 고장이 났습니다"]),
    ],
)
def test_a_guessed_encoding_is_named(tmp_path, encoding, texts):
    rows, [warning] = read(tmp_path / "a.csv", delimited(labelled(texts)).encode(encoding))
    assert rows == labelled(texts)
    assert f"a.csv: guessed that the encoding is {encoding}." in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("texts", [RUSSIAN, ["It works well", "It broke at once"]])
def test_unicode_is_read_without_comment(tmp_path, encoding, texts):
    content = delimited(labelled(texts)).encode(encoding)
    assert read(tmp_path / "a.csv", content) == (labelled(texts), [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_letters_outside_ascii_may_come_late(tmp_path, encoding):
    content = "text,label\n" + ENGLISH + delimited(labelled(RUSSIAN), None)
    assert read(tmp_path / "a.csv", content.encode(encoding))[0][-2:] == labelled(RUSSIAN)


def test_a_late_broken_byte_is_not_taken_for_an_old_encoding(tmp_path):
    content = f"text,label\n{ENGLISH}The café was shut,neg\n".encode() + b"It is \xff bad,neg\n"
    with pytest.raises(InputError, match=r"a.csv:60003: cannot tell the file's encoding"):
        read(tmp_path / "a.csv", content)


@pytest.mark.parametrize(
    ("content", "line", "remedy", "shown"),
    [
        pytest.param(BROKEN, 5, 0, "Crème brûlée", id="UTF-8 with a broken sequence"),
        pytest.param(PLAIN.encode("cp1252"), 4, 1, "Crème brûlée", id="short Windows-1252"),
        pytest.param(
            "text,label\ngood item,好\nbad item,差\n".encode("gb18030"), 2, 1, "差", id="short GB"
        ),
    ],
)
def test_a_weak_guess_stops_with_a_setting_that_works(tmp_path, content, line, remedy, shown):
    (path := tmp_path / "my rows.v2.csv").write_bytes(content)
    message = refusal("check", path)
    assert f"v2.csv:{line}: cannot tell the file's encoding" in message
    assert shown in mtl("check", path, *remedies(message)[remedy]).stdout


def test_the_warning_of_a_guess_has_the_setting_that_ends_it(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(delimited(labelled(RUSSIAN)).encode("cp1251"))
    [remedy] = [x for x in remedies(mtl("check", path).output) if "encoding" in x[1]]
    assert remedy == ["--set", "tasks.a.encoding=cp1251"]
    assert "guessed that" not in mtl("check", path, *remedy).output


def test_control_characters_stop_with_a_setting_that_works(tmp_path):
    rows = "It works\1\2\3\4,pos\nNever again,neg\n" * 200
    (path := tmp_path / "a.csv").write_text(f"text,label\n{rows}It ends\0,pos\n")
    [remedy] = remedies(refusal("check", path))
    assert "Never again" in mtl("check", path, *remedy).stdout


def test_a_guess_is_named_where_it_may_be_why_the_file_is_refused(tmp_path):
    content = PLAIN.replace("è", "\0\1\2").encode("ascii", "ignore")
    (path := tmp_path / "a.csv").write_bytes(content)
    assert "guessed that the encoding is utf-16" in mtl("check", path, status=2).stderr


@pytest.mark.parametrize(
    ("is_command", "argument", "remedy"),
    [
        (True, "data", "use `--set encoding=utf-8`"),
        (True, "", "go by. Save the file again as UTF-8"),
        (False, "tasks.a.train", "use `encoding: utf-8`"),
        (False, "data", "go by. Save the file again as UTF-8"),
    ],
)
def test_the_remedy_is_spelled_for_where_the_file_was_given(tmp_path, is_command, argument, remedy):
    (path := tmp_path / "a.csv").write_bytes(BROKEN)
    token = on_command_line.set(is_command)
    try:
        with (
            pytest.raises(InputError, match=remedy),
            open_rows(path, Reading(), labelled=True, argument=argument),
        ):
            pass
    finally:
        on_command_line.reset(token)


def test_broken_bytes_are_named_once_the_encoding_is_set(tmp_path):
    rows, [warning] = read(tmp_path / "a.csv", BROKEN, encoding="utf-8")
    assert rows == [*ROWS[:3], ("Never ag\ufffdain", "neg")]
    assert "a.csv:5: 1 of 4 rows" in warning


def write_folder(folder, rows, encoding):
    for number, (text, label) in enumerate(rows):
        (folder / label).mkdir(exist_ok=True)
        (folder / label / f"{number}.txt").write_text(text, encoding=encoding)


def test_a_weak_guess_in_a_folder_stops_and_skips_no_file(tmp_path):
    write_folder(tmp_path, ROWS, "cp1252")
    with pytest.raises(InputError, match=r"2.txt:1: cannot tell the file's encoding"):
        read(tmp_path)
    assert sorted(read(tmp_path, encoding="cp1252")[0]) == sorted(ROWS)


def test_a_folder_has_one_warning_for_each_encoding(tmp_path):
    write_folder(tmp_path, labelled([RUSSIAN[0]] * 2), "cp1251")
    [warning] = read(tmp_path)[1]
    assert "the encoding is cp1251, as for 1 other file." in warning

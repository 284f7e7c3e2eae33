import pytest

from mtl.data.identifiers import public_text


def without(text):
    return public_text(text, shared=()).split()


@pytest.mark.parametrize(
    "secret",
    [
        "4000123456789017",
        "4000 1234 5678 9017",
        "+33 1 23 45 67 89",
        "(555) 123-4567",
        "anna.okoro@example.org",
        "@annaokoro",
        "https://example.org/reset?key=abc",
        "intranet.example.org",
        "10.0.0.7",
        "INV-77Q",
        "sk_live_abcdef",
        "hunterTwo",
        "xkqzvbnmaeprt",
        "C:\\Users\\anna",
        "42 elm street",
        "221B Zarkon Street",
        "QXZTPW",
        "de:ad:be:ef:ca:fe",
        "٤٠٠٠١٢٣٤",
    ],
)
def test_these_are_left_out(secret):
    assert without(f"it is {secret}, they say") == ["it", "is", "they", "say"]


def test_in_a_script_without_spaces_only_the_identifier_is():
    assert without("我的卡号是4000123456789017，请查询") == ["我的卡号是", "，请查询"]


def test_ordinary_words_stay():
    text = "Don't pay twice: the well-known strengths of Zürich... (really!)"
    assert without(text) == text.split()
    assert without("PLEASE HELP") == ["PLEASE", "HELP"]

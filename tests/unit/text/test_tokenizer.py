import pytest

from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary, word_key

VOCABULARY = Vocabulary.of(["a", "b", "ab", "你", "好", ".", "x" * 32])


@pytest.mark.parametrize(
    ("mode", "text", "expected"),
    [
        ("auto", "Don’t pay €30!", ["don", "'", "t", "pay", "€", "30", "!"]),
        ("auto", "iPhone手机坏了？", ["iphone", "手", "机", "坏", "了", "?"]),
        ("auto", "ＣＡＦÉ cafe\u0301", ["cafe", "cafe"]),
        ("auto", "a\0b\u2028c soft\u00adly", ["a", "b", "c", "softly"]),
        ("auto", "한국어 が👍", ["한국어", "が", "👍"]),
        ("auto", " \t", []),
        ("whitespace", "怎么 修改\u3000密码? Don't", ["怎么", "修改", "密码?", "don't"]),
    ],
)
def test_tokens(mode, text, expected):
    assert Tokenizer(mode, 400)(text) == expected


def test_a_long_text_keeps_its_head_and_tail():
    assert Tokenizer("auto", 5)("a b c d e f g h") == ["a", "b", "c", "g", "h"]


def test_the_keys_of_stored_vocabularies_never_change():
    assert word_key("mtl") == 23921318330475


def test_unknown_words_match_only_themselves():
    first, again, other = VOCABULARY.encode(["transfer", "transfer", "transfers"])
    assert first == again != other
    assert min(first, other) >= len(VOCABULARY)

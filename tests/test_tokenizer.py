import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.backend import tf
from mtl.text.graph import encode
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


def in_graph(tokenizer, texts):
    ids, lengths = encode(tf.constant(texts, tf.string), tokenizer, VOCABULARY)
    return [part.tolist() for part in np.split(ids.numpy(), np.cumsum(lengths)[:-1])]


@pytest.mark.parametrize("mode", ["auto", "whitespace"])
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    texts=st.lists(
        st.text() | st.text("abAB .你好\u0301\u200bx\0", max_size=60), min_size=1, max_size=5
    ),
    most=st.integers(2, 9),
)
def test_the_graph_tokenizes_as_python_does(mode, texts, most):
    tokenizer = Tokenizer(mode, most)
    assert in_graph(tokenizer, texts) == [VOCABULARY.encode(tokenizer(text)) for text in texts]


@pytest.mark.parametrize("mode", ["auto", "whitespace"])
def test_they_agree_on_every_character(mode):
    codes = [*range(0xD800), *range(0xE000, 0x10100), 0x10FFFF]
    texts = [f"a{chr(code)}b" for code in codes] + ["x" * 40]
    tokenizer = Tokenizer(mode, 400)
    assert in_graph(tokenizer, texts) == [VOCABULARY.encode(tokenizer(text)) for text in texts]


def test_broken_bytes_vanish_in_the_graph():
    tokenizer = Tokenizer("auto", 400)
    assert in_graph(tokenizer, [b"a \xff b"]) == in_graph(tokenizer, [b"a b"])

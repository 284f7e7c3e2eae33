import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.backend import tf
from mtl.text.graph import encode
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary.of(["a", "b", "ab", "你", "好", ".", "x" * 32])


def in_graph(tokenizer, texts):
    found = encode(tf.constant(texts, tf.string), tokenizer, VOCABULARY, spelled=True)
    return [part.numpy().tolist() for part in found]


def in_python(tokenizer, texts):
    rows = [(text,) for text in texts]
    found = Rows.from_texts(rows, tokenizer, VOCABULARY).spelled(rows, tokenizer)
    return [part.tolist() for part in found.inputs()]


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
    assert in_graph(tokenizer, texts) == in_python(tokenizer, texts)


@pytest.mark.parametrize("mode", ["auto", "whitespace"])
def test_they_agree_on_every_character(mode):
    codes = [*range(0xD800), *range(0xE000, 0x10100), 0x10FFFF]
    texts = [f"a{chr(code)}b" for code in codes] + ["x" * 40]
    tokenizer = Tokenizer(mode, 400)
    assert in_graph(tokenizer, texts) == in_python(tokenizer, texts)


def test_broken_bytes_vanish_in_the_graph():
    tokenizer = Tokenizer("auto", 400)
    assert in_graph(tokenizer, [b"a \xff b"]) == in_graph(tokenizer, [b"a b"])

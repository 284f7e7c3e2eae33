from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.backend import tf
from mtl.text.graph import encode
from mtl.text.inputs import word_inputs
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary.of(["a", "b", "ab", "你", "好", ".", "x" * 32])
MARKED = "aiIαΆ .ハﾊﾞ한ệำ่ﷺ\u0301\u0307\u0323\u0345\u05b0\u093c\u094d\u3099\u200b"
each_kind = pytest.mark.parametrize(
    ("mode", "rule"),
    [
        ("auto", "keep_accents"),
        ("whitespace", "keep_accents"),
        ("auto", "fold_accents"),
        ("auto", "v1"),
    ],
)


@cache
def traced(tokenizer):
    def function(texts):
        return encode(texts, tokenizer, VOCABULARY, spelled=True)

    return tf.function(function, [tf.TensorSpec([None], tf.string)], autograph=False)


def in_graph(tokenizer, texts):
    found = traced(tokenizer)(tf.constant(texts, tf.string))
    return [part.numpy().tolist() for part in found]


def in_python(tokenizer, texts):
    rows = [(text,) for text in texts]
    found = Rows.from_texts(rows, tokenizer, VOCABULARY).spelled(rows, tokenizer)
    return [part.tolist() for part in word_inputs(found).values()]


@each_kind
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    texts=st.lists(
        st.text() | st.text("abAB .你好x\0", max_size=60) | st.text(MARKED), min_size=1, max_size=5
    ),
    most=st.sampled_from([2, 7]),
)
def test_the_graph_tokenizes_as_python_does(mode, rule, texts, most):
    tokenizer = Tokenizer(mode, most, rule)
    assert in_graph(tokenizer, texts) == in_python(tokenizer, texts)


@each_kind
def test_they_agree_on_every_character(mode, rule):
    codes = [*range(0xD800), *range(0xE000, 0x20100), 0x2F800, 0xE0041, 0xE1000, 0x10FFFF]
    framed = [f"a{chr(code)}b" for code in codes]
    texts = [" ".join(framed[start::50]) for start in range(50)] + ["x" * 40]
    tokenizer = Tokenizer(mode, 100_000, rule)
    assert in_graph(tokenizer, texts) == in_python(tokenizer, texts)


def test_broken_bytes_vanish_in_the_graph():
    tokenizer = Tokenizer("auto", 400)
    assert in_graph(tokenizer, [b"a \xff b"]) == in_graph(tokenizer, [b"a b"])

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from gensim.test.utils import datapath

from mtl.errors import InputError
from mtl.text.tokenizer import Tokenizer
from mtl.text.vector_files import read_vectors
from mtl.text.vectors import train_vectors
from samples import BINARY, TEXT


def read(path, content=None, wanted=(), most=100, dim="auto"):
    if content is not None:
        path = path / "vectors"
        path.write_bytes(content)
    found = read_vectors(path, Tokenizer("auto", 400), wanted, most, dim)
    return {word: vector.tolist() for word, vector in found.vectors.items()}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT, id="glove"),
        pytest.param(b"2 3\n" + TEXT, id="word2vec text"),
        pytest.param(b"\xef\xbb\xbf2 3\r\n" + TEXT.replace(b"\n", b" \r\n"), id="BOM and CRLF"),
        pytest.param(TEXT.replace(b" ", b"\t"), id="tabs"),
        pytest.param(BINARY, id="word2vec binary"),
        pytest.param(gzip.compress(BINARY), id="gzipped binary"),
        pytest.param(gzip.compress(TEXT), id="gzipped text"),
        pytest.param(b". . . 0 0 0\nat 1 0 0 0\n" + TEXT, id="tokens with spaces"),
        pytest.param(TEXT + b"good 9 9 9\n", id="a duplicate"),
        pytest.param(b"Good 9 9 9\ngood 1 2 3\nBAD 4 5 6.5\nBad 9 9 9\n", id="cased"),
    ],
)
def test_formats(tmp_path, content):
    assert read(tmp_path, content) == {"good": [1, 2, 3], "bad": [4, 5, 6.5]}


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("lee_fasttext.bin", load_facebook_vectors),
        ("lee_fasttext.vec", KeyedVectors.load_word2vec_format),
        ("euclidean_vectors.bin", lambda p: KeyedVectors.load_word2vec_format(p, binary=True)),
        ("test_glove.txt", lambda p: KeyedVectors.load_word2vec_format(p, no_header=True)),
    ],
)
def test_real_files_read_as_gensim_reads_them(name, load):
    np.testing.assert_allclose(read(Path(datapath(name)))["the"], load(datapath(name))["the"])


def test_keeps_the_wanted_words_and_the_first_others(tmp_path):
    content = b"".join(b"w%d 1 2\n" % i for i in range(10))
    assert list(read(tmp_path, content, wanted={"w8"}, most=2)) == ["w0", "w1", "w8"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (TEXT + b"odd 1 2\n", "vectors:3: 2 values where the file has 3"),
        (TEXT + b"odd 0.1 0.2 0.3 0.4\n", "vectors:3: 4 values where the file has 3"),
        (TEXT + b"odd 1 nan 3\n", "vectors:3: a value is not finite"),
        (TEXT + b"odd 1 x 3\n", "vectors:3: a value is not a number"),
        (b"5 3\n" + TEXT, "promises 5 words"),
        (BINARY[:-2], "ends at word 2 of 2"),
        (gzip.compress(TEXT)[:-9], "not a whole vector file"),
        (pickle.dumps({}), "save_word2vec_format"),
        (b"PK\x03\x04\x14\0\0\0glove.6B.50d.txt", "a zip archive. Unpack it"),
        (b"just some words\n", "vectors:1: expected a word and then its numbers"),
    ],
)
def test_faults_are_named(tmp_path, content, expected):
    with pytest.raises(InputError, match=expected):
        read(tmp_path, content)


def test_another_dimension_than_configured_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"3 dimensions, but vectors\.dim is 8"):
        read(tmp_path, TEXT, dim=8)


def test_warns_of_chinese_words_that_the_tokenizer_splits(tmp_path):
    path = tmp_path / "zh.vec"
    path.write_text("的 1 2\n怎么 1 2\n密码 1 2\n", encoding="utf-8")
    warnings = {
        m: read_vectors(path, Tokenizer(m, 9), (), 9, "auto").warnings(path)
        for m in ("auto", "whitespace")
    }
    assert "splits 2 of its 3 words" in warnings["auto"][0]
    assert warnings["whitespace"] == []


def test_corpus_vectors_repeat_and_place_words_by_their_company():
    random = np.random.default_rng(0)
    sentences = [[f"{topic}{n}" for n in random.integers(150, size=12)] for topic in "ab" * 800]
    vectors, again = (train_vectors(sentences, 16, seed=0) for _ in range(2))
    assert all(np.array_equal(vectors[word], again[word]) for word in vectors)
    assert vectors["a1"] @ vectors["a2"] > 0 > vectors["a1"] @ vectors["b2"]

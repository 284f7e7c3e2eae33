"""A backbone's tokenizer, in the graph and in Python, against the `tokenizers` library."""

import sys
import unicodedata
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from backbones import tokenizer_of
from mtl.backend import tf
from mtl.encoders.pretrained.files import ModelFiles
from mtl.text.piece_graph import encode_pieces
from mtl.text.pieces import PieceTokenizer
from support import DATA

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
downloads = pytest.mark.heavy("downloads a model's tokenizer")
TINY = ["wordpiece", "unigram"]
REAL = [
    pytest.param(name, marks=downloads)
    for name in ("intfloat/e5-small-v2", "google-bert/bert-base-cased", MULTILINGUAL)
]
SCRIPTS = [
    "Die Größe der Straßenbahn überrascht niemanden – außer Jürgen.",
    "¿Dónde está la estación? ¡Qué pequeña es, señor Núñez!",
    "Người ở đây rất thân thiện, và phở thì tuyệt vời.",
    "Съешь ещё этих мягких французских булок, да выпей чаю.",
    "ΟΔΟΣ Αθηνάς: πού είναι το φαρμακείο;",
    "İstanbul'da yağmur yağıyor, ışıklar sönük.",
    "أين أقرب محطّة للقطـــار؟ شكراً جزيلاً",
    "איפה תחנת הרכבת הקרובה?",
    "मुझे यह किताब बहुत पसंद आई, धन्यवाद। আমি ভালো আছি",
    "ร้านนี้อร่อยมากแต่คิวยาวไปหน่อย",
    "東京駅までいくらですか？ｶﾞｲﾄﾞが必要です。",
    "배송이 너무 느려요 ㅠㅠ 환불해 주세요",
    "lol!!!!!!! hahahahaha..... 1000000 👍🏽❤️ ™ ½ ﬁne\u00a0@user #tag https://t.co/x_Y",
]
DECOMPOSED = [unicodedata.normalize("NFD", text) for text in SCRIPTS[:2] + SCRIPTS[3:6]]


@cache
def definition_of(name):
    if name in TINY:
        return tokenizer_of(name).to_str().encode()
    return ModelFiles(name).path("tokenizer.json").read_bytes()


@cache
def library_of(name):
    library = Tokenizer.from_str(definition_of(name).decode())
    library.no_padding()
    library.no_truncation()
    return library


@cache
def ours(name, most=10_000, prefix=""):
    """A function from texts to their ids in the graph, which it holds equal to Python's."""
    tokenizer = PieceTokenizer(definition_of(name), prefix, most)
    with tf.Graph().as_default():
        placeholder = tf.compat.v1.placeholder(tf.string, [None])
        outputs, session = encode_pieces(placeholder, tokenizer), tf.compat.v1.Session()

    def encode(texts):
        ids, lengths = session.run(outputs, {placeholder: np.array(texts, object)})
        found = [part.tolist() for part in np.split(ids, np.cumsum(lengths)[:-1])]
        assert found == list(map(tokenizer, texts))
        return found

    return encode


def theirs(name, texts):
    return [library_of(name).encode(text).ids for text in texts]


@pytest.mark.parametrize("name", [*TINY, *REAL])
def test_real_text_in_many_scripts_gets_the_librarys_ids(name):
    files = ("products.csv", "questions_zh.csv", "tickets_zh.jsonl", "demo_reviews.txt")
    lines = [line for file in files for line in (DATA / file).read_text("utf-8").split("\n")]
    texts = [*SCRIPTS, *DECOMPOSED, *lines, "", " ", "b" * 100, "b" * 101, "a" * 999]
    assert ours(name)(texts) == theirs(name, texts)


UNMARKED = st.characters(codec="utf-8", exclude_categories=["M", "Cf"]).filter(
    lambda character: not 0x1100 <= ord(character) < 0x1200 and character not in "ﾞﾟ"
)


@pytest.mark.parametrize("name", [*TINY, *REAL])
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text(UNMARKED) | st.text("abAB .!你好é\0\tz~", max_size=60), min_size=1))
def test_so_does_generated_text_without_loose_marks(name, texts):
    assert ours(name)(texts) == theirs(name, texts)


@pytest.mark.parametrize("name", [*TINY, *REAL])
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text() | st.text("aeob \u0301\u0302\u0323\u200d你", max_size=40), min_size=1))
def test_the_graph_equals_python_on_any_text_and_cuts_it_alike(name, texts):
    assert max(map(len, ours(name, 9, "ab ")(texts))) <= 9


@pytest.mark.parametrize("name", REAL)
def test_every_character_gets_the_librarys_ids(name):
    codes = [*range(0xD800), *range(0xE000, 0x21000), *range(0x21000, sys.maxunicode, 61)]
    for part in np.array_split(codes, 20):
        texts = [f"0{chr(code)}0" for code in part]
        assert ours(name)(texts) == theirs(name, texts)


@pytest.mark.parametrize("name", TINY)
def test_a_long_text_keeps_its_head_and_tail(name):
    texts = ["good bad " + "ab " * 50_000 + "fine poor", "good " + "ab" * 50_000 + " poor"]
    cut, unspaced = ours(name, 6)(texts)
    assert [cut] == theirs(name, ["good bad fine poor"])
    assert (unspaced[:2], unspaced[-2:]) == (cut[:2], cut[-2:])


@downloads
def test_the_stated_differences_from_the_library():
    vietnamese = SCRIPTS[2]
    decomposed = unicodedata.normalize("NFD", vietnamese)
    assert ours(MULTILINGUAL)([decomposed]) == theirs(MULTILINGUAL, [vietnamese])
    assert theirs(MULTILINGUAL, [decomposed]) != theirs(MULTILINGUAL, [vietnamese])
    english = "intfloat/e5-small-v2"
    assert ours(english)(["a [SEP] b"]) == theirs(english, ["a [ sep ] b"])

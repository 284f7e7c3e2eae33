import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.core import unicode
from mtl.core.labels import label_key
from mtl.data.sketches import Sketches
from mtl.text.tokenizer import Tokenizer

RUNS = st.tuples(
    st.text("aeậ가 ﬁ\u0316\u0301\u0323\u0344\u0f73\uff9e", max_size=3), st.integers(1, 300)
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]), st.lists(RUNS, max_size=4))
def test_it_gives_what_unicodedata_does(form, runs):
    text = "".join(part * times for part, times in runs)
    assert unicode.normalize(form, text) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("read", [Tokenizer("auto", 9), label_key, lambda x: Sketches.of([(x,)])])
def test_no_long_run_of_marks_is_left_for_unicodedata_to_sort(read, monkeypatch):
    original, unsorted = unicodedata.normalize, []

    def watched(form, text):
        unsorted.append(text.count("\u0301\u0316"))
        return original(form, text)

    monkeypatch.setattr(unicodedata, "normalize", watched)
    read("a" + "\u0316\u0301" * 4_000)
    assert 0 < max(unsorted) < 200

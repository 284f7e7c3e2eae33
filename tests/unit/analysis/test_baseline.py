import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from mtl.analysis.baseline import Labelled, ten_lines
from mtl.core.objectives.one_label import OneLabel
from mtl.core.task import Input, TaskSpec


def test_ten_lines_answers_as_the_ten_lines_do():
    random = np.random.default_rng(0)
    vocabulary = [*(f"w{n}" for n in range(30)), *"abcdefg!?$%"]
    texts = [" ".join(random.choice(vocabulary, 6)) for _ in range(300)]
    trained, labels = texts[:100] + texts[:5], random.choice(3, 105, p=[0.6, 0.3, 0.1])
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = LogisticRegression(C=10, class_weight="balanced")
    expected = (
        make_pipeline(make_union(words, characters), model).fit(trained, labels).predict(texts)
    )
    task = TaskSpec(name="t", input=Input(), labels=list("abc"), objective=OneLabel())
    rows = Labelled([(text,) for text in trained], labels)
    found = ten_lines(task, rows, [(text,) for text in texts])
    assert (found == expected).mean() >= 0.99

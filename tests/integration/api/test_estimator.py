import pickle
import pickletools
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import mtl
from mtl.api import fitting
from support import ROOT, write_pairs, write_texts


def quick(**parameters):
    settings = {"vectors.dim": 16, "train.batch_size": 16, "model.hidden": {"pairs": 16}}
    defaults = {"vectors": "random", "filters": 8, "max_steps": 40, "learning_rate": 0.01}
    return mtl.MultiTaskClassifier(settings=settings, **defaults | parameters)


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return pd.read_csv(write_texts(tmp_path_factory.mktemp("x") / "a.tsv", 120), sep="\t")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return pd.read_csv(write_pairs(tmp_path_factory.mktemp("x") / "a.tsv", 120), sep="\t")


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
@pytest.mark.parametrize("name", ["MultiTaskClassifier", "MultiTaskRegressor"])
def test_scikit_learns_checks_that_need_no_numeric_rows(check, name):
    estimator = getattr(mtl, name)()
    assert is_classifier(estimator) == (name == "MultiTaskClassifier")
    getattr(estimator_checks, check)(name, estimator)


@pytest.mark.parametrize(
    ("bad", "good", "wrap"),
    [
        (10, 2, list),
        (False, True, np.array),
        (3, -1, lambda y: np.array(y, np.int8)),
        (0.0, 1.0, pd.Series),
        ("A", "a", lambda y: pd.Series(y, dtype="category")),
        ("", "好; 很好", list),
    ],
)
def test_labels_come_back_as_they_came_in(texts, bad, good, wrap):
    y = wrap([good if label == "pos" else bad for label in texts.label])
    fitted = quick().fit(texts.text, y)
    predicted = fitted.predict(["awful", "lovely"])
    assert [(x, type(x)) for x in predicted.tolist()] == [(bad, type(bad)), (good, type(good))]
    assert predicted.dtype == np.asarray(y).dtype or isinstance(bad, str)
    assert fitted.classes_.tolist() == sorted([bad, good])
    assert fitted.classes_[fitted.predict_proba(["lovely"]).argmax()] == good


def test_a_pipeline_cross_validation_and_a_grid_search(texts, pairs):
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame["text"]), quick())
    assert cross_val_score(pipeline, texts, texts.label, cv=2, scoring="roc_auc").min() > 0.95
    grid = {"ngrams": [False, True]}
    search = GridSearchCV(quick(max_steps=1), grid, cv=2, error_score="raise")
    search.fit(pairs[["text", "text_b"]].to_numpy(), pairs.label)
    assert search.best_params_ == {"ngrams": True}
    assert search.predict([("w1 w2", "w2 w1"), ("w1 w2", "w3 w4")]).tolist() == ["same", "other"]


def test_tasks_of_texts_and_pairs_pickle_and_export(texts, pairs, tmp_path):
    X = [*texts.text, *zip(pairs.text, pairs.text_b, strict=True)]
    y = [*texts.label, *(pairs.label == "same").tolist()]
    tasks = ["a/b"] * 120 + [7] * 120
    fitted = quick(max_steps=100).fit(X, y, tasks=tasks)
    assert fitted.predict([("w1 w2", "w2 w1")], task=7).tolist() == [True]
    assert fitted.score(X, y, tasks=tasks) > 0.95
    with pytest.raises(ValueError, match="Set `target`, or name one task"):
        fitted.predict(["good"])

    stored = pickle.dumps(fitted)
    prob = fitted.predict_proba(X[:9], "a/b")
    assert (pickle.loads(stored).predict_proba(X[:9], "a/b") == prob).all()
    assert not [x for _, x, _ in pickletools.genops(stored) if str(x).startswith("mtl.")]
    exported = mtl.load(fitted.export(tmp_path / "a.pb", "a/b"))
    assert exported.predict_proba(X[:9]) == pytest.approx(prob, abs=1e-5)

    fresh = clone(fitted).set_params(target="a/b", sharing="shared")
    with pytest.raises(NotFittedError):
        fresh.predict(["good"])
    assert fresh.fit(X, y, tasks).predict(["good"]).tolist() == ["pos"]
    assert fresh.classes_.tolist() == ["neg", "pos"]


def test_tasks_reach_fit_through_cross_validation(texts):
    tasks = np.tile(["x", "x", "y", "y"], 30)
    estimator = quick(target="y", sharing="shared")
    assert (
        cross_val_score(estimator, texts.text, texts.label, cv=2, params={"tasks": tasks}).min()
        > 0.9
    )


def test_every_parameter_reaches_the_config(texts, monkeypatch):
    def refuse(config, *_, **__):
        raise RuntimeError(config)

    monkeypatch.setattr(fitting, "train", refuse)
    model = {"sharing": "shared", "adversarial": 0.2, "orthogonality": 0, "ngrams": False}
    estimator = quick(**model, max_epochs=np.int64(7), teacher="hf:a/b", random_state=5)
    with pytest.raises(RuntimeError) as caught:
        estimator.fit(texts.text, texts.label)
    config = caught.value.args[0]
    assert config.model.model_dump().items() >= (model | {"filters": 8}).items()
    assert (config.train.max_epochs, config.train.max_steps) == (7, 40)
    assert (config.train.learning_rate, config.vectors.dim) == (0.01, 16)
    assert (config.seed, config.teacher, config.vectors.source) == (5, "hf:a/b", "random")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (["a", "b"], [1], "X has 2 rows, y 1"),
        (["a", None], [1, 0], "Row 1 of X"),
        (["a", ("b", "c")], [1, 0], "mixes texts and pairs"),
        (["a", "b"], [1, float("nan")], "Row 1 has no label"),
        (["a", "b"], [0.5, 1.5], "continuous"),
        (["a", "b"], np.array([[2, 0], [0, 1]]), "several columns"),
        (["a", "b"], [1, pd.NA], "Row 1 has no label"),
        (pd.DataFrame({"text": ["a", "b"], "y": ["p", "n"]}), ["p", "n"], "is y itself"),
        (pd.DataFrame({"id": [1, 2], "text": ["a", "b"]}), [1, 0], "Row 0 of X"),
        (pd.DataFrame({"a": ["a"], "b": ["b"], "c": ["c"]}), [1], "Give only a text's"),
        ("ab", [1, 0], r"One text is \[text\]"),
    ],
)
def test_bad_rows_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, y)


@pytest.mark.heavy("fits many models, and reads Linux's /proc")
def test_many_fits_do_not_grow_the_process():
    script = ROOT / "benchmarks/memory.py"
    result = subprocess.run(
        [sys.executable, script, "--fits", "24"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) < 1.5, result.stdout


def test_a_frames_columns_are_known_by_name(pairs):
    frame = pairs.rename(columns={"text": "q", "text_b": "c"})
    frame["q"] = frame.q + " w1"
    fitted = quick().fit(frame[["q", "c"]], frame.label)
    prob = fitted.predict_proba(list(zip(frame.q, frame.c, strict=True)))
    assert (fitted.predict_proba(frame[["label", "c", "q"]]) == prob).all()
    assert (fitted.predict_proba(list(zip(frame.c, frame.q, strict=True))) != prob).any()
    tasks = pd.DataFrame({"of": ["task"] * len(frame)})
    assert fitted.score(frame, frame.label, tasks=tasks) > 0.9
    with pytest.raises(ValueError, match="Give 'q', 'c'"):
        fitted.predict(frame[["q"]].assign(other="x"))
    numbered = [(str(n), text) for n, text in enumerate(frame.q)]
    assert len(quick().fit(numbered, frame.label).predict(numbered)) == 120


@pytest.mark.parametrize("ngrams", [True, False])
def test_heavier_rows_win_a_conflict(texts, ngrams):
    X, y = [*texts.text] * 2, [*texts.label, *texts.label.map({"neg": "pos", "pos": "neg"})]
    for weights, expected in (([9, 1], "pos"), ([1, 9], "neg"), ([0, 1], "neg")):
        fitted = quick(ngrams=ngrams).fit(X, y, sample_weight=np.repeat(weights, 120))
        assert fitted.predict(["thing1 lovely"]).tolist() == [expected]
    with pytest.raises(ValueError, match="`sample_weight` a number from 0 up"):
        quick().fit(X, y, sample_weight=[1, 2])


@pytest.mark.parametrize("columns", [2, 3])
def test_scorers_take_an_indicator_matrix_for_what_it_is(texts, columns):
    flags = [texts.label == "pos", texts.text.str.len() > 50, texts.text.str.contains("thing1")]
    y = np.column_stack(flags[:columns]).astype(int)
    fitted = pickle.loads(pickle.dumps(quick().fit(texts.text, y)))
    prob = fitted.predict_proba(texts.text)
    expected = {
        "roc_auc": metrics.roc_auc_score(y, prob),
        "average_precision": metrics.average_precision_score(y, prob),
        "f1_macro": metrics.f1_score(y, fitted.predict(texts.text), average="macro"),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the probabilities do not add up to 1
        expected["neg_log_loss"] = -metrics.log_loss(y, prob)
        found = {x: metrics.get_scorer(x)(fitted, texts.text, y) for x in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("columns", [2, 3])
def test_cross_validation_predicts_an_indicator_matrix_column_by_column(texts, columns):
    flags = [texts.label == "pos", texts.label == "neg", texts.text.str.contains("thing1")]
    y = np.column_stack(flags[:columns]).astype(int)
    prob = cross_val_predict(quick(), texts.text, y, cv=2, method="predict_proba")
    assert np.shape(prob) == y.shape
    assert metrics.roc_auc_score(y[:, :2], prob[:, :2]) > 0.9


def test_scorers_work_on_two_classes_and_on_numbers(texts):
    fitted = quick().fit(texts.text, texts.label)
    positive = fitted.predict_proba(texts.text)[:, 1]
    found = metrics.get_scorer("neg_log_loss")(fitted, texts.text, texts.label)
    assert found == pytest.approx(-metrics.log_loss(texts.label == "pos", positive))
    lengths = texts.text.str.len().astype(float)
    regressor = mtl.MultiTaskRegressor(**quick().get_params()).fit(texts.text, lengths)
    errors = np.abs(regressor.predict(texts.text) - lengths)
    found = metrics.get_scorer("neg_mean_absolute_error")(regressor, texts.text, lengths)
    assert found == pytest.approx(-errors.mean())
    assert metrics.get_scorer("r2")(regressor, texts.text, lengths) == regressor.score(
        texts.text, lengths
    )

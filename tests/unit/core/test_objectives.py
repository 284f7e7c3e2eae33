"""What every objective must offer, and how little the rest of the source may know of the kinds."""

import re

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from mtl.core.objectives.kinds import OBJECTIVES, objective_behind, objective_of
from mtl.core.objectives.ordinal import Ordinal
from support import ROOT

LABELS = ["a", "b", "c"]


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_model_that_is_sure_of_the_truth_gets_every_row_right(kind):
    objective = objective_of(kind.name, **({"grades": [1, 2, 3]} if kind.has_order else {}))
    labels, answers = (
        (LABELS, "acbc") if "label" in dict(t[:2] for t in kind.tensors) else ([], [1, 4, 2.5, 4])
    )
    places = {label: place for place, label in enumerate(labels)}
    targets = objective.targets([objective.numbered([x], places) for x in answers], len(labels))
    answer = objective.answer(objective.as_probabilities(targets, len(labels)))
    assert np.array_equal(answer.decided, targets)
    assert objective.names(targets, labels) == [objective.shown([x]) for x in answers]
    report = objective.report(answer, targets, np.arange(4), labels, None)
    best = [0 if metric == "mae" else 1 for metric in kind.wording.metrics]
    assert [report[metric] for metric in kind.wording.metrics] == pytest.approx(best)
    assert objective.quick_score(targets, targets, kind.metric) == pytest.approx(1)
    assert objective_behind(report).wording == kind.wording


def test_at_most_four_files_ask_what_kind_an_objective_is():
    asks = re.compile(r"\.exclusive\b|MultiLabel\b|(labels|targets|truth)\.ndim|\"micro_f1\" in ")
    files = (p for p in ROOT.glob("mtl/**/*") if p.suffix in (".py", ".html"))
    others = (path for path in files if not path.name.startswith("multi_label"))
    asking = {path.name for path in others if asks.search(path.read_text("utf-8"))}
    assert asking == {"kinds.py", "labelling.py", "outputs.py", "targets.py"}


def test_the_baseline_of_grades_is_not_drawn_to_the_middle_one():
    grades = np.arange(30) % 3
    features = 0.2 * np.eye(3)[grades]
    classifier = LogisticRegression()
    found = Ordinal(grades=(0, 1, 2)).baseline_answers(classifier, features, grades, features)
    assert found.tolist() == grades.tolist()

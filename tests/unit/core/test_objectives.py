"""What every objective must offer, and how little the rest of the source may know of the kinds."""

import re

import numpy as np
import pytest

from mtl.core.objectives.kinds import OBJECTIVES, objective_behind, objective_of
from support import ROOT

LABELS = ["a", "b", "c"]


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_model_that_is_sure_of_the_truth_gets_every_row_right(kind):
    objective = objective_of(kind.name)
    targets = objective.targets([[0], [2], [1], [2]], 3)
    prob = objective.as_probabilities(targets, 3)
    assert np.array_equal(objective.decide(prob), targets)
    assert objective.names(targets, LABELS) == [objective.shown([x]) for x in "acbc"]
    report = objective.report(prob, targets, np.arange(4), LABELS, None)
    assert [report[metric] for metric in kind.wording.metrics] == [1] * len(kind.wording.metrics)
    assert objective.quick_score(targets, targets, kind.metric) == 1
    assert objective_behind(report).wording == kind.wording


def test_at_most_four_files_ask_what_kind_an_objective_is():
    asks = re.compile(r"\.exclusive\b|MultiLabel|(labels|targets|truth)\.ndim|\"micro_f1\" in ")
    files = (p for p in ROOT.glob("mtl/**/*") if p.suffix in (".py", ".html"))
    others = (path for path in files if not path.name.startswith("multi_label"))
    asking = {path.name for path in others if asks.search(path.read_text("utf-8"))}
    assert asking == {"kinds.py", "labelling.py", "tasks.py", "fitting.py"}

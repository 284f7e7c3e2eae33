"""How much each encoder's features tell of a text's task: to a fresh classifier, and to the eye."""

import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mtl.files import Arrays
from mtl.model import predictor
from mtl.training.plan import Phase, Plan
from mtl.training.state import task_weights

MOST_ROWS, FEWEST_ROWS = 200, 4
MOST_DOTS = 800


def probe(plan: Plan, phase: Phase, snapshot: Arrays) -> dict[str, float]:
    """Held-out accuracy on equally many dev rows of each task. Empty where there are too few.

    Each private encoder is another function, so its features alone would give the task away.
    The probe therefore reads one task's private encoder (the target's, else the first's) on
    every task's texts, as it does the shared one.
    """
    reader = plan.config.target or phase.tasks[0]
    tasks = [task for task in phase.tasks if plan.tasks[task].pair == plan.tasks[reader].pair]
    rows = min(MOST_ROWS, *(plan.tasks[task].rows("dev") for task in tasks))
    if len(tasks) < 2 or rows < FEWEST_ROWS:
        return {}
    shape, weights = plan.architecture(reader, phase), task_weights(plan, phase, reader, snapshot)
    random = np.random.default_rng(0)
    found = []
    for task in tasks:
        dev = plan.records.rows(task, "dev")
        sample = dev[random.permutation(len(dev))[:rows]]
        found.append(predictor.over_rows(predictor.first_features, shape, weights, sample))

    result = {"chance": 1 / len(tasks)}
    truth = np.repeat(np.arange(len(tasks)), rows)
    for encoder in shape.encoders:
        features = np.concatenate([f[encoder][:, : shape.maxima] for f in found])
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=100))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            result[encoder] = float(cross_val_score(classifier, features, truth, cv=2).mean())
    return result


def feature_maps(plan: Plan, phase: Phase, snapshot: Arrays) -> dict[str, dict[str, list]]:
    """By encoder and task: some training rows' features, on their two main components."""
    most, found = int(np.clip(MOST_DOTS // len(phase.tasks), 10, MOST_ROWS)), {}
    for task in phase.tasks:
        shape, weights = plan.architecture(task, phase), task_weights(plan, phase, task, snapshot)
        rows = plan.records.rows(task, "train", most)
        features = predictor.over_rows(predictor.first_features, shape, weights, rows)
        found[task] = {name: features[name][:, : shape.maxima] for name in shape.encoders}
    maps = {}
    for encoder in shape.encoders:
        parts = [features[encoder] for features in found.values()]
        every = np.pad(np.concatenate(parts), [(0, 0), (0, 1)])  # one filter is one dimension
        with np.errstate(invalid="ignore", divide="ignore"):  # all rows may be alike
            flat = PCA(2, random_state=0).fit_transform(every).astype(float).round(4)
        by_task = np.split(flat, np.cumsum(list(map(len, parts)))[:-1])
        maps[encoder] = {task: dots.tolist() for task, dots in zip(found, by_task, strict=True)}
    return maps

"""How much each encoder's features tell of a text's task: to a fresh classifier, and to the eye."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mtl.backend import tf
from mtl.core.metrics import quiet_fitting
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.network.architecture import SHARED
from mtl.network.batch import Batch, over_rows
from mtl.planning.phases import Network, Phase
from mtl.text.rows import Rows

MOST_ROWS, FEWEST_ROWS = 200, 4
MOST_DOTS = 800


def _features(network: Network, snapshot: Arrays, rows: Rows) -> Arrays:
    return over_rows(_of_first_texts, network.trunk(snapshot), network.feeder, rows)


def _of_first_texts(batch: Batch) -> dict[str, tf.Tensor]:
    """Return each CNN's features of each row's first text, without those that only pairs have."""
    input, _, cnns = batch.trunk
    assert cnns is not None
    found = {}
    for name, features in batch.features.by_cnn.items():
        size = cnns.judged if name == SHARED else cnns.maxima
        found[name] = tf.split(features, input.sides)[0][:, :size]
    return found


def probe(
    phase: Phase, target: str | None, snapshot: Arrays, records: Records
) -> dict[str, float] | None:
    """Return how accurately fresh classifiers name the task, or None with too few dev rows.

    Each private encoder is another function, so its features alone would give the task away.
    The probe therefore reads one task's private encoder (the target's, else the first's) on
    every task's texts, as it does the shared one.
    """
    reader = phase.networks[target or phase.tasks[0]]
    alike = [t for t in phase.tasks if records.tasks[t].pair == reader.task.input.pair]
    devs = [records.rows(task, records.tasks[task].own_split("dev"), 5_000) for task in alike]
    rows = min(MOST_ROWS, *map(len, devs))
    random = np.random.default_rng(0)
    if len(devs) < 2 or rows < FEWEST_ROWS:
        return None
    found = [_features(reader, snapshot, dev[random.permutation(len(dev))[:rows]]) for dev in devs]
    result = {"chance": 1 / len(devs)}
    truth = np.repeat(np.arange(len(devs)), rows)
    for encoder in reader.shape.cnns.names:
        features = np.concatenate([by_encoder[encoder] for by_encoder in found])
        models = {encoder: LogisticRegression(C=0.1)}
        if encoder == SHARED:
            models["shared_nonlinear"] = SVC()
        for name, model in models.items():
            with quiet_fitting():
                scores = cross_val_score(
                    make_pipeline(StandardScaler(), model), features, truth, cv=2
                )
            result[name] = float(scores.mean())
    return result


def feature_maps(phase: Phase, snapshot: Arrays, records: Records) -> dict[str, dict[str, list]]:
    """Return by CNN and by task some training rows' features, on their two main components."""
    most = int(np.clip(MOST_DOTS // len(phase.tasks), 10, MOST_ROWS))
    maps = {}
    found = {
        t: _features(n, snapshot, records.rows(t, n.task.stored.own_split("train"), most))
        for t, n in phase.networks.items()
    }
    for encoder in phase.networks[phase.tasks[0]].shape.cnns.names:
        parts = [features[encoder] for features in found.values()]
        every = np.pad(np.concatenate(parts), [(0, 0), (0, 1)])  # one filter is one dimension
        with np.errstate(invalid="ignore", divide="ignore"):  # all rows may be alike
            flat = PCA(2, random_state=0).fit_transform(every).astype(float).round(4)
        by_task = np.split(flat, np.cumsum(list(map(len, parts)))[:-1])
        maps[encoder] = {task: dots.tolist() for task, dots in zip(found, by_task, strict=True)}
    return maps

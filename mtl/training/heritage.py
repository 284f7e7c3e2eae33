"""The weights that a run takes from `start_from`. The records already have its word vectors."""

import logging
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mtl.corpora.labels import label_key
from mtl.corpora.splits import row_hashes
from mtl.errors import some
from mtl.files import Arrays
from mtl.inference.kept import TrainedModel
from mtl.model.architecture import named_arrays
from mtl.model.kept import KeptModel
from mtl.runs.earlier import EarlierRun
from mtl.training.linear import Featurizer, Linear
from mtl.training.merging import merged
from mtl.training.plan import Phase, Plan
from mtl.training.pools import LEAST_KAPPA, kappa, match
from mtl.training.state import fresh_vector, vector_names

log = logging.getLogger(__name__)
SAMPLE_ROWS = 500
_PIECES = {
    "shared": "the shared encoder",
    "private": "the private encoder",
    "head": "the head",
    "pool": "the pool's head",
}


@dataclass(frozen=True)
class Donor:
    """The earlier task that a task continues, or is most like."""

    task: str
    classes: np.ndarray  # for each of the heir's labels: the donor's class, or -1


class Inherited(NamedTuple):
    featurizer: Featurizer  # for the earlier n-gram model and the new ones
    model: Linear
    mix: np.ndarray  # to start from: the network, the new linear models together, and `model`


class Heritage:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.earlier = plan, EarlierRun(str(plan.config.start_from))
        self._kept = lru_cache(3)(lambda task: KeptModel.load(self.earlier.kept(task)))

    @cached_property
    def donors(self) -> dict[str, Donor]:
        found = {task: self._donor(task) for task in self.plan.tasks}
        return {task: donor for task, donor in found.items() if donor is not None}

    def _donor(self, task: str) -> Donor | None:
        """The task of its name; else the one that best predicts its training rows, if any does."""
        info, records = self.plan.tasks[task], self.plan.records
        alike = {
            name: list(map(label_key, header["labels"]))
            for name, header in self.earlier.headers.items()
            if (header["shape"]["pairs"] is not None) == info.pair
        }
        wanted = list(map(label_key, info.labels))
        spelled = {
            name: np.array([keys.index(key) if key in keys else -1 for key in wanted])
            for name, keys in alike.items()
        }
        if task in alike:
            return Donor(task, spelled[task])
        texts = records.texts(task, "train", SAMPLE_ROWS)
        labels = records.rows(task, "train", SAMPLE_ROWS).labels
        scored = []
        for name, keys in alike.items():
            if len(keys) != len(wanted) and spelled[name].max() < 0:
                continue
            prob = TrainedModel(self._kept(name)).predict_proba(texts)
            agreement = kappa(spelled[name][labels] + 1, prob.argmax(1) + 1, len(keys) + 1)
            scored.append((agreement, Donor(name, spelled[name])))
            if len(keys) == len(wanted):
                order, agreement = match(np.log(prob.clip(1e-9)), labels)
                scored.append((agreement, Donor(name, order)))
        agreement, donor = max(scored, key=lambda entry: entry[0], default=(0.0, None))
        return donor if agreement >= LEAST_KAPPA else None

    def weights(self, phase: Phase) -> Arrays:
        """The phase's weight vectors: fresh, but for every piece that fits."""
        vectors: Arrays = {}
        for task in phase.tasks:
            parts = self.plan.architecture(task, phase).parts()
            for part, name in vector_names(self.plan, phase, task).items():
                if name not in vectors:
                    vectors[name] = fresh_vector(self.plan, name, parts[part])
                    # These are views, so what is written to them lands in the vector.
                    self._fill(task, phase, named_arrays(parts[part], vectors[name]))
        return vectors

    def _fill(self, task: str, phase: Phase, arrays: Arrays) -> set[str]:
        """Returns the names of the arrays that fit."""
        offered, filled = self._offered(task, phase), set()
        for name, array in arrays.items():
            if name in offered and offered[name].shape == array.shape:
                np.copyto(array, offered[name], where=~np.isnan(offered[name]))
                filled |= set() if np.isnan(offered[name]).all() else {name}
        return filled

    def _offered(self, task: str, phase: Phase) -> Arrays:
        """Earlier weights under this task's names. A new label's are NaN."""
        base = self._kept(self.earlier.base).weights
        encoder = "shared/" if self.earlier.shares else "private/"  # a lone encoder can be shared
        offered = {
            "shared/" + k.removeprefix(encoder): v for k, v in base.items() if k.startswith(encoder)
        }
        if aligner := self.earlier.aligner:
            taps = self._kept(aligner).weights
            offered = {k: v for k, v in taps.items() if k.startswith("shared/")} | offered
        if (donor := self.donors.get(task)) is None:
            return offered
        kept, pool = self._kept(donor.task), self.plan.pool_of(task, phase)
        offered = {k: v for k, v in kept.weights.items() if k.split("/")[0] in _PIECES} | offered
        for name in ("out/kernel", "out/bias"):
            own = offered[f"head/{name}"]
            if kept.shape.pooled:
                common = offered.pop(f"pool/{name}")[..., kept.weights["pool/order"]]
                if pool is not None:
                    offered[f"pool/{name}"] = _for(donor, common)[..., np.argsort(pool[1])]
                elif not kept.shape.hidden and kept.shape.pairs is None:
                    own = own.copy()  # two linear heads add up to one
                    own[: len(common)] += common
            offered[f"head/{name}"] = _for(donor, own)
        return offered

    @cached_property
    def _knows_more(self) -> bool:
        """Whether the earlier run learnt from rows that this one lacks."""
        records = self.plan.records
        here = [
            row_hashes(row)
            for task, info in records.tasks.items()
            for shards in info.shards.values()
            for name in shards
            for row in records.shard_texts(task, name)
        ]
        return bool(np.isin(self.earlier.seen().trained, here).mean() < 0.95)

    def ngrams(self, task: str, featurizer: Featurizer) -> Inherited | None:
        if (donor := self.donors.get(task)) is None or donor.classes.min() < 0:
            return None
        kept, pools = self._kept(donor.task), self.earlier.pinned["model"]["pools"]
        alone = {donor.task: kept.labels}
        pool = next((p for p in pools if donor.task in p), alone) if kept.shape.pooled else alone
        usable = "ngrams/keys" in kept.weights and kept.shape.symmetric == featurizer.symmetric
        if not usable or len(kept.labels) != len(donor.classes) or not self._knows_more:
            return None
        # The mean of a pool's models has less of each task's peculiarities.
        places = [list(map(label_key, pool[donor.task])).index(label_key(x)) for x in kept.labels]
        models, mixes = [], []
        for member in map(self._kept, pool):
            if np.array_equal(member.weights.get("ngrams/keys", []), kept.weights["ngrams/keys"]):
                keys = list(map(label_key, member.labels))
                order = [keys.index(label_key(pool[member.task][places[c]])) for c in donor.classes]
                share = max(sum(member.origin["mix"][1:]), 1e-6)
                parts = (member.weights[f"ngrams/{name}"] / share for name in ("kernel", "bias"))
                models.append(Linear(*parts).reordered(order))
                mixes.append((member.origin["mix"][0], share))
        mean = Linear(np.mean([m.kernel for m in models], 0), np.mean([m.bias for m in models], 0))
        # The earlier mix had more dev rows, and a model of several tasks outweighs one of its own.
        (network, linear), part = np.mean(mixes, 0), min(len(models) / (len(models) + 1), 0.75)
        mix = np.array([network, linear * (1 - part), linear * part])
        return Inherited(*merged(featurizer, kept.weights, mean), mix)

    def describe(self) -> dict[str, list[str]]:
        """What the first phase of each task loads, and what it starts afresh."""
        words = len(self.earlier.embedding()[1])
        added = len(self.plan.records.vocabulary) - words
        listed = {"loaded": [f"the vectors of {words - 2:,} words"], "new": []}
        listed["new"] += [f"the vectors of {added:,} words"] * bool(added)
        for task, info in self.plan.tasks.items():
            phase = next(phase for phase in self.plan.phases if task in phase.tasks)
            parts, donor = self.plan.architecture(task, phase).parts(), self.donors.get(task)
            arrays = {
                k: np.zeros(shape, "f") for part in parts.values() for k, shape in part.items()
            }
            filled = self._fill(task, phase, arrays)
            for piece, phrase in _PIECES.items():
                if not (names := [name for name in arrays if name.startswith(f"{piece}/")]):
                    continue
                # A bias alone fits nearly anything.
                fits = [name in filled for name in names if not name.endswith("bias")]
                phrase = "part of " * (any(fits) and not all(fits)) + phrase
                if piece != "shared":
                    source = f" (from {donor.task})" if donor and donor.task != task else ""
                    phrase += f" of {task}" + source * any(fits)
                listed["loaded" if any(fits) else "new"].append(phrase)
            if donor is not None and (new := np.array(info.labels)[donor.classes < 0].tolist()):
                listed["new"].append(f"the labels {some(new, 10)} of {task}")
        return {key: list(dict.fromkeys(phrases)) for key, phrases in listed.items()}


def _for(donor: Donor, columns: np.ndarray) -> np.ndarray:
    return np.where(donor.classes >= 0, columns[..., donor.classes], np.float32("nan"))

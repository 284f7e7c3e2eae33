"""The weights that a run takes from `start_from`. The records already have its word vectors."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mtl.core.labels import LabelMap
from mtl.core.parameters import named_arrays
from mtl.data.records.store import Records
from mtl.data.sketches import row_hashes
from mtl.errors import some
from mtl.files import Arrays
from mtl.linear.models import Linear
from mtl.model.kept import KeptModel, TrainedModel
from mtl.model.parts import shares_of
from mtl.ngrams.merge import merged
from mtl.ngrams.table import NgramTable
from mtl.parts.ngrams import NgramPath
from mtl.planning.phases import Network, Phase
from mtl.planning.plan import Plan
from mtl.planning.pools import Listed
from mtl.planning.tasks import TrainingTask
from mtl.training.state import fresh_vector
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.matching import LEAST_KAPPA, kappa, match

SAMPLE_ROWS = 500
_PIECES = {
    "shared": "the shared encoder",
    "private": "the private encoder",
    "head": "the head",
    "pool": "the pool's head",
}


class Donor(NamedTuple):
    """The earlier task that a task continues, or is most like."""

    task: str
    labels: LabelMap  # from the new task's classes to the donor's


class WarmStart:
    def __init__(self, earlier: EarlierRun, resolved: Plan, records: Records) -> None:
        self.earlier, self._resolved, self._records = earlier, resolved, records
        held = 1 if records.manifest.backbone else 3  # each has a copy of the transformer
        self._kept = lru_cache(held)(lambda task: KeptModel.load(earlier.folder.before_refit(task)))
        self._donors = {name: self._donor(task) for name, task in resolved.tasks.items()}

    def _donor(self, task: TrainingTask) -> Donor | None:
        """The task of its name; else the one that best predicts its training rows, if any does."""
        spelled = {
            name: LabelMap.by_name(task.labels, header["labels"])
            for name, header in self.earlier.headers.items()
            if self.earlier.shape(name).input.pair == task.input.pair
        }
        if task.name in spelled:
            return Donor(task.name, spelled[task.name])
        texts = self._records.texts(task.name, "train", SAMPLE_ROWS)
        labels, scored = self._records.rows(task.name, "train", SAMPLE_ROWS).labels, []
        for name, by_name in spelled.items():
            objective = self.earlier.shape(name).objective
            exclusive = objective.exclusive and task.objective.exclusive
            as_many = exclusive and by_name.others == len(task.labels)
            if not as_many and max(by_name.classes) < 0:
                continue
            prob = TrainedModel.with_store(self._kept(name)).predict_proba(texts)
            truth, predicted = labels, objective.decide(prob)
            if exclusive:
                truth = by_name.send(labels)
            else:  # for each row and common label: whether it is present
                common = np.array(by_name.classes) >= 0
                predicted = by_name.fetch(objective.as_probabilities(predicted, by_name.others))
                truth, predicted = (
                    x[:, common].ravel() > 0 for x in (task.presence(labels), predicted)
                )
            scored.append((name, by_name, kappa(truth, predicted)))
            scored += [(name, *match(np.log(prob.clip(1e-9)), labels))] if as_many else []
        best = max(scored, key=lambda entry: entry[2], default=None)
        return Donor(*best[:2]) if best and best[2] >= LEAST_KAPPA else None

    def weights(self, phase: Phase) -> Arrays:
        """The phase's weight vectors: fresh, but for every piece that fits."""
        vectors: Arrays = {}
        for network in phase.networks.values():
            for group in network.groups:
                if group.role in network.shape.parts() and group.name not in vectors:
                    vectors[group.name] = fresh_vector(group, self._resolved.config.seed)
                    # These are views, so what is written to them lands in the vector.
                    self._fill(network, named_arrays(group.layout, vectors[group.name]))
        return vectors

    def _fill(self, network: Network, arrays: Arrays) -> set[str]:
        """Returns the names of the arrays that fit."""
        offered, filled = self._offered(network), set()
        for name, array in arrays.items():
            if name in offered and offered[name].shape == array.shape:
                np.copyto(array, offered[name], where=~np.isnan(offered[name]))
                filled |= set() if np.isnan(offered[name]).all() else {name}
        return filled

    def _offered(self, network: Network) -> Arrays:
        """Earlier weights under this task's names. A new label's are NaN."""
        base, task = self._kept(self.earlier.base).weights, network.task.name
        encoder = "shared/" if self.earlier.shares else "private/"  # a lone encoder can be shared
        offered = {
            "shared/" + k.removeprefix(encoder): v for k, v in base.items() if k.startswith(encoder)
        }
        if aligner := self.earlier.aligner:
            taps = self._kept(aligner).weights
            offered = {k: v for k, v in taps.items() if k.startswith("shared/")} | offered
        if (donor := self._donors[task]) is None:
            return offered
        kept = self._kept(donor.task)
        offered = {k: v for k, v in kept.weights.items() if k.split("/")[0] in _PIECES} | offered
        for name in ("out/kernel", "out/bias"):
            own = offered[f"head/{name}"]
            if kept.shape.pooled:
                order = LabelMap(tuple(kept.weights["pool/order"]), kept.shape.pool_classes)
                common = order.fetch(offered.pop(f"pool/{name}"))
                if network.shape.pooled:
                    from_pool = network.pool.maps[task].inverse().then(donor.labels)
                    offered[f"pool/{name}"] = from_pool.fetch(common, np.nan)
                elif not kept.shape.hidden and not kept.shape.input.pair:
                    own = own.copy()  # two linear heads add up to one
                    own[: len(common)] += common
            offered[f"head/{name}"] = donor.labels.fetch(own, np.nan)
        return offered

    @cached_property
    def _knows_more(self) -> bool:
        """Whether the earlier run learnt from rows that this one lacks."""
        splits = [(t, split) for t, info in self._records.tasks.items() for split in info.shards]
        here = [row_hashes(row) for split in splits for row in self._records.texts(*split)]
        return bool(np.isin(self.earlier.folder.seen().trained, here).mean() < 0.95)

    def ngrams(self, task: str, table: NgramTable) -> NgramPath | None:
        if (donor := self._donors[task]) is None or not donor.labels.is_one_to_one:
            return None
        kept, pools = self._kept(donor.task), self.earlier.pinned["model"]["pools"]
        usable = "ngrams/keys" in kept.weights and kept.shape.input == table.input
        alike = kept.shape.objective.name == self._resolved.tasks[task].objective.name
        if not usable or not alike or not self._knows_more:
            return None
        # The mean of a pool's models has less of each task's peculiarities.
        pool: Listed = next((p for p in pools if donor.task in p and kept.shape.pooled), {})
        whole = all(set(pool[t]) == set(self.earlier.headers[t]["labels"]) for t in pool)
        if (
            not pool
            or not whole
            or not all(self.earlier.shape(t).objective.exclusive for t in pool)
        ):
            pool = {donor.task: list(kept.labels)}
        to_pool = donor.labels.then(LabelMap.by_name(kept.labels, pool[donor.task]))
        models, mixes = [], []
        for member in map(self._kept, pool):
            if np.array_equal(member.weights.get("ngrams/keys", []), kept.weights["ngrams/keys"]):
                to_member = to_pool.then(LabelMap.by_name(pool[member.task], member.labels))
                share = max(shares_of(member)["ngrams"], 1e-6)
                parts = (member.weights[f"ngrams/{name}"] / share for name in ("kernel", "bias"))
                models.append(Linear(*parts).fetched(to_member))
                mixes.append((member.origin["mix"][0], share))
        mean = Linear(np.mean([m.kernel for m in models], 0), np.mean([m.bias for m in models], 0))
        # The earlier mix had more dev rows, and a model of several tasks outweighs one of its own.
        (network, linear), part = np.mean(mixes, 0), min(len(models) / (len(models) + 1), 0.75)
        table, model = merged(table, kept.weights, mean)
        prior = np.array([network, linear * (1 - part), linear * part])
        return NgramPath(table, {"the earlier run's": model}, prior)

    def describe(self) -> dict[str, list[str]]:
        """What the first phase of each task loads, and what it starts afresh."""
        words = len(self.earlier.embedding()[1])
        added = len(self._records.vocabulary) - words
        listed = {"loaded": [f"the vectors of {words - 2:,} words"], "new": []}
        if added:
            listed["new"].append(f"the vectors of {added:,} words")
        if self._records.manifest.backbone:
            listed = {"loaded": ["the backbone"], "new": []}
        for task, donor in self._donors.items():
            network = next(p.networks[task] for p in self._resolved.phases if task in p.networks)
            arrays = {w.name: np.zeros(w.shape, "f") for w in network.shape.layout()}
            filled = self._fill(network, arrays)
            for piece, phrase in _PIECES.items():
                if not (names := [name for name in arrays if name.startswith(f"{piece}/")]):
                    continue
                # A bias alone fits nearly anything.
                fits = [name in filled for name in names if not name.endswith("bias")]
                if any(fits) and not all(fits):
                    phrase = f"part of {phrase}"
                if piece != "shared":
                    phrase += f" of {task}"
                    if donor and donor.task != task and any(fits):
                        phrase += f" (from {donor.task})"
                listed["loaded" if any(fits) else "new"].append(phrase)
            matched = zip(network.task.labels, donor.labels.classes if donor else (), strict=False)
            if new := [label for label, other in matched if other < 0]:
                listed["new"].append(f"the labels {some(new, 10)} of {task}")
        return {key: list(dict.fromkeys(phrases)) for key, phrases in listed.items()}

"""The weights that a run takes from `start_from`. The records already have its word vectors."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from mtl.core.labels import LabelMap
from mtl.core.objectives.kinds import answer_alike, can_match_labels
from mtl.core.parameters import named_arrays
from mtl.data.records.store import Records
from mtl.data.sketches import row_hashes
from mtl.errors import some
from mtl.files import Arrays
from mtl.linear.models import Linear
from mtl.model.kept import KeptModel
from mtl.model.output import Output
from mtl.network.architecture import (
    HEAD,
    POOL,
    POOL_ORDER,
    PRIVATE,
    SHARED,
    Cnns,
    last_layer,
    of_output,
)
from mtl.ngrams.merge import EarlierNgrams
from mtl.parts.network import NetworkPart
from mtl.parts.ngrams import NgramPart
from mtl.planning.phases import Network, Phase
from mtl.planning.plan import Plan
from mtl.planning.pools import Listed
from mtl.planning.tasks import TrainingOutput
from mtl.warm_start.donors import Donor, earlier_outputs, find_donor
from mtl.warm_start.earlier_run import EarlierRun

_PIECES = {
    SHARED: "the shared encoder",
    PRIVATE: "the private encoder",
    HEAD: "the head",
    POOL: "the pool's head",
}


class WarmStart:
    """Matches the tasks of a plan with those of an earlier run, and hands over their weights."""

    def __init__(self, earlier: EarlierRun, plan: Plan, records: Records) -> None:
        self._earlier = earlier
        self._plan = plan
        self._records = records
        held = 1 if records.manifest.backbone else 3  # each has a copy of the transformer
        self._kept = lru_cache(held)(lambda task: KeptModel.load(earlier.folder.before_refit(task)))
        self._donors = {
            name: find_donor(output, records, earlier.headers, self._kept)
            for name, output in plan.outputs.items()
        }
        self._outputs = earlier_outputs(earlier.headers)

    def _output(self, name: str) -> Output:
        task, number, _ = self._outputs[name]
        return self._kept(task).outputs[number]

    def _donor_task(self, network: Network) -> str | None:
        """Return the earlier task that gives this network its private CNN."""
        donors = filter(None, (self._donors[output.name] for output in network.task.outputs))
        return next((self._outputs[donor.name].task for donor in donors), None)

    # The networks

    def weights(self, phase: Phase) -> Arrays:
        """Return the phase's variables above the encoder: fresh, but for every piece that fits."""
        vectors: Arrays = {}
        for network in phase.networks.values():
            for group in network.groups:
                if group.role in network.shape.roles() and group.name not in vectors:
                    vectors[group.name] = group.fresh_vector(self._plan.config.seed)
                    # These are views, so what is written to them lands in the vector.
                    self._fill(network, named_arrays(group.layout, vectors[group.name]))
        return vectors

    def _fill(self, network: Network, arrays: Arrays) -> set[str]:
        """Write earlier weights into these arrays, and return the names of those that got any."""
        offered = self._offered(network)
        filled = set()
        for name, array in arrays.items():
            if name in offered and offered[name].shape == array.shape:
                known = ~np.isnan(offered[name])
                np.copyto(array, offered[name], where=known)
                if known.any():
                    filled.add(name)
        return filled

    def _cnns(self, task: str) -> Cnns:
        cnns = self._kept(task).cnns
        assert cnns is not None
        return cnns

    def _offered(self, network: Network) -> Arrays:
        """Return earlier weights under this task's names. A new label's are NaN."""
        offered: Arrays = {}
        if task := self._donor_task(network):
            offered |= self._cnns(task).weights
        for output in network.task.outputs:
            donor = self._donors[output.name]
            if donor is not None and self._outputs[donor.name].task == task:
                heads = self._heads(network, output, donor)
                offered |= {of_output(output.number, name): x for name, x in heads.items()}
        if self._earlier.aligner is not None:
            offered |= _as_shared(self._cnns(self._earlier.aligner), SHARED)
        # A run's only CNN can become the shared one.
        base = self._cnns(self._earlier.base)
        return offered | _as_shared(base, SHARED if self._earlier.shares else PRIVATE)

    def _heads(self, network: Network, output: TrainingOutput, donor: Donor) -> Arrays:
        part = self._output(donor.name).part(NetworkPart)
        heads = part.heads
        offered = dict(part.weights)
        for of_head, of_pool in zip(last_layer(HEAD), last_layer(POOL), strict=True):
            own = offered[of_head]
            if heads.pool_classes:
                order = LabelMap(tuple(offered[POOL_ORDER]), heads.pool_classes)
                common = order.fetch(offered.pop(of_pool))
                if network.shape.outputs[output.number].pooled:
                    to_pool = network.pools[output.number].maps[output.name]
                    from_pool = to_pool.inverse().then(donor.labels)
                    offered[of_pool] = from_pool.fetch(common, np.nan)
                elif not heads.hidden and not heads.input.pair:
                    own = own.copy()  # two linear heads add up to one
                    own[: len(common)] += common
            offered[of_head] = donor.labels.fetch(own, np.nan)
        return offered

    # The n-grams

    @cached_property
    def _knows_more(self) -> bool:
        """Whether the earlier run learnt from rows that this one lacks."""
        splits = [(t, split) for t, info in self._records.tasks.items() for split in info.shards]
        here = [row_hashes(row) for split in splits for row in self._records.texts(*split)]
        return bool(np.isin(self._earlier.folder.seen().trained, here).mean() < 0.95)

    def ngrams(self, name: str) -> EarlierNgrams | None:
        """Return the earlier run's n-gram model for an output, if it has one that adds anything."""
        donor, spec = self._donors[name], self._plan.outputs[name]
        if donor is None or not donor.labels.is_one_to_one:
            return None
        output = self._output(donor.name)
        part = output.part(NgramPart)
        if (
            part is None
            or part.input != spec.input
            or not answer_alike(output.objective, spec.objective)
        ):
            return None
        if not self._knows_more:
            return None
        # The mean of a pool's models has less of each task's peculiarities.
        pool = self._whole_pool_of(donor.name)
        models = []
        shares = []
        for member, labels in pool.items():
            theirs = self._output(member)
            found = theirs.part(NgramPart)
            if found and np.array_equal(found.weights["keys"], part.weights["keys"]):
                to_member = donor.labels
                if member != donor.name:
                    to_pool = donor.labels.then(LabelMap.by_name(output.labels, pool[donor.name]))
                    to_member = to_pool.then(LabelMap.by_name(labels, theirs.labels))
                models.append(found.model.fetched(to_member))
                shares.append((theirs.shares[NetworkPart.kind], theirs.shares[NgramPart.kind]))
        # The earlier mix had more dev rows, and a model of several tasks outweighs one of its own.
        of_network, of_ngrams = np.mean(shares, 0)
        trust = min(len(models) / (len(models) + 1), 0.75)
        return EarlierNgrams(
            table=part.table,
            model=Linear.added(models, np.full(len(models), 1 / len(models))),
            weight=of_ngrams * trust,
            new_weight=of_ngrams * (1 - trust),
            network_weight=of_network,
        )

    def _whole_pool_of(self, name: str) -> Listed:
        """Return the earlier output's pool if all its labels are common, else the output alone."""
        stored = {each: earlier.stored for each, earlier in self._outputs.items()}
        if self._output(name).part(NetworkPart).heads.pool_classes:
            for pool in self._earlier.pinned["model"]["pools"]:
                whole = name in pool and all(
                    set(labels) == set(stored[member].labels) for member, labels in pool.items()
                )
                if whole and can_match_labels(*(stored[member].objective for member in pool)):
                    return pool
        return {name: list(stored[name].labels)}

    # For the log and the report

    def describe(self) -> dict[str, list[str]]:
        """Return phrases for what the first phase of each task has `loaded`, and what is `new`."""
        listed: dict[str, list[str]] = {"loaded": [], "new": []}
        if self._records.manifest.backbone:
            listed["loaded"].append("the backbone")
        else:
            words, table = self._earlier.embedding()
            listed["loaded"].append(f"the vectors of {len(words):,} words")
            added = len(self._records.vocabulary) - len(table)
            if added:
                listed["new"].append(f"the vectors of {added:,} words")
        for task in self._plan.tasks:
            for key, phrase in self._describe_task(task):
                if phrase not in listed[key]:
                    listed[key].append(phrase)
        return listed

    def _describe_task(self, task: str) -> Iterator[tuple[str, str]]:
        network = next(phase.networks[task] for phase in self._plan.phases if task in phase.tasks)
        source = self._donor_task(network)
        filled = self._fill(
            network, {w.name: np.zeros(w.shape, "f") for w in network.shape.layout()}
        )
        owners = {PRIVATE: (PRIVATE, task)}  # by piece: its kind, and whose it is
        for output in network.task.asked:
            owners |= {of_output(output.number, x): (x, output.name) for x in (HEAD, POOL)}
        for piece, layout in network.shape.pieces().items():
            if piece != SHARED and piece not in owners:
                continue
            kind, owner = owners.get(piece, (SHARED, None))
            # A bias alone fits nearly anything.
            fits = [weight.name in filled for weight in layout if weight.limit]
            phrase = _PIECES[kind]
            if any(fits) and not all(fits):
                phrase = f"part of {phrase}"
            if owner is not None:
                phrase += f" of {owner}"
                if source not in (None, task) and any(fits):
                    phrase += f" (from {source})"
            yield "loaded" if any(fits) else "new", phrase
        for output in network.task.asked:
            donor = self._donors[output.name]
            matched = zip(output.labels, donor.labels.classes if donor else (), strict=False)
            new = [label for label, other in matched if other < 0]
            if new:
                yield "new", f"the labels {some(new, 10)} of {output.name}"


def _as_shared(cnns: Cnns, name: str) -> Arrays:
    """Return one CNN's weights under the names that the shared one has."""
    alike = zip(cnns.layout(SHARED), cnns.layout(name), strict=True)
    return {shared.name: cnns.weights[own.name] for shared, own in alike}

"""Which labels tasks have in common: as `model.pools` lists them, or as the rows show.

Each output of a table counts as a task here, under the name TASK.OUTPUT.
"""

from collections import Counter
from collections.abc import Mapping

from mtl.config.schema import Config
from mtl.core.labels import LabelMap, Pool, pool_of
from mtl.core.objectives.kinds import can_match_labels
from mtl.core.task import TaskSpec
from mtl.data.records.source import RowSource, TextSource
from mtl.errors import InputError, some, suggest
from mtl.planning.evidence import Evidence, Link

Listed = dict[str, list[str | None]]  # a pool in a config: each task's labels, in the pool's order
LabelMaps = dict[str, dict[str, str]]  # for some tasks, a `label_map` that the rows suggest


def pools_for(
    config: Config, records: RowSource, tasks: Mapping[str, TaskSpec]
) -> tuple[list[Pool], LabelMaps]:
    """Return the pools, and for tasks outside the target's pool what their rows suggest."""
    tasks = poolable(records, tasks)
    if config.model.pools != "auto":
        return listed_pools(config.model.pools, tasks), {}
    pools: list[Pool] = []
    suggested: LabelMaps = {}
    for pair in (False, True):
        alike = {name: task for name, task in tasks.items() if task.input.pair == pair}
        stored = {name: records.info(name) for name in alike}
        given = {t: config.tasks[x.source].each_output()[x.name] for t, x in stored.items()}
        evidence = Evidence(records, alike, given, config.target)
        found = join_links(evidence.links(), alike)
        pools += found
        suggested |= evidence.suggestions(found)
    return pools, suggested


def poolable(records: TextSource, tasks: Mapping[str, TaskSpec]) -> dict[str, TaskSpec]:
    """Return those with labels of their own. One that takes others' has their rows already."""
    stored = {name: records.info(name) for name in tasks}
    return {t: tasks[t] for t, x in stored.items() if x.labels and not (x.labels_from or x.members)}


def listed_pools(setting: list[Listed], tasks: Mapping[str, TaskSpec]) -> list[Pool]:
    """Return the pools that `model.pools` lists, and refuse any that do not fit the tasks."""
    listed = Counter(task for pool in setting for task in pool)
    return [_checked(pool, tasks, listed) for pool in setting]


def check_labels_from(
    config: Config, records: RowSource, tasks: Mapping[str, TaskSpec], pools: list[Pool] | None
) -> None:
    """Refuse a task without labels whose sources' labels may be only spelled alike.

    `pools` is None if they were not looked for. Sources that the user has listed are trusted.
    """
    for name, info in records.tasks.items():
        if len(info.labels_from) < 2 or not info.labels or config.tasks[info.source].labels_from:
            continue
        pools = pools_for(config, records, tasks)[0] if pools is None else pools
        first, *others = info.labels_from
        pool = pool_of(first, len(info.labels), pools)
        for other in others:
            by_name = LabelMap.by_name(tasks[first].labels, tasks[other].labels)
            same = config.model.pools != "auto"  # where the user's pools say nothing
            if other in pool.maps:
                found = zip(pool.between(first, other).classes, by_name.classes, strict=True)
                same = all(pooled in (-1, spelled) for pooled, spelled in found)
            if not same:
                raise InputError(
                    f"The task {name!r} takes the other tasks' labels. Those of {first!r} and "
                    f"{other!r} are spelled alike, but their rows do not show that they mean the "
                    f"same. List the tasks to learn from in tasks.{info.source}.labels_from."
                )


def join_links(links: list[Link], tasks: Mapping[str, TaskSpec]) -> list[Pool]:
    """Return the pools in which linked labels form a class. None takes two labels of one task."""
    class_of: dict[tuple[str, int], dict[str, int]] = {}
    group_of = {task: {task} for task in tasks}
    for ends in links:
        a, b = (class_of.get(end, dict([end])) for end in ends)
        if not a.keys() & b.keys():
            class_of |= dict.fromkeys((a | b).items(), a | b)
            group = group_of[ends[0][0]] | group_of[ends[1][0]]
            group_of |= dict.fromkeys(group, group)
    pools = []
    for members in dict.fromkeys(tuple(t for t in tasks if t in group_of[task]) for task in tasks):
        numbers: dict[frozenset[tuple[str, int]], int] = {}
        classes: dict[str, list[int]] = {task: [] for task in members}
        for task in members:
            for label in range(len(tasks[task].labels)):
                same = frozenset(class_of.get((task, label), {}).items())
                classes[task].append(numbers.setdefault(same, len(numbers)) if same else -1)
        if numbers:
            pools.append(
                _pool({t: LabelMap(tuple(c), len(numbers)) for t, c in classes.items()}, tasks)
            )
    return pools


def _pool(maps: Mapping[str, LabelMap], tasks: Mapping[str, TaskSpec]) -> Pool:
    return Pool(maps, can_match_labels(*(tasks[task].objective for task in maps)))


def as_listed(pool: Pool, tasks: Mapping[str, TaskSpec]) -> Listed:
    """Return the pool as `model.pools` would list it."""
    return {
        task: [[*tasks[task].labels, None][c] for c in label_map.inverse().classes]
        for task, label_map in pool.maps.items()
    }


def _checked(pool: Listed, tasks: Mapping[str, TaskSpec], listed: Counter[str]) -> Pool:
    maps = {}
    for task, names in pool.items():
        if task not in tasks:
            raise InputError(
                f"model.pools: {task!r} is not a task with labels. {suggest(task, tasks)}"
            )
        labels = tasks[task].labels
        maps[task] = LabelMap.by_name(labels, names)
        found = sum(place >= 0 for place in maps[task].classes)
        if not 0 < found == len(names) - names.count(None) or listed[task] > 1:
            raise InputError(
                f"model.pools: list {task!r} once, with some of its labels, each once: "
                f"{some(labels, 25)}."
            )
    if len({(tasks[t].input.pair, len(names)) for t, names in pool.items()}) != 1 or len(pool) < 2:
        raise InputError(
            "model.pools: a pool has two or more tasks, all of texts or all of pairs. Their lists "
            "are equally long, with null where a task lacks a label."
        )
    for labels_there in zip(*pool.values(), strict=True):
        named = [label for label in labels_there if label is not None]
        if len(named) < 2:
            raise InputError(
                f"model.pools: {some(named) or 'a null'} stands where every other task has null. "
                "List only labels that two or more tasks have in common."
            )
    return _pool(maps, tasks)

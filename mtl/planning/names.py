"""Which outputs learn from their labels' names, and which also from their task's unlabeled pool."""

from collections.abc import Mapping

from mtl.config.schema import Config
from mtl.data.records.manifest import TaskRecords
from mtl.planning.tasks import TrainingOutput
from mtl.text.names import name_texts

MOST_POOL_ROWS = 10_000
ROUNDS = 4
# A smaller pool teaches nothing, or harms.
FEWEST_POOL_ROWS, FEWEST_POOL_ROWS_A_LABEL = 50, 10
# With more labelled rows than both of these, the pool only blurs what they teach.
MOST_ROWS, MOST_ROWS_A_LABEL = 150, 5


def names_of(output: TrainingOutput, wanted: bool) -> list[str]:
    """Return the `name_texts` of an output's labels, which are all empty unless it reads them."""
    if not wanted or output.input.pair or output.hidden:
        return [""] * len(output.labels)
    return name_texts(output.labels, output.settings.descriptions)


def gains_from_pool(output: TaskRecords) -> bool:
    """Return whether an output on a backbone has few enough rows, and a large enough pool."""
    if output.pair or output.members or output.labels_from or not output.objective.self_trains:
        return False
    labels, rows = len(output.labels), output.rows("train") + output.rows("dev")
    few = rows <= max(MOST_ROWS, MOST_ROWS_A_LABEL * labels) or not all(output.label_counts)
    return few and output.rows("unlabeled") >= max(
        FEWEST_POOL_ROWS, FEWEST_POOL_ROWS_A_LABEL * labels
    )


def self_training_rounds(config: Config, tasks: Mapping[str, TaskRecords]) -> int:
    """Return what `train.self_training: auto` comes to.

    It would hold for a task that takes other tasks' labels too, which it can harm.
    """
    main = next(iter(tasks.values())) if len(tasks) == 1 else tasks.get(str(config.target))
    if main is None or not config.backbone or any(task.labels_from for task in tasks.values()):
        return 0
    return ROUNDS if any(map(gains_from_pool, main.outputs or [main])) else 0

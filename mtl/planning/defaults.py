"""What each `auto` setting comes to, given the sizes and labels of the tasks.

Each function here returns the values of some settings, by their dotted keys.
"""

from collections.abc import Mapping
from typing import Any

from mtl.config.load import ENCODER, encoder_name, is_folder, paths_of
from mtl.config.schema import Config, Model, Train
from mtl.core.scores import SHARES
from mtl.core.task import Input
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.store import Records
from mtl.errors import InputError
from mtl.planning.names import self_training_rounds
from mtl.planning.tasks import automatic_weights
from mtl.runs.state import Inheritance

FEW_ROWS, MOST_SPELLED_TOKENS, HEAD_START = 2_000, 100_000, 0.5
AVERAGED, BOTTLENECK = 3, 16
_BY_KIND: dict[str, dict[str, float]] = {
    "hidden": {"pairs": 128, "texts": 0},
    "dropout": {"pairs": 0.3, "texts": 0.5},
    "word_dropout": {"pairs": 0.03, "texts": 0.2},
}
Decided = dict[str, Any]
Tasks = Mapping[str, TaskRecords]


def main_task(target: str | None, tasks: Tasks) -> str | None:
    """Return the target, or the only task."""
    return next(iter(tasks)) if len(tasks) == 1 else target


def decide(config: Config, records: Records, inherited: Inheritance) -> Decided:
    """Decide the settings that the tasks, pools and phases depend on."""
    decided = {"vectors.dim": records.manifest.dim, "text.rule": records.manifest.rule}
    few = _for_few_rows(config, records.tasks)
    decided |= {f"train.{key}": value for key, value in few.items()}
    decided |= _closing_phases(config, records.tasks, config.train.model_copy(update=few))
    decided |= _model(config, records)
    decided |= _by_kind(config.model, records.tasks)
    decided |= _training(config, records.tasks, inherited)
    decided |= _for_classes(config, records.tasks)
    if records.manifest.backbone and not config.start_from and not is_folder(config.backbone):
        decided["backbone"] = ENCODER + records.manifest.backbone["source"]
    return decided


def _scored(target: str | None, tasks: Tasks) -> list[TaskRecords]:
    """Return the outputs that the run is judged by."""
    outputs = [
        x
        for name in ([target] if target else tasks)
        for x in tasks[name].each_output(name).values()
    ]
    return [output for output in outputs if not output.members]


def _for_few_rows(config: Config, tasks: Tasks) -> Decided:
    """These keys lack their `train.`, since later decisions read them."""
    train = config.train
    main = main_task(config.target, tasks)
    automatic = {"few_rows": False, "refit": False, "head_start": 0.0}
    if main is None:
        for key in automatic:
            if getattr(train, key) not in ("auto", False):
                raise InputError(f"train.{key} works on the target. Set `target`, or remove it.")
    else:
        info = tasks[main]
        if info.labels_from and True in (train.few_rows, train.refit):
            raise InputError(f"{main!r} has no labels. Remove train.few_rows and train.refit.")
        if not info.holds_out:
            return automatic
        settings = config.tasks[info.source]
        rows = info.rows("train") + info.rows("dev")
        others = sum(task.rows("train") for task in tasks.values()) - info.rows("train")
        few_rows = train.few_rows
        if few_rows == "auto":
            few_rows = rows <= FEW_ROWS and not info.labels_from
        may_refit = not paths_of(settings, "dev") and rows <= (settings.max_train or rows)
        others_lead = few_rows and others >= 3 * rows and train.schedule == "sampled"
        automatic = {
            "few_rows": few_rows,
            "refit": few_rows and may_refit,
            "head_start": HEAD_START if others_lead else 0.0,
        }
    if train.head_start not in ("auto", 0) and train.schedule != "sampled":
        raise InputError("train.head_start needs the schedule `sampled`. Remove one of the two.")
    return {key: value for key, value in automatic.items() if getattr(train, key) == "auto"}


def _closing_phases(config: Config, tasks: Tasks, train: Train) -> Decided:
    """`train` has the settings for few rows decided."""
    target = config.target
    for key in ("finetune", "guard"):
        if getattr(train, key) is True and target is None:
            raise InputError(f"train.{key} works on the target. Set `target`, or remove it.")
    helped = target is not None and len(tasks) > 1 and config.model.sharing == "auto"
    decided: Decided = {}
    if train.guard == "auto":  # only the target's own labels can judge it
        decided["train.guard"] = helped and not tasks[str(target)].labels_from
    # Many rows leave nothing for these two to gain, and a head start already ends on the target.
    if train.finetune == "auto":
        decided["train.finetune"] = bool(helped and train.few_rows and not train.head_start)
    if train.average == "auto":
        decided["train.average"] = AVERAGED if train.few_rows else 1
    return decided


def _model(config: Config, records: Records) -> Decided:
    model, tasks = config.model, records.tasks
    decided: Decided = {}
    sharing = model.sharing
    if sharing == "auto":
        sharing = decided["model.sharing"] = "shared_private" if len(tasks) > 1 else "none"
    if model.bottleneck == "auto":
        adversary = len(tasks) > 1 and model.adversarial > 0 and not config.train.freeze_shared
        plain = not any(task.pair for task in tasks.values()) and not config.backbone
        roomy = all(len(task.labels) <= BOTTLENECK for task in _scored(config.target, tasks))
        useful = sharing == "shared_private" and adversary and plain and roomy
        decided["model.bottleneck"] = BOTTLENECK if useful else 0
    if model.widths == "auto":
        decided["model.widths"] = [1, 3] if config.backbone else [2, 3, 5]
    if model.names == "auto":
        decided["model.names"] = bool(config.backbone)
    if model.char_ngrams == "auto":
        main = main_task(config.target, tasks)
        of_texts = [name for name in ([main] if main else tasks) if not tasks[name].pair]
        sized = [name for name in of_texts if tasks[name].holds_out]
        small = all(records.tokens(name) <= MOST_SPELLED_TOKENS for name in sized)
        decided["model.char_ngrams"] = bool(of_texts) and small
    return decided


def _by_kind(model: Model, tasks: Tasks) -> Decided:
    kinds = {Input(task.pair).kind for task in tasks.values()}
    decided = {}
    for key, defaults in _BY_KIND.items():
        needed = {kind: value for kind, value in defaults.items() if kind in kinds}
        decided[f"model.{key}"] = pinned(getattr(model, key), needed)
    return decided


def _training(config: Config, tasks: Tasks, inherited: Inheritance) -> Decided:
    train = config.train
    decided: Decided = {}
    if train.self_training == "auto":
        decided["train.self_training"] = self_training_rounds(config, tasks)
    if train.embedding_rate == "auto":
        slow = encoder_name(config.vectors.source) or inherited.encoder_vectors
        decided["train.embedding_rate"] = 0.01 if slow else 0.15
    if train.unlabeled_share == "auto":
        decided["train.unlabeled_share"] = 0.0 if config.backbone else 0.1
    if train.batch_size == "auto":
        rows = sum(task.rows("train") for task in tasks.values())
        passed = [bound for bound in (50_000, 200_000, 800_000) if rows > bound]
        decided["train.batch_size"] = 32 * 2 ** len(passed)
    return decided


def _for_classes(config: Config, tasks: Tasks) -> Decided:
    scored = _scored(config.target, tasks)
    metric: str = config.train.metric
    if metric == "auto":
        metric = _common_metric(scored)
    for asked in (metric, *config.train.also_keep):
        if asked != "score" and not any(output.objective.offers(asked) for output in scored):
            objective = scored[0].objective
            raise InputError(
                f"There is no {asked} for {objective.wording.answers}. In train.metric and "
                f"train.also_keep, choose {objective.metric} or loss."
            )
    decided: Decided = {"train.metric": metric}
    for name, task in config.tasks.items():
        if task.class_weights == "auto" and task.outputs is None:
            wanted = (automatic_weights(x, metric) for x in scored if x.source == name)
            decided[f"tasks.{name}.class_weights"] = next(filter(None, wanted), None)
    return decided


def _common_metric(outputs: list[TaskRecords]) -> str:
    own = {output.objective.own_metric(output.label_counts) for output in outputs}
    if len(own) == 1:
        return own.pop()
    if not any(output.table for output in outputs) and own <= set(SHARES):
        return "macro_f1" if "macro_f1" in own else "micro_f1"
    return "score"


def pinned(given: Any, automatic: dict[str, Any]) -> Any:
    """Return a setting that may be given by kind or by phase, with `automatic` filling its gaps.

    The result is one value where all are equal, and else a dict like `automatic`.
    """
    if not isinstance(given, str | dict):
        return given
    values = dict(automatic)
    if isinstance(given, dict):
        values |= {key: value for key, value in given.items() if key in automatic}
    return values if len(set(values.values())) > 1 else next(iter(values.values()))

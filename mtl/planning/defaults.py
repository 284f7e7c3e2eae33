"""What each `auto` setting comes to, given the sizes and labels of the tasks."""

from typing import Any

import numpy as np

from mtl.config.load import ENCODER, encoder_name, is_folder, paths_of
from mtl.config.schema import Config
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.task import Input
from mtl.data.records.store import Records
from mtl.errors import InputError
from mtl.runs.state import Inheritance

FEW_ROWS, MOST_SPELLED_TOKENS, HEAD_START = 2_000, 100_000, 0.5
AVERAGED, BOTTLENECK = 3, 16
_BY_KIND: dict[str, dict[str, float]] = {
    "hidden": {"pairs": 128, "texts": 0},
    "dropout": {"pairs": 0.3, "texts": 0.5},
    "word_dropout": {"pairs": 0.03, "texts": 0.2},
}


def main_task(config: Config, records: Records) -> str | None:
    """The target, or the only task."""
    return next(iter(records.tasks)) if len(records.tasks) == 1 else config.target


def is_uneven(label_counts: list[int]) -> bool:
    """Whether a model that is judged by accuracy could afford to overlook a class."""
    counts = np.array(label_counts)
    largest, smallest = counts.max(), counts[counts >= min(3, counts.max())].min()
    if smallest < 500 and largest > counts.sum() / 2:
        return bool(largest >= 3 * smallest)
    return bool(largest >= 10 * smallest and largest > counts.sum() / 4)


def decide(config: Config, records: Records, inherited: Inheritance) -> dict[str, Any]:
    """The values of the keys that the tasks and phases depend on."""
    model, train, several = config.model, config.train, len(records.tasks) > 1
    decided = {"vectors.dim": records.manifest.dim, "text.rule": records.manifest.rule}
    decided |= _for_few_rows(config, records)
    for step in ("finetune", "guard"):
        if getattr(train, step) == "auto":
            decided[f"train.{step}"] = bool(config.target and several and model.sharing == "auto")
        elif getattr(train, step) and config.target is None:
            raise InputError(f"train.{step} works on the target. Set `target`, or remove it.")
    if train.guard == "auto" and config.target and records.tasks[config.target].labels_from:
        decided["train.guard"] = False  # only the target's own labels could judge it
    if train.self_training == "auto":
        decided["train.self_training"] = 0
    # Many rows leave nothing for these two to gain, and a head start already ends on the target.
    few_rows = decided.get("train.few_rows", train.few_rows)
    head_start = decided.get("train.head_start", train.head_start)
    if train.finetune == "auto" and (head_start or not few_rows):
        decided["train.finetune"] = False
    if train.average == "auto":
        decided["train.average"] = AVERAGED if few_rows else 1
    if model.sharing == "auto":
        decided["model.sharing"] = "shared_private" if several else "none"
    kinds = {Input(task.pair).kind for task in records.tasks.values()}
    if model.bottleneck == "auto":
        private = decided.get("model.sharing", model.sharing) == "shared_private"
        adversary = several and model.adversarial > 0 and not train.freeze_shared
        plain = kinds == {"texts"} and not config.backbone
        scored = [records.tasks[config.target]] if config.target else records.tasks.values()
        roomy = all(len(task.labels) <= BOTTLENECK for task in scored)
        decided["model.bottleneck"] = BOTTLENECK if private and adversary and plain and roomy else 0
    for key, defaults in _BY_KIND.items():
        decided[f"model.{key}"] = pinned(
            getattr(model, key), {k: v for k, v in defaults.items() if k in kinds}
        )
    if train.embedding_rate == "auto":
        slow = encoder_name(config.vectors.source) or inherited.encoder_vectors
        decided["train.embedding_rate"] = 0.01 if slow else 0.15
    if model.widths == "auto":
        decided["model.widths"] = [1, 3] if config.backbone else [2, 3, 5]
    if train.unlabeled_share == "auto":
        decided["train.unlabeled_share"] = 0.0 if config.backbone else 0.1
    if records.manifest.backbone and not config.start_from and not is_folder(config.backbone):
        decided["backbone"] = ENCODER + records.manifest.backbone["source"]
    if train.batch_size == "auto":
        rows = sum(task.rows("train") for task in records.tasks.values())
        decided["train.batch_size"] = 32 << sum(rows > n for n in (50_000, 200_000, 800_000))
    return decided | _for_classes(config, records)


def _for_few_rows(config: Config, records: Records) -> dict[str, Any]:
    train, main = config.train, main_task(config, records)
    scored = [task for task in ([main] if main else records.tasks) if not records.tasks[task].pair]
    spelled = bool(scored) and all(records.tokens(t) <= MOST_SPELLED_TOKENS for t in scored)
    automatic = {"few_rows": False, "refit": False, "head_start": 0.0}
    if main is not None:
        info, settings = records.tasks[main], config.tasks[records.tasks[main].source]
        rows = info.rows("train") + info.rows("dev")
        others = sum(task.rows("train") for task in records.tasks.values()) - info.rows("train")
        few_rows = rows <= FEW_ROWS and not info.labels_from
        few_rows = few_rows if train.few_rows == "auto" else train.few_rows
        may_refit = not paths_of(settings, "dev") and rows <= (settings.max_train or rows)
        leads = few_rows and others >= 3 * rows and train.schedule == "sampled"
        automatic = {
            "few_rows": few_rows,
            "refit": few_rows and may_refit,
            "head_start": HEAD_START if leads else 0.0,
        }
        if info.labels_from and True in (train.few_rows, train.refit):
            raise InputError(f"{main!r} has no labels. Remove train.few_rows and train.refit.")
    for key in automatic:
        if main is None and getattr(train, key) not in ("auto", False):
            raise InputError(f"train.{key} works on the target. Set `target`, or remove it.")
    if train.head_start not in ("auto", 0) and train.schedule != "sampled":
        raise InputError("train.head_start needs the schedule `sampled`. Remove one of the two.")
    decided = {f"train.{k}": value for k, value in automatic.items() if getattr(train, k) == "auto"}
    return decided | ({"model.char_ngrams": spelled} if config.model.char_ngrams == "auto" else {})


def _for_classes(config: Config, records: Records) -> dict[str, Any]:
    scored = [records.tasks[config.target]] if config.target else records.tasks.values()
    several = any(task.objective == MultiLabel.name for task in scored)
    uneven = {task.source for task in scored if not task.objective and is_uneven(task.label_counts)}
    metric = config.train.metric
    if metric == "auto":
        metric = "macro_f1" if uneven else "micro_f1" if several else "accuracy"
    decided: dict[str, Any] = {"train.metric": metric}
    for name, task in config.tasks.items():
        if task.class_weights == "auto":
            weighed = metric == "macro_f1" and name in uneven
            decided[f"tasks.{name}.class_weights"] = "square_root" if weighed else None
    return decided


def pinned(given: Any, automatic: dict[str, Any]) -> Any:
    """One value where all are equal, else one for each kind or phase."""
    if not isinstance(given, str | dict):
        return given
    values = {k: given.get(k, v) if isinstance(given, dict) else v for k, v in automatic.items()}
    return values if len(set(values.values())) > 1 else next(iter(values.values()))

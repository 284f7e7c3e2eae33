"""The records that a run stores in run.json and metrics.json."""

from pathlib import Path
from typing import Any, Self

from mtl.core.scores import Scores
from mtl.core.stored import Stored, key

Plain = dict[str, Any]  # a config as JSON values, with a hash of the content for each path


class Inheritance(Stored):
    """What the run in `start_from` has handed on."""

    encoder_vectors: bool = key("encoder_vectors", False)
    alignment: bool = key("alignment", False)


# The keys that version 1 lacked, or could not leave to `auto`, with the values that it behaved as.
_VERSION_1_SECTIONS: dict[str, Plain] = {
    "text": {"rule": "v1"},
    "vectors": {"source": "corpus"},
    "model": {"char_ngrams": False, "widths": [2, 3, 5], "bottleneck": 0},
    "train": {
        "metric": "accuracy",
        "few_rows": False,
        "refit": False,
        "head_start": 0,
        "unlabeled_share": 0.1,
        "average": 3,
    },
}
_VERSION_1_TASK: Plain = {"class_weights": None}
# A run of version 2 may lack these. It was as if they had not been set.
_LATER_TEXT_KEYS: Plain = {"max_windows": "auto"}
_LATER_TASK_KEYS: Plain = {
    "features": None,
    "decimal": None,
    "outputs": None,
    "objective": "auto",
    "descriptions": {},
}


def _upgraded(plain: Plain, requested: bool) -> Plain:
    """Return a config that version 1 stored, with the keys that have been added since.

    `requested` says that this is the config as it was asked for, and not the pinned one. There, an
    old default counts as `auto`, which the pinned config decides as version 1 behaved.
    """

    def upgraded_section(stored: Plain, old_defaults: Plain) -> Plain:
        section = old_defaults | stored
        if requested:
            for name, default in old_defaults.items():
                if section[name] == default:
                    section[name] = "auto"
        return section

    added_to_tasks: Plain = {
        "sample_weight": None,
        "label_separator": None,
        "label_file": None,
        "rows": None,
        "label_map": {},
        "labels_from": None,
    }
    upgraded: Plain = {"backbone": None} | plain
    for name, old_defaults in _VERSION_1_SECTIONS.items():
        upgraded[name] = upgraded_section(plain[name], old_defaults)
    upgraded["train"] = {"backbone_layers": 0} | upgraded["train"]
    upgraded["tasks"] = {
        name: upgraded_section(added_to_tasks | task, _VERSION_1_TASK)
        for name, task in plain["tasks"].items()
    }
    return upgraded


class RunState(Stored):
    """The content of run.json: the config that a run was given, and how far the run has got."""

    version = 2
    requested: Plain = key("requested", {})  # the config as given; empty until training begins
    pinned: Plain = key("pinned", {})  # the same, with each `auto` as it was decided
    finished: bool = key("finished", False)
    # Records were made in the same way up to version 2, so that is the default.
    records_version: int = key("records_version", 2)
    versions: dict[str, str] = key("versions", {})
    tasks: list[str] = key("tasks", [])
    carried: list[str] = key("carried", [])  # the tasks copied from an earlier run
    exported: list[str] = key("exported", [])
    inherited: Inheritance = key("inherited", Inheritance())
    # What a warm start loaded, and what it did not.
    start: dict[str, list[str]] | None = key("start", None)
    stops: dict[str, str] = key("stops", {})  # why each phase ended
    seconds: dict[str, float] = key("seconds", {})  # by stage
    # The label maps that the rows suggest, by task.
    label_maps: dict[str, dict[str, str]] = key("label_maps", {})

    @classmethod
    def from_json(cls, stored: Any, source: Path | str) -> Self:
        """Return the state for a JSON value, upgrading the configs that version 1 stored."""
        state = super().from_json(stored, source)
        if stored["format_version"] == 1 and state.requested:
            state.requested = _upgraded(state.requested, requested=True)
            state.pinned = _upgraded(state.pinned, requested=False)
        for plain in filter(None, (state.requested, state.pinned)):
            plain["text"] = _LATER_TEXT_KEYS | plain["text"]
            names = "auto" if plain is state.requested else False
            plain["model"] = {"names": names} | plain["model"]
            plain["tasks"] = {name: _LATER_TASK_KEYS | x for name, x in plain["tasks"].items()}
        return state

    @property
    def metrics(self) -> list[str]:
        """The metrics for which a best model is kept. The first one's model is exported."""
        train = self.pinned["train"]
        return list(dict.fromkeys([train["metric"], *train["also_keep"]]))


class Verdict(Stored):
    """How well a model does, in numbers and in sentences. A run without a target has `tasks`."""

    task: str | None = key("task", None)
    split: str = key("split")  # test, dev or folds; or unlabeled, and then there is no score
    examples: int = key("examples")
    metric: str = key("metric")
    score: float | None = key("score", None)
    interval: list[float] | None = key("interval", None)
    majority: float | None = key("majority", None)  # the score of the best constant answer
    baseline: float | None = key("baseline", None)  # its score, where it is quick to fit
    # Each lead is followed by the two ends of its interval. That of sharing is measured on dev.
    baseline_lead: list[float] | None = key("baseline_lead", None)
    sharing_lead: list[float] | None = key("sharing_lead", None)
    suggested: int | None = key("suggested", None)  # how many scored rows `mtl suggest` picked
    leaked: int | None = key("leaked", None)  # how many have a near copy in the training rows
    sentences: list[str] = key("sentences", [])
    outputs: dict[str, "Verdict"] | None = key("outputs", None)  # of a table, by name
    tasks: dict[str, "Verdict"] | None = key("tasks", None)


class Overview(Stored):
    """What a model that has no score does with its task's unlabeled rows."""

    rows: int = key("rows")
    shares: Scores = key("shares")  # by label
    typical: dict[str, list[str]] = key("typical")  # by label: its surest rows
    idle: list[str] = key("idle", [])  # the labels that attract nothing
    alike: list[list[str]] = key("alike", [])  # pairs of labels whose names draw the same rows


class Curve(Stored):
    """An output's held-out score against the number of rows that a quick model has learnt from."""

    metric: str = key("metric")
    rows: list[int] = key("rows")
    scores: list[float] = key("scores")
    gain: list[float] = key("gain")  # from half the rows to all, and the ends of its interval


class Metrics(Stored):
    """The content of metrics.json: a finished run's scores, and its verdict."""

    tasks: dict[str, dict[str, Any]] = key("tasks", {})  # by task and split: `task_report`
    optimistic: list[str] | None = key("optimistic", None)  # splits whose scores are too high
    sharing: dict[str, Scores] | None = key("sharing", None)  # dev scores, `shared` and `alone`
    teacher: dict[str, dict[str, Scores]] | None = key("teacher", None)
    probe: Scores | None = key("probe", None)
    parts: dict[str, Any] | None = key("parts", None)  # on a transformer: `table_of_parts`
    shares: dict[str, Scores] | None = key("shares", None)  # predicted, for tasks without labels
    overview: dict[str, Overview] | None = key("overview", None)  # by output, without dev rows
    curves: dict[str, Curve] | None = key("curves", None)  # by output of the target
    verdict: Verdict | None = key("verdict", None)

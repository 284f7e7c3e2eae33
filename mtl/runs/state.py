"""run.json and metrics.json."""

from pathlib import Path
from typing import Any, Self

from mtl.core.scores import Scores
from mtl.core.stored import Stored, key

Plain = dict[str, Any]  # a config as JSON values, with a hash of the content for each path


class Inheritance(Stored):
    """What the run in `start_from` has handed on."""

    encoder_vectors: bool = key("encoder_vectors", False)
    alignment: bool = key("alignment", False)


# What version 1 lacked, or could not leave to `auto`, and how it behaved.
_VERSION_1: dict[str, Plain] = {
    "text": {"rule": "v1"},
    "vectors": {"source": "corpus"},
    "model": {"char_ngrams": False, "widths": [2, 3, 5], "bottleneck": 0},
    "train": {"metric": "accuracy", "few_rows": False, "refit": False, "head_start": 0}
    | {"unlabeled_share": 0.1, "average": 3},
    "task": {"class_weights": None},
}


def _upgraded(plain: Plain, requested: bool) -> Plain:
    """A default that was not asked for then counts as `auto`, decided as it then behaved."""

    def section(given: Plain, old: Plain) -> Plain:
        found = old | given
        return found | {k: "auto" for k in old if requested and found[k] == old[k]}

    added: Plain = dict.fromkeys(("sample_weight", "label_separator", "label_file", "rows"))
    added |= {"label_map": {}, "labels_from": None}
    tasks = {t: section(added | task, _VERSION_1["task"]) for t, task in plain["tasks"].items()}
    sections = {k: section(plain[k], old) for k, old in _VERSION_1.items() if k != "task"}
    sections["train"] = {"backbone_layers": 0} | sections["train"]
    return {"backbone": None} | plain | sections | {"tasks": tasks}


class RunState(Stored):
    version = 2
    requested: Plain = key("requested", {})  # empty until training begins
    pinned: Plain = key("pinned", {})  # the same, with each `auto` as it was decided
    finished: bool = key("finished", False)
    records_version: int = key("records_version", 2)  # up to 2, records were made alike
    versions: dict[str, str] = key("versions", {})
    tasks: list[str] = key("tasks", [])
    carried: list[str] = key("carried", [])  # those copied from an earlier run
    exported: list[str] = key("exported", [])
    inherited: Inheritance = key("inherited", Inheritance())
    start: dict[str, list[str]] | None = key("start", None)  # what a warm start loaded, and not
    stops: dict[str, str] = key("stops", {})  # why each phase ended
    seconds: dict[str, float] = key("seconds", {})  # by stage

    label_maps: dict[str, dict[str, str]] = key("label_maps", {})  # those that the rows suggest

    @classmethod
    def from_json(cls, stored: Any, source: Path | str) -> Self:
        state = super().from_json(stored, source)
        if stored["format_version"] == 1 and state.requested:
            state.requested = _upgraded(state.requested, requested=True)
            state.pinned = _upgraded(state.pinned, requested=False)
        return state

    @property
    def metrics(self) -> list[str]:
        """Those that a model is kept by. The first one's is exported."""
        train = self.pinned["train"]
        return list(dict.fromkeys([train["metric"], *train["also_keep"]]))


class Verdict(Stored):
    """On the target, or the only task."""

    task: str = key("task")
    split: str = key("split")  # test, dev, or folds; or unlabeled, and then it has no score
    examples: int = key("examples")
    metric: str = key("metric")
    score: float | None = key("score", None)
    interval: list[float] | None = key("interval", None)
    majority: float | None = key("majority", None)  # the score of the best constant answer
    baseline: float | None = key("baseline", None)  # where it is quick to fit
    baseline_lead: list[float] | None = key("baseline_lead", None)  # with its interval's ends
    sharing_lead: list[float] | None = key("sharing_lead", None)  # likewise, on dev
    suggested: int | None = key("suggested", None)  # the scored rows that `mtl suggest` picked
    leaked: int | None = key("leaked", None)  # those with a near copy among the training rows
    sentences: list[str] = key("sentences", [])


class Metrics(Stored):
    tasks: dict[str, dict[str, Any]] = key("tasks", {})  # by task and split: `Objective.report`
    optimistic: list[str] | None = key("optimistic", None)  # splits whose scores are too high
    sharing: dict[str, Scores] | None = key("sharing", None)  # dev scores, `shared` and `alone`
    teacher: dict[str, dict[str, Scores]] | None = key("teacher", None)
    probe: Scores | None = key("probe", None)
    parts: dict[str, Any] | None = key("parts", None)  # on a transformer: `Remixer.choices`
    shares: dict[str, Scores] | None = key("shares", None)  # predicted, for tasks without labels
    verdict: Verdict | None = key("verdict", None)

"""run.json and metrics.json."""

from typing import Any

from mtl.core.objective import Scores
from mtl.core.stored import Stored, key

Plain = dict[str, Any]  # a config as JSON values, with a hash of the content for each path


class Inheritance(Stored):
    """What the run in `start_from` has handed on."""

    encoder_vectors: bool = key("encoder_vectors", False)
    alignment: bool = key("alignment", False)


class RunState(Stored):
    version = 1
    requested: Plain = key("requested", {})  # empty until training begins
    pinned: Plain = key("pinned", {})  # the same, with each `auto` as it was decided
    finished: bool = key("finished", False)
    versions: dict[str, str] = key("versions", {})
    tasks: list[str] = key("tasks", [])
    carried: list[str] = key("carried", [])  # those copied from an earlier run
    exported: list[str] = key("exported", [])
    inherited: Inheritance = key("inherited", Inheritance())
    start: dict[str, list[str]] | None = key("start", None)  # what a warm start loaded, and not
    stops: dict[str, str] = key("stops", {})  # why each phase ended
    seconds: dict[str, float] = key("seconds", {})  # by stage

    @property
    def metrics(self) -> list[str]:
        """Those that a model is kept by. The first one's is exported."""
        train = self.pinned["train"]
        return list(dict.fromkeys([train["metric"], *train["also_keep"]]))


class Metrics(Stored):
    tasks: dict[str, dict[str, Any]] = key("tasks", {})  # by task and split: `Objective.report`
    optimistic: list[str] | None = key("optimistic", None)  # splits whose scores are too high
    sharing: dict[str, Scores] | None = key("sharing", None)  # dev scores, `shared` and `alone`
    teacher: dict[str, dict[str, Scores]] | None = key("teacher", None)
    probe: Scores | None = key("probe", None)

"""What the server tells its operator: Prometheus metrics, and a log of requests without texts."""

import json
import logging
import time
from collections import Counter as Tally
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from mtl.core.objectives.objective import Answer
from mtl.runtime.familiarity import UNFAMILIAR
from mtl.runtime.model import ModelOutput

log = logging.getLogger(__name__)
NO_LABEL = ""  # stands for the label of a row that was given none
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


def given_labels(
    output: ModelOutput, answer: Answer, threshold: float, withheld: np.ndarray
) -> list[str]:
    """Return the labels that some rows are given, to be counted. A table's are OUTPUT=LABEL."""
    if not output.labels:
        return []
    decided = output.objective.as_probabilities(answer.decided, len(output.labels))
    kept = (decided > 0) & (answer.prob.astype(float) >= threshold) & ~withheld[:, None]
    start = "" if output.name is None else f"{output.name}="
    rows = (list(compress(output.labels, row)) or [NO_LABEL] for row in kept.tolist())
    return [start + label for row in rows for label in row]


@dataclass
class Visit:
    """One request for predictions. It names only what the server has, never what was sent."""

    model: str = ""
    version: str = ""
    status: int = 500
    rows: int = 0
    unfamiliar: int | None = None  # the rows below UNFAMILIAR, if the model gives a familiarity
    labels: Tally[str] = field(default_factory=Tally)  # how many rows were given each label
    began: float = field(default_factory=time.perf_counter)


class Monitor:
    """Counts requests in the Prometheus `registry`, and logs them to `request_log` if given."""

    def __init__(self, request_log: Path | None = None) -> None:
        self.registry = CollectorRegistry()
        self._request_log = request_log
        self._has_warned = False
        ProcessCollector(registry=self.registry)
        by = ["model", "version"]
        self._requests = Counter(
            "mtl_requests", "Requests for predictions.", [*by, "status"], registry=self.registry
        )
        self._seconds = Histogram(
            "mtl_request_seconds", "Their duration.", by, registry=self.registry, buckets=_SECONDS
        )
        self._rows = Counter("mtl_rows", "Rows answered.", by, registry=self.registry)
        self._unfamiliar = Counter(
            "mtl_unfamiliar_rows",
            f"Rows with a familiarity below {UNFAMILIAR}, as that share of ordinary rows has.",
            by,
            registry=self.registry,
        )
        self._labels = Counter(
            "mtl_labels", "Rows by the label given, if any.", [*by, "label"], registry=self.registry
        )

    def record(self, visit: Visit) -> None:
        """Add a request that has just ended to the metrics and to the log."""
        seconds = time.perf_counter() - visit.began
        self._requests.labels(visit.model, visit.version, visit.status).inc()
        self._seconds.labels(visit.model, visit.version).observe(seconds)
        self._rows.labels(visit.model, visit.version).inc(visit.rows)
        if visit.unfamiliar is not None:
            self._unfamiliar.labels(visit.model, visit.version).inc(visit.unfamiliar)
        for label, rows in visit.labels.items():
            self._labels.labels(visit.model, visit.version, label).inc(rows)
        if self._request_log is not None:
            self._append(self._request_log, visit, seconds)

    def _append(self, path: Path, visit: Visit, seconds: float) -> None:
        """Add a JSON line to the log. If that fails, warn the first time, and go on."""
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "model": visit.model,
            "version": visit.version,
            "status": visit.status,
            "rows": visit.rows,
            "labels": visit.labels,
            "seconds": round(seconds, 6),
        }
        try:
            # The file is opened anew for each line, so that it can be rotated.
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
        except OSError as error:
            if not self._has_warned:
                log.warning("%s: %s. Requests are answered, but not logged.", path, error.strerror)
            self._has_warned = True

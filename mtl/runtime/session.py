"""An onnxruntime session that survives a fork."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mtl.files import Arrays
from mtl.runtime.forks import keep_in_forks


def allowed_threads() -> int:
    """Return how many threads a model may use. Spark, Ray and Dask set OMP_NUM_THREADS."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    if given.isdecimal() and int(given) > 0:
        return int(given)
    import joblib

    return int(joblib.cpu_count())  # onnxruntime would count cores that it cannot use


class Session:
    """Runs a serialized ONNX model on the CPU. `weights` has its external initializers."""

    def __init__(self, model: bytes, weights: Arrays, threads: int | None = None) -> None:
        self._model = model
        self._weights = weights
        self._threads = threads
        self._start()
        # In a file of format version 2, `characters` has a default, and so is listed apart.
        inputs = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        self.inputs = {entry.name for entry in inputs}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def _start(self) -> None:
        # Its thread for reporting to its makers would keep a forked child from ever ending.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = self._threads or allowed_threads()
        options.enable_mem_pattern = False  # it would plan anew for each size of a batch
        # Between runs, idle threads would keep the cores from the rest of the program.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(x) for x in self._weights.values()]
        if values:
            options.add_external_initializers(list(self._weights), values)
        self._session: Any = onnxruntime.InferenceSession(
            self._model, options, ["CPUExecutionProvider"]
        )
        self._process = os.getpid()
        keep_in_forks(self._session)

    def run(self, outputs: Sequence[str], feed: Mapping[str, np.ndarray]) -> Arrays:
        """Return these outputs by name. Several threads may call this at once."""
        if self._process != os.getpid():  # a forked child lacks the session's threads
            self._start()
        return dict(zip(outputs, self._session.run(outputs, feed), strict=True))

"""Running a frozen .pb, or the same graph inside a SavedModel."""

import json
import math
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from mtl.backend import quietly, refuse_after_fork, tf
from mtl.core.task import FEATURES, Cells
from mtl.runtime.forks import keep_in_forks
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model, Response, not_a_model

HUGE_VALUES = 100_000  # a constant of so many values is fed to the session as an input
_STARTING = threading.Lock()


def read_graph(path: Path, *, saved_model: bool) -> Any:
    """Return the GraphDef in a frozen .pb, or with `saved_model` in a SavedModel's .pb."""
    try:
        if saved_model:
            from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

            return SavedModel.FromString(path.read_bytes()).meta_graphs[0].graph_def
        return tf.compat.v1.GraphDef.FromString(path.read_bytes())
    except (DecodeError, IndexError):
        raise not_a_model(path, "it is cut short, or no graph") from None


class FrozenModel(Model):
    """A model that runs an export's graph in a TensorFlow session. `path` is for errors."""

    def __init__(self, graph_def: Any, path: Path | str) -> None:
        meta = _meta(graph_def, path)
        self._path = path
        try:
            super().__init__(meta)
            self._tables = _take_tables(graph_def)
        except (ValueError, KeyError, TypeError) as error:
            raise not_a_model(path, error) from None
        self._unstarted: Any = graph_def  # None once a session has the graph
        self._start()

    @property
    def pads(self) -> bool:  # type: ignore[override]
        return self.info.backbone is not None

    def __getstate__(self) -> dict[str, Any]:
        graph_def = self._unstarted
        if graph_def is None:
            graph_def = self._session.graph.as_graph_def()
        return {
            "info": self.info,
            "path": self._path,
            "tables": self._tables,
            "graph": graph_def.SerializeToString(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the model, but leave starting its session to the first prediction.

        An error while it is unpickled would hang a worker pool.
        """
        super().__init__(state["info"])
        self._path = state["path"]
        self._tables = {
            name: _aligned(table.ravel()).reshape(table.shape)
            for name, table in state["tables"].items()
        }
        self._unstarted = tf.compat.v1.GraphDef.FromString(state["graph"])

    def _start(self) -> None:
        """Check the graph, open a session on it, and run it once on an empty row."""
        refuse_after_fork()
        graph = tf.Graph()
        try:
            with graph.as_default():
                tf.graph_util.import_graph_def(self._unstarted, name="")
            _refuse_side_effects(graph, self._unstarted)
            config = _session_config()
            feeds = [f"{name}:0" for name in self.input.names]
            if self.features:
                feeds.append(f"{FEATURES}:0")
            fetches = {name: f"{name}:0" for name in self._tensors}
            with quietly():  # TensorFlow 2.20 also logs at a session's first run
                self._session = tf.compat.v1.Session(graph=graph, config=config)
                run = self._session.make_callable(fetches, [*self._tables, *feeds])
                self._run = partial(run, *self._tables.values())
                self._run(*self._feeds([("",) * (self.input.sides + len(self.features))]))
        except (ValueError, KeyError, TypeError, tf.errors.OpError) as error:
            raise not_a_model(self._path, error) from None
        keep_in_forks(self._session)
        self._unstarted = None

    def _feeds(self, rows: Sequence[Cells]) -> list[np.ndarray]:
        cells = np.array(rows, object)
        texts = [cells[:, side] for side in range(self.input.sides)]
        return [*texts, cells[:, len(texts) :]] if self.features else texts

    def _respond(self, rows: Sequence[Cells]) -> Response:
        refuse_after_fork()
        with _STARTING:
            if self._unstarted is not None:
                self._start()
        return self._response(self._run(*self._feeds(rows)))


def _refuse_side_effects(graph: Any, graph_def: Any) -> None:
    """Raise ValueError if the graph could read or write files, or call Python. No export can."""
    for op in graph.get_operations():
        calls_out = "File" in op.type or "Func" in op.type
        if calls_out or graph_def.library.function or op.op_def.is_stateful:
            raise ValueError(f"it holds the op {op.type}")


def _session_config() -> Any:
    """Return the settings of a session that runs the graph on the CPU, as it is."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
    # Optimizing would copy the constants several times, and gains nothing here.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    return config


def _take_tables(graph_def: Any) -> dict[str, np.ndarray]:
    """Turn the huge constants of `graph_def` into inputs, and return their values by name.

    A session would hold five copies of each such constant.
    """
    tables = {}
    for node in graph_def.node:
        if node.op != "Const":
            continue
        tensor = node.attr["value"].tensor
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        if math.prod(shape) >= HUGE_VALUES:
            values = np.frombuffer(tensor.tensor_content, tf.as_dtype(tensor.dtype).as_numpy_dtype)
            tables[f"{node.name}:0"] = _aligned(values).reshape(shape)
            node.op = "Placeholder"
            del node.attr["value"]
    return tables


def _aligned(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` whose address is a multiple of 64.

    TensorFlow would copy any other array each time it is fed.
    """
    room = np.empty(values.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def _meta(graph_def: Any, path: Path | str) -> ExportMeta:
    """Return the export's description of itself, which is JSON in the node `meta`."""
    try:
        node = next(node for node in graph_def.node if node.name == "meta")
        meta = json.loads(tf.make_ndarray(node.attr["value"].tensor).item())
    except (StopIteration, ValueError, TypeError):
        raise not_a_model(path, "it has no `meta`") from None
    return ExportMeta.from_json(meta, path)

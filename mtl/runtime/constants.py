"""A sealed graph's constants, read without TensorFlow."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from mtl.runtime.model import not_a_model
from mtl.runtime.seal import SEAL, SEAL_VERSION, TWIN, WEIGHTS
from mtl.text.vocabulary import Vocabulary

_TYPES = {1: "<f4", 3: "<i4", 6: "i1", 9: "<i8"}  # by TensorFlow's numbers
# As much of TensorFlow's messages as is read: each field's number, type, and whether it repeats.
_MESSAGES = {
    "SavedModel": {"meta_graphs": (2, "MetaGraph", True)},
    "MetaGraph": {"graph_def": (2, "Graph", False)},
    "Graph": {"node": (1, "BYTES", True)},
    "Node": {"name": (1, "STRING", False), "attr": (5, "Entry", True)},
    "Entry": {"value": (2, "Value", False)},
    "Value": {"tensor": (8, "Tensor", False)},
    "Tensor": {
        "dtype": (1, "INT32", False),
        "shape": (2, "Shape", False),
        "content": (4, "BYTES", False),
        "strings": (8, "BYTES", True),
    },
    "Shape": {"dim": (2, "Dimension", True)},
    "Dimension": {"size": (1, "INT64", False)},
}


class Sealed(NamedTuple):
    """What was read of a graph whose seal is unbroken."""

    seal: dict[str, Any]
    meta: Any
    word_keys: np.ndarray  # as `Vocabulary.keys`
    arrays: dict[str, np.ndarray]  # the weights, by their names in the seal's outline
    packed_twin: bytes | None

    @property
    def digest(self) -> str:
        """What tells this graph from any other."""
        return str(self.seal["digest"])

    @property
    def vocabulary(self) -> Vocabulary:
        """Its words, without their stems. A part that reads those has them among its weights."""
        return Vocabulary(self.word_keys, self.word_keys[:0])

    def twin(self) -> bytes:
        """Return its twin, as a serialized ONNX model."""
        return zlib.decompress(self.packed_twin or b"")

    def constant(self, node: str) -> np.ndarray:
        """Return the weight that the node of this name holds."""
        return self.arrays[node.removeprefix(f"{WEIGHTS}/")]


def digest_of(nodes: Iterable[bytes]) -> str:
    """Return the hash that a seal has of a graph's serialized nodes."""
    digest = hashlib.sha256()
    for node in nodes:
        digest.update(node)
    return digest.hexdigest()


@cache
def _classes() -> dict[str, Any]:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="graph.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        added = file.message_type.add(name=message)
        for name, (number, kind, repeats) in fields.items():
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind}"}
            label = field.LABEL_REPEATED if repeats else field.LABEL_OPTIONAL
            added.field.add(name=name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])


def read_sealed(path: Path, *, saved_model: bool) -> Sealed | None:
    """Read a graph with an unbroken seal. Returns None for any other graph."""
    parse = {name: kind.FromString for name, kind in _classes().items()}
    try:
        if saved_model:
            graph = parse["SavedModel"](path.read_bytes()).meta_graphs[0].graph_def
        else:
            graph = parse["Graph"](path.read_bytes())
    except (DecodeError, IndexError):
        raise not_a_model(path, "it is cut short, or no graph") from None
    try:
        last = parse["Node"](graph.node[-1])
        if last.name != SEAL:
            return None
        seal = _json(last)
        # One node at a time, so that a backbone's weights are not held once more.
        others = range(len(graph.node) - 1)
        if seal["version"] > SEAL_VERSION:
            return None
        if seal["digest"] != digest_of(graph.node[number] for number in others):
            return None
        named = {}
        arrays = {}
        for number in others:
            node = parse["Node"](graph.node[number])
            scope, _, name = node.name.partition("/")
            if scope == WEIGHTS:
                arrays[name] = _array(node)
            else:
                named[node.name] = node
        order = np.argsort(_array(named["tokenizer/word_ids"]))
        return Sealed(
            seal=seal,
            meta=_json(named["meta"]),
            word_keys=_array(named["tokenizer/words"])[order],
            arrays=arrays,
            packed_twin=_tensor(named[TWIN]).strings[0] if TWIN in named else None,
        )
    except (DecodeError, LookupError, StopIteration, TypeError, ValueError):
        return None


def _tensor(node: Any) -> Any:
    return next(entry.value.tensor for entry in node.attr if entry.value.HasField("tensor"))


def _json(node: Any) -> Any:
    return json.loads(_tensor(node).strings[0])


def _array(node: Any) -> np.ndarray:
    tensor = _tensor(node)
    values = np.frombuffer(tensor.content, _TYPES[tensor.dtype])
    return values.reshape([dim.size for dim in tensor.shape.dim])

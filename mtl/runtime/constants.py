"""A graph's constants, read without TensorFlow, and the seal that tells an unaltered export."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

# The last node of a graph that `compiled` can run. Its JSON has the network's shape, and a digest
# of all other nodes. A change to what the graph computes needs a new version.
SEAL, SEAL_VERSION = "seal", 2  # 1 has no window or calibration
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
    seal: dict[str, Any]
    meta: Any
    arrays: dict[str, np.ndarray]  # the weights and the vocabulary, by their nodes' names


def digest_of(nodes: Iterable[bytes]) -> str:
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
    """None for any other graph, and for a file that is none."""
    parse = {name: kind.FromString for name, kind in _classes().items()}

    def tensor(node: Any) -> Any:
        return next(entry.value.tensor for entry in node.attr if entry.value.HasField("tensor"))

    try:
        graph = parse["SavedModel" if saved_model else "Graph"](path.read_bytes())
        nodes = (graph.meta_graphs[0].graph_def if saved_model else graph).node
        if (last := parse["Node"](nodes[-1])).name != SEAL:
            return None
        seal, nodes = json.loads(tensor(last).strings[0]), nodes[:-1]
        if seal["version"] > SEAL_VERSION or seal["digest"] != digest_of(nodes):
            return None
        meta, arrays = None, {}
        for node in map(parse["Node"], nodes):
            if node.name == "meta":
                meta = json.loads(tensor(node).strings[0])
            elif node.name.startswith(("weights/", "tokenizer/word")):
                found = tensor(node)
                values = np.frombuffer(found.content, _TYPES[found.dtype])
                arrays[node.name] = values.reshape([dim.size for dim in found.shape.dim])
    except (DecodeError, LookupError, StopIteration, TypeError, ValueError):
        return None
    return Sealed(seal, meta, arrays)

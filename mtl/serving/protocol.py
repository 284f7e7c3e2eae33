"""TensorFlow Serving's request and response bodies."""

import base64
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.errors import printable_json
from mtl.runtime.model import Model

SIGNATURE = "serving_default"
MOST_BYTES, MOST_ROWS = 10_000_000, 10_000
MOST_SECONDS = 30  # for a request to arrive, as in TensorFlow Serving
PIECE_NUMBERS = 2_000


class Refusal(Exception):
    """A request that gets this HTTP status, and this message as its `error`."""

    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


def check_size(body: bytes | bytearray) -> None:
    """Refuse a body that is over the limit."""
    if len(body) > MOST_BYTES:
        raise Refusal(413, f"A body may have at most {MOST_BYTES} bytes, unpacked. Split it.")


def unpacked(body: bytes, encoding: str) -> bytes:
    """Return the body without the compression that its Content-Encoding names."""
    if encoding.strip().lower() not in ("gzip", "x-gzip"):
        return body
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "The body is not whole gzip, as its Content-Encoding says.") from None
    check_size(body)
    return body


def parse_request(body: bytes, model: Model) -> tuple[list[Texts], bool]:
    """Return a request's rows, and whether they came in the columnar form."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not valid JSON: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refusal(400, "The body must be an object with either `instances` or `inputs`.")
    if request.get("signature_name", SIGNATURE) not in (SIGNATURE, ""):
        raise Refusal(400, f"The only signature_name is {SIGNATURE}.")
    names = model.input.names
    columnar = "inputs" in request
    instances = request.get("instances")
    if columnar:
        given = request["inputs"]
        if isinstance(given, dict) and given.keys() >= set(names):
            given = {name: given[name] for name in names}  # TensorFlow Serving ignores other keys
        columns = [c if isinstance(c, list) else [c] for c in _named(given, names, "inputs")]
        if len(set(map(len, columns))) > 1:
            raise Refusal(400, "The lists in `inputs` must be equally long.")
        rows = itertools.islice(zip(*columns, strict=True), MOST_ROWS + 1)
        instances = [dict(zip(names, row, strict=True)) for row in rows]
    if not isinstance(instances, list) or not instances:
        raise Refusal(400, "`instances` must be a list with at least one row.")
    if len(instances) > MOST_ROWS:
        raise Refusal(413, f"A request may have at most {MOST_ROWS} rows. Split it.")
    return [
        tuple(_text(value, f"row {n}") for value in _named(instance, names, f"row {n}"))
        for n, instance in enumerate(instances)
    ], columnar


def _named(value: Any, names: tuple[str, ...], place: str) -> list[Any]:
    """A model with one input takes its value without the name too."""
    if isinstance(value, dict) and value.keys() == set(names):
        return [value[name] for name in names]
    if len(names) == 1 and (not isinstance(value, dict) or value.keys() == {"b64"}):
        return [value]
    raise Refusal(400, f"{place} must be an object with exactly the keys {' and '.join(names)}.")


def _text(value: Any, place: str) -> str:
    if isinstance(value, str):
        return value
    try:
        return base64.b64decode(value["b64"], validate=True).decode(errors="replace")
    except (TypeError, KeyError, ValueError):
        raise Refusal(
            400, f"{place}: a text must be a string, or an object with valid `b64`."
        ) from None


def response(prob: np.ndarray, model: Model, threshold: float, columnar: bool) -> Iterator[str]:
    """Yield the body in pieces. Python runs nothing else while it encodes one, so each is small."""
    step = PIECE_NUMBERS // prob.shape[1] + 1
    parts = [prob[start : start + step] for start in range(0, len(prob), step)]
    names = ["label", "prob", *model.more_answers(prob[:0], threshold)]

    def column(name: str, part: np.ndarray) -> list[Any]:
        if name == "label":
            return model.likeliest(part, threshold)
        if name == "prob":
            return part.tolist()
        return model.more_answers(part, threshold)[name]

    def rows(part: np.ndarray) -> list[Any]:
        columns = [column(name, part) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    if not columnar:
        yield '{"predictions":'
        yield from _one_list(map(rows, parts))
        yield "}"
        return
    yield '{"outputs":{'
    for number, name in enumerate(names):
        yield f',"{name}":' if number else f'"{name}":'
        yield from _one_list(column(name, part) for part in parts)
    yield "}}"


def _one_list(parts: Iterable[list[Any]]) -> Iterator[str]:
    """Yield the JSON of one list that has the items of all these."""
    yield "["
    for number, part in enumerate(parts):
        items = _json(part)[1:-1]
        yield f",{items}" if number else items
    yield "]"


def _json(value: Any) -> str:
    return printable_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def status(versions: list[str]) -> dict[str, Any]:
    """Return the body that says that these versions of a model are available."""
    healthy = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    return {"model_version_status": [{"version": version, **healthy} for version in versions]}


def metadata(model: Model, version: str) -> dict[str, Any]:
    """Return the body that describes a model's signature."""

    def tensor(name: str, dtype: str, *more: int) -> dict[str, Any]:
        dims = [{"size": str(size), "name": ""} for size in (-1, *more)]
        shape = {"dim": dims, "unknown_rank": False}
        return {"dtype": dtype, "tensor_shape": shape, "name": f"{name}:0"}

    outputs = {}
    for name, dtype, per_label in model.objective.tensors:
        outputs[name] = tensor(name, dtype, len(model.labels)) if per_label else tensor(name, dtype)
    signature = {
        "inputs": {name: tensor(name, "DT_STRING") for name in model.input.names},
        "outputs": outputs,
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": model.task, "signature_name": "", "version": version},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }

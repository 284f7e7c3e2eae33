"""TensorFlow Serving's request and response bodies."""

import base64
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Callable, Iterator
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
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


def check_size(body: bytes | bytearray) -> None:
    if len(body) > MOST_BYTES:
        raise Refusal(413, f"A body may have at most {MOST_BYTES} bytes, unpacked. Split it.")


def unpacked(body: bytes, encoding: str) -> bytes:
    if encoding.strip().lower() not in ("gzip", "x-gzip"):
        return body
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "The body is not whole gzip, as its Content-Encoding says.") from None
    check_size(body)
    return body


def parse_request(body: bytes, model: Model) -> tuple[list[Texts], bool]:
    """The rows, and whether they came in the columnar form."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not valid JSON: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refusal(400, "The body must be an object with either `instances` or `inputs`.")
    if request.get("signature_name", SIGNATURE) not in (SIGNATURE, ""):
        raise Refusal(400, f"The only signature_name is {SIGNATURE}.")
    names, columnar = model.input.names, "inputs" in request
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
    """The body in pieces. Python runs nothing else while it encodes one, so each is small."""
    step = PIECE_NUMBERS // prob.shape[1] + 1
    parts = [prob[start : start + step] for start in range(0, len(prob), step)]
    outputs: dict[str, Callable[[np.ndarray], list[Any]]] = {
        "label": lambda part: model.likeliest(part, threshold),
        "prob": np.ndarray.tolist,
    }
    if not model.objective.exclusive:
        outputs["chosen"] = lambda part: model.chosen(part, threshold).tolist()
        outputs["labels"] = lambda part: model.given(part, threshold)

    def rows(part: np.ndarray) -> list[Any]:
        columns = (output(part) for output in outputs.values())
        return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]

    yield '{"outputs":{' if columnar else "{"
    for number, (name, values) in enumerate(
        (outputs if columnar else {"predictions": rows}).items()
    ):
        if number:
            yield ","
        yield f'"{name}":['
        for place, part in enumerate(parts):
            items = _json(values(part))[1:-1]
            yield f",{items}" if place else items
        yield "]"
    yield "}}" if columnar else "}"


def _json(value: Any) -> str:
    return printable_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def status(versions: list[str]) -> dict[str, Any]:
    healthy = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    return {"model_version_status": [{"version": version, **healthy} for version in versions]}


def metadata(model: Model, version: str) -> dict[str, Any]:
    def tensor(name: str, dtype: str, *more: int) -> dict[str, Any]:
        dims = [{"size": str(size), "name": ""} for size in (-1, *more)]
        shape = {"dim": dims, "unknown_rank": False}
        return {"dtype": dtype, "tensor_shape": shape, "name": f"{name}:0"}

    chosen = (
        {}
        if model.objective.exclusive
        else {"chosen": tensor("chosen", "DT_BOOL", len(model.labels))}
    )
    signature = {
        "inputs": {name: tensor(name, "DT_STRING") for name in model.input.names},
        "outputs": {
            "label": tensor("label", "DT_STRING"),
            "prob": tensor("prob", "DT_FLOAT", len(model.labels)),
            **chosen,
        },
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": model.task, "signature_name": "", "version": version},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }

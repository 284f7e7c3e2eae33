"""TensorFlow Serving's request and response bodies."""

import base64
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mtl.core.cells import cell_of, listed, plain_number
from mtl.core.frames import texts_in
from mtl.core.task import FAMILIARITY, FEATURES, Cells
from mtl.errors import printable_json, some
from mtl.runtime.model import Model, Response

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


def parse_request(body: bytes, model: Model) -> tuple[list[Cells], bool]:
    """Return a request's rows, and whether they came in the columnar form."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not valid JSON: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise Refusal(400, "The body must be an object with either `instances` or `inputs`.")
    if request.get("signature_name", SIGNATURE) not in (SIGNATURE, ""):
        raise Refusal(400, f"The only signature_name is {SIGNATURE}.")
    columnar = "inputs" in request
    instances = _instances(request["inputs"], model) if columnar else request["instances"]
    if not isinstance(instances, list) or not instances:
        raise Refusal(400, "`instances` must be a list with at least one row.")
    if len(instances) > MOST_ROWS:
        raise Refusal(413, f"A request may have at most {MOST_ROWS} rows. Split it.")
    return [_row(instance, model, f"row {n}") for n, instance in enumerate(instances)], columnar


def _tensor_names(given: Any, model: Model) -> tuple[str, ...]:
    has_features = model.features and isinstance(given, dict) and FEATURES in given
    return (*model.input.names, FEATURES) if has_features else model.input.names


def _column_names(model: Model) -> list[str]:
    """Return the names that the training file gave the model's inputs, if it named them all."""
    sides = [listed(model.info.columns.get(name)) for name in model.input.names]
    return [*itertools.chain(*sides), *model.features] if all(sides) else []


def _has_columns(given: Any, model: Model) -> bool:
    names = _column_names(model)
    if not names or names == list(model.input.names) or not isinstance(given, dict):
        return False
    return given.keys() >= set(names)


def _instances(given: Any, model: Model) -> list[dict[str, Any]]:
    """Return the rows of a request in the columnar form."""
    names = _column_names(model) if _has_columns(given, model) else _tensor_names(given, model)
    if isinstance(given, dict) and given.keys() >= set(names):
        given = {name: given[name] for name in names}  # TensorFlow Serving ignores other keys
    columns = [c if isinstance(c, list) else [c] for c in _named(given, names, "inputs", model)]
    if len(set(map(len, columns))) > 1:
        raise Refusal(400, "The lists in `inputs` must be equally long.")
    rows = itertools.islice(zip(*columns, strict=True), MOST_ROWS + 1)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _row(instance: Any, model: Model, place: str) -> Cells:
    """Return the cells of a row that is given by the model's tensors, or by its columns."""
    inputs = model.input.names
    if _has_columns(instance, model):
        cells = {name: _cell(instance[name], place) for name in _column_names(model)}
        return next(texts_in([cells], model.info.columns, inputs, model.features))
    values = _named(instance, _tensor_names(instance, model), place, model)
    features = values[-1] if len(values) > len(inputs) else [""] * len(model.features)
    if not isinstance(features, list) or len(features) != len(model.features):
        raise Refusal(
            400, f"{place}: `features` must list the cells of {some(model.features, 25)}."
        )
    texts = (_text(value, place) for value in values[: len(inputs)])
    return *texts, *(_cell(value, place) for value in features)


def _named(value: Any, names: Sequence[str], place: str, model: Model) -> list[Any]:
    """A model with one input takes its value without the name too."""
    if isinstance(value, dict) and value.keys() == set(names):
        return [value[name] for name in names]
    if len(names) == 1 and (not isinstance(value, dict) or value.keys() == {"b64"}):
        return [value]
    wanted = [*model.input.names, FEATURES] if model.features else model.input.names
    message = f"{place} must be an object with exactly the keys {' and '.join(wanted)}"
    if _column_names(model) not in ([], list(wanted)):
        message += f", or with the columns {some(_column_names(model), 25)}"
        if isinstance(value, dict) and value.keys() & set(_column_names(model)):
            message += f". It lacks {some(x for x in _column_names(model) if x not in value)}"
    raise Refusal(400, f"{message}.")


def _cell(value: Any, place: str) -> str:
    """A column's cell may also be a number, a truth value or null."""
    if isinstance(value, dict | list):
        return _text(value, place)
    return str(plain_number(cell_of(value)))


def _text(value: Any, place: str) -> str:
    if isinstance(value, str):
        return value
    try:
        return base64.b64decode(value["b64"], validate=True).decode(errors="replace")
    except (TypeError, KeyError, ValueError):
        raise Refusal(
            400, f"{place}: a text must be a string, or an object with valid `b64`."
        ) from None


class Bars(NamedTuple):
    """What a label must reach to be given."""

    threshold: float = 0.0  # its probability
    min_familiarity: float = 0.0  # its row's


def response_body(response: Response, model: Model, bars: Bars, columnar: bool) -> Iterator[str]:
    """Yield the body in pieces. Python runs nothing else while it encodes one, so each is small."""
    answers, familiarity = response
    withheld = response.below(bars.min_familiarity)
    step = PIECE_NUMBERS // sum(answer.prob.shape[1] for answer in answers) + 1
    parts = [slice(start, start + step) for start in range(0, len(answers[0].prob), step)]

    def columns(number: int, part: slice) -> dict[str, list[Any]]:
        answer = answers[number].where(part)
        return model.outputs[number].shown(answer, bars.threshold, withheld[part])

    def rows(part: slice) -> list[Any]:
        named = {x.name: _by_row(columns(number, part)) for number, x in enumerate(model.outputs)}
        found = [{"outputs": row} for row in _by_row(named)] if model.is_table else named[None]
        if familiarity is not None:
            for row, share in zip(found, familiarity[part].tolist(), strict=True):
                row[FAMILIARITY] = share
        return found

    if not columnar:
        yield '{"predictions":'
        yield from _one_list(map(rows, parts))
        yield "}"
        return
    yield '{"outputs":{'
    separator = ""
    for number, output in enumerate(model.outputs):
        for name in columns(number, slice(0)):
            yield f'{separator}"{output.scope}{name}":'
            yield from _one_list(columns(number, part)[name] for part in parts)
            separator = ","
    if familiarity is not None:
        yield f',"{FAMILIARITY}":'
        yield from _one_list(familiarity[part].tolist() for part in parts)
    yield "}}"


def _by_row(columns: dict[Any, list[Any]]) -> list[dict[Any, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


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


def columns(model: Model) -> dict[str, Any]:
    """Return what a listing says of a model's fields, features and outputs, where it has any."""
    found: dict[str, Any] = {}
    if model.info.fields:
        numbered = [f"field {number + 1}" for number in range(model.info.fields)]
        found["fields"] = model.info.columns.get("text") or numbered
    if model.features:
        found["features"] = model.features
    if model.is_table:
        found["outputs"] = [{"name": x.name, "labels": x.labels} for x in model.outputs]
    return found


def metadata(model: Model, version: str) -> dict[str, Any]:
    """Return the body that describes a model's signature."""

    def tensor(name: str, dtype: str, *more: int) -> dict[str, Any]:
        dims = [{"size": str(size), "name": ""} for size in (-1, *more)]
        shape = {"dim": dims, "unknown_rank": False}
        return {"dtype": dtype, "tensor_shape": shape, "name": f"{name}:0"}

    outputs = {}
    for output in model.outputs:
        for name, dtype, per_label, size in output.objective.tensors:
            sizes = listed(len(output.labels) if per_label else size)
            outputs[output.scope + name] = tensor(output.scope + name, dtype, *sizes)
    if model.info.familiarity:
        outputs[FAMILIARITY] = tensor(FAMILIARITY, "DT_FLOAT")
    inputs = {name: tensor(name, "DT_STRING") for name in model.input.names}
    if model.features:
        inputs[FEATURES] = tensor(FEATURES, "DT_STRING", len(model.features))
    signature = {
        "inputs": inputs,
        "outputs": outputs,
        "method_name": "tensorflow/serving/predict",
    }
    return {
        "model_spec": {"name": model.task, "signature_name": "", "version": version},
        "metadata": {"signature_def": {"signature_def": {SIGNATURE: signature}}},
    }

"""What every loaded model offers, whatever runs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mtl.core.cells import fields_in
from mtl.core.frames import texts_in
from mtl.core.objectives.objective import Answer, Objective
from mtl.core.task import FAMILIARITY, Cells, Input, Texts
from mtl.errors import InputError, some
from mtl.runtime.meta import ExportMeta, OutputMeta
from mtl.text.tokenizer import Tokenizer, head_and_tail
from mtl.text.vocabulary import KEY_LENGTH

BATCH_ROWS, BATCH_CHARACTERS = 64, 200_000
PADDED_CHARACTERS = 4_000
_Item = TypeVar("_Item")


def not_a_model(path: Path | str, why: object) -> InputError:
    """Return the error for a file that cannot be opened as an export."""
    return InputError(f"{path}: not a model that mtl exported ({why!s:.100}). Export it again.")


class Response(NamedTuple):
    """All that a model says about some rows."""

    answers: list[Answer]  # for each output
    familiarity: np.ndarray | None  # None from a model that gives none

    def where(self, rows: np.ndarray | slice) -> "Response":
        """Return the response for some of its rows."""
        familiarity = None if self.familiarity is None else self.familiarity[rows]
        return Response([answer.where(rows) for answer in self.answers], familiarity)

    def below(self, min_familiarity: float) -> np.ndarray:
        """Return a mask of the rows that are less familiar than this."""
        if self.familiarity is None or not min_familiarity:
            return np.zeros(len(self.answers[0].prob), bool)
        return self.familiarity.astype(float) < min_familiarity

    @classmethod
    def joined(cls, parts: Sequence["Response"]) -> "Response":
        """Return the response for the rows of several batches."""
        if len(parts) == 1:
            return parts[0]
        by_output = zip(*(part.answers for part in parts), strict=True)
        given = [part.familiarity for part in parts if part.familiarity is not None]
        return cls(list(map(Answer.joined, by_output)), np.concatenate(given) if given else None)


class ModelOutput(NamedTuple):
    """One of a model's answers."""

    name: str | None  # None unless it is a table's
    labels: list[str]
    objective: Objective
    info: OutputMeta
    scope: str  # what the names of its tensors begin with

    @property
    def tensors(self) -> list[str]:
        """The names of the tensors that its `Answer` is made of."""
        decided = ["class"] if self.info.joint else []
        return [self.scope + name for name in (*self.objective.prob_tensors, *decided)]

    def answer(self, tensors: Mapping[str, np.ndarray]) -> Answer:
        """Return its answer, given the values of those tensors."""
        prob = np.column_stack([tensors[self.scope + name] for name in self.objective.prob_tensors])
        if self.info.joint:
            return Answer(prob, tensors[f"{self.scope}class"])
        return self.objective.answer(prob)

    def shown(self, answer: Answer, threshold: float, withheld: np.ndarray) -> dict[str, list[Any]]:
        """Return `Objective.answers`. The rows in the mask `withheld` keep only their `prob`."""
        columns = self.objective.answers(answer, self.labels, threshold)
        if not withheld.any():
            return columns
        without = self.objective.answers(answer, self.labels, math.inf)
        for row in np.flatnonzero(withheld):
            for key, column in columns.items():
                column[row] = self.objective.line_keys.get(key, without[key][row])
        return columns


def output_scope(number: int) -> str:
    """Return what the names of the tensors of a table's output begin with."""
    return f"outputs/{number}/"


class Model(ABC):
    """A model of raw texts, or of pairs of them."""

    pads = False  # whether it pads a batch to its longest text
    quick = False  # whether a few rows take less time than handing them to a thread

    def __init__(self, info: ExportMeta) -> None:
        self.info = info
        self.meta = info.to_json()
        self.task = info.task
        self.labels = info.labels
        self.pair = info.pair
        self.input = Input(info.pair)
        self.tokenizer = Tokenizer.from_json(info.tokenizer)
        self.thresholds = info.thresholds
        self.features = [feature.name for feature in info.features or ()]
        self.is_table = info.outputs is not None
        self.outputs = [
            ModelOutput(x.name, x.labels, x.objective, x, output_scope(n) if self.is_table else "")
            for n, x in enumerate(info.outputs or [info])
        ]

    @abstractmethod
    def _respond(self, rows: Sequence[Cells]) -> Response:
        """Return what the model says about one batch, which is not empty."""

    @property
    def _tensors(self) -> list[str]:
        """The names of the tensors of an export that `_response` reads."""
        names = [name for output in self.outputs for name in output.tensors]
        return [*names, FAMILIARITY] if self.info.familiarity else names

    def _response(self, tensors: Mapping[str, np.ndarray]) -> Response:
        return Response([x.answer(tensors) for x in self.outputs], tensors.get(FAMILIARITY))

    def predict(self, rows: Iterable[Any], *, min_familiarity: float = 0.0) -> list[Any]:
        """Return each row's answer: its label, the list of its labels, or its number.

        A row is a string, two for a pair, or a dict of columns. A frame or a dataset is read by its
        columns' names. A model with `outputs` gives each row a dict of their answers, by name.
        Each answer of a row whose familiarity is below `min_familiarity` is None.
        """
        self.check_familiarity(min_familiarity)
        response = self.respond(rows)
        answers = zip(self.outputs, response.answers, strict=True)
        found = {x.name: x.objective.names(answer.decided, x.labels) for x, answer in answers}
        if min_familiarity:
            for row in np.flatnonzero(response.below(min_familiarity)):
                for column in found.values():
                    column[row] = None
        if not self.is_table:
            return found[None]
        return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

    def predict_proba(self, rows: Iterable[Any]) -> Any:
        """Return each row's probabilities, as [rows, classes] in the order of `labels`.

        A model with `outputs` gives a dict of such arrays, for those that have labels.
        """
        answers = zip(self.outputs, self.answers(rows), strict=True)
        found = {output.name: answer.prob for output, answer in answers if output.labels}
        return self._by_output(found, "has no labels. Use predict or predict_interval")

    def predict_interval(self, rows: Iterable[Any]) -> Any:
        """Return the ends of the 90% interval around each row's number, as [rows, 2].

        A model with `outputs` gives a dict of such arrays, for those that are numbers.
        """
        answers = zip(self.outputs, self.answers(rows), strict=True)
        found = {output.name: answer.prob[:, 1:] for output, answer in answers if not output.labels}
        return self._by_output(found, "gives no number. Use predict or predict_proba")

    def familiarity(self, rows: Iterable[Any]) -> np.ndarray:
        """Return for each row the share of held-out rows that look less like the training rows."""
        self.check_familiarity(1)
        return np.asarray(self.respond(rows).familiarity)

    def check_familiarity(self, min_familiarity: float) -> None:
        """Refuse a least familiarity that is no share, or that this model cannot go by."""
        if not 0 <= min_familiarity <= 1:
            raise InputError(f"min_familiarity is {min_familiarity}. Give a share, such as 0.05.")
        if min_familiarity and not self.info.familiarity:
            raise InputError(
                f"This model of {self.task!r} gives no familiarity. Export it again, from the run "
                "that trained it: mtl export RUN --out FILE"
            )

    def _by_output(self, found: dict[str | None, np.ndarray], otherwise: str) -> Any:
        if not found:
            raise InputError(f"The model of {self.task!r} {otherwise}.")
        return found if self.is_table else found[None]

    def answers(self, rows: Iterable[Any]) -> list[Answer]:
        """Return what each of `outputs` says about the rows, which are given as to `predict`."""
        return self.respond(rows).answers

    def respond(self, rows: Iterable[Any]) -> Response:
        """Return those answers, with each row's familiarity."""
        if isinstance(rows, str):
            raise InputError("Give a list of rows, not one string: predict([text]).")
        found = texts_in(rows, self.info.columns, self.input.names, self.features)
        checked = (self._checked(row, number) for number, row in enumerate(found))
        run = self._by_length if self.pads else self._respond
        parts = [run(batch) for batch in batches(checked, lambda row: row)]
        if parts:
            return Response.joined(parts)
        answers = [
            x.objective.answer(np.zeros((0, x.objective.width(x.labels)), np.float32))
            for x in self.outputs
        ]
        return Response(answers, np.zeros(0, np.float32) if self.info.familiarity else None)

    def cells_of(self, rows: Sequence[Cells], features: Sequence[str]) -> list[Cells]:
        """Return rows that have these features with its own instead. Those they lack are empty."""
        sides = self.input.sides
        places = {name: sides + number for number, name in enumerate(features)}
        return [
            (*row[:sides], *(row[places[name]] if name in places else "" for name in self.features))
            for row in rows
        ]

    def _by_length(self, rows: Sequence[Cells]) -> Response:
        """Where a batch is padded to its longest text, rows of a length go together."""
        sizes = np.array([max(map(len, row)) for row in rows])
        waiting = np.argsort(-sizes, kind="stable")
        order = np.argsort(waiting)
        room = PADDED_CHARACTERS if self.info.backbone else 4 * PADDED_CHARACTERS
        parts = []
        while len(waiting):
            count = max(room // max(sizes[waiting[0]], 1), 1)
            parts.append(self._respond([rows[row] for row in waiting[:count]]))
            waiting = waiting[count:]
        return Response.joined(parts).where(order)

    def _checked(self, texts: tuple[Any, ...], number: int) -> Cells:
        if len(texts) != self.input.sides + len(self.features) or not all(
            isinstance(text, str) for text in texts
        ):
            wanted = "a pair of strings" if self.pair else "a string"
            if self.features:
                wanted += f", with the features {some(self.features, 10)}"
            row = texts[0] if len(texts) == 1 else texts
            raise InputError(f"Row {number} is {row!r:.60}, but {self.task!r} takes {wanted}.")
        # The tokenizer ignores lone surrogates, but they could not even be encoded.
        return tuple(t if t.isascii() else t.encode(errors="ignore").decode() for t in texts)


def shortened(model: Model, text: str) -> list[tuple[str, str | None]]:
    """Return the stretches of `text` that the model reads, each with its word if it is one."""
    if model.info.fields and "\n" in text:
        fields = fields_in(text, model.info.fields)
        return [x for field in fields for x in (*_shortened(model, field), ("\n", None))][:-1]
    return _shortened(model, text)


def _shortened(model: Model, text: str) -> list[tuple[str, str | None]]:
    if not model.info.backbone:
        return [(f"{word[:KEY_LENGTH]} ", word) for word in model.tokenizer(text)]
    # A transformer also reads case, accents and spacing. A word has a space before it at most.
    return head_and_tail(model.tokenizer.spans(text), 4 * model.tokenizer.max_tokens)


def batches(
    items: Iterable[_Item],
    texts_of: Callable[[_Item], Texts],
    ends_batch: Callable[[_Item], bool] = lambda _: False,
) -> Iterator[list[_Item]]:
    """Yield lists of consecutive items, few enough and short enough to be predicted together."""
    batch: list[_Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += sum(map(len, texts_of(item)))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS or ends_batch(item):
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch

"""Running a model on onnxruntime, without TensorFlow: an ONNX export, or a sealed graph's twin."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtl.core.cells import each_field
from mtl.core.task import Cells, Texts
from mtl.errors import InputError
from mtl.runtime.constants import Sealed
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model, Response, not_a_model
from mtl.runtime.seal import Seal
from mtl.runtime.session import Session
from mtl.runtime.travel import once_in_a_process
from mtl.text.features import feature_values
from mtl.text.inputs import CHARACTERS, FEATURE_VALUES, PIECE_INPUTS, of_field, word_inputs
from mtl.text.pieces import TOKENIZER, piece_tokenizer
from mtl.text.rows import Rows
from mtl.text.vocabulary import Vocabulary


class _Opened(NamedTuple):
    session: Session
    meta: Any
    vocabulary: Vocabulary
    tokenizer: bytes  # a backbone's tokenizer.json


def _open_file(content: bytes) -> _Opened:
    session = Session(content, {})
    words = json.loads(session.metadata["vocabulary"])
    return _Opened(
        session=session,
        meta=json.loads(session.metadata["meta"]),
        vocabulary=Vocabulary(
            np.array(words["keys"], np.int64), np.array(words["stems"], np.int32)
        ),
        tokenizer=session.metadata.get("tokenizer.json", "").encode(),
    )


def _open_twin(sealed: Sealed, path: Path) -> _Opened:
    names = Seal.from_json(sealed.seal, path).twin_weights or []
    session = Session(sealed.twin(), {name: sealed.constant(name) for name in names})
    return _Opened(
        session=session,
        meta=sealed.meta,
        vocabulary=sealed.vocabulary,
        tokenizer=session.metadata.get("tokenizer.json", "").encode(),
    )


class OnnxModel(Model):
    """Tokenizes in Python, and runs all the rest on onnxruntime.

    `source` is an ONNX file's content, or a sealed graph that has a twin. `path` is for errors.
    """

    pads = True

    def __init__(self, source: bytes | Sealed, path: Path) -> None:
        self._source = source
        self._path = path
        try:
            opened = _open_file(source) if isinstance(source, bytes) else _open_twin(source, path)
            super().__init__(ExportMeta.from_json(opened.meta, path))
            self._pieces = None
            if self.info.backbone:
                definition = np.frombuffer(opened.tokenizer, np.uint8)
                self._pieces = piece_tokenizer({TOKENIZER: definition}, self.info.backbone)
        except (InputError, ImportError):
            raise
        except Exception as error:  # onnxruntime's errors have no common base
            raise not_a_model(
                path, f"it is cut short, or another's: {type(error).__name__}"
            ) from None
        self._session = opened.session
        self._vocabulary = opened.vocabulary

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        digest = hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else source.digest
        return once_in_a_process, (digest, OnnxModel, source, self._path)

    def _text_inputs(self, texts: Sequence[Texts], field: int | None) -> dict[str, np.ndarray]:
        """Return the inputs for the whole text or for a field, as far as the graph has them."""
        wanted = self._session.inputs

        def name(input: str) -> str:
            return input if field is None else of_field(input, field)

        rows = Rows.from_texts(texts, self.tokenizer, self._vocabulary)
        if name(CHARACTERS) in wanted:
            rows = rows.spelled(texts, self.tokenizer)
        found = word_inputs(rows)
        if self._pieces and name(PIECE_INPUTS[0]) in wanted:
            found |= zip(PIECE_INPUTS, self._pieces.rows(texts).packed(), strict=True)
        return {name(input): value for input, value in found.items() if name(input) in wanted}

    def _respond(self, rows: Sequence[Cells]) -> Response:
        sides = self.input.sides
        feed = self._text_inputs([row[:sides] for row in rows], None)
        for number, field in enumerate(each_field(rows, self.info.fields or 0)):
            feed |= self._text_inputs(field, number)
        if FEATURE_VALUES in self._session.inputs:
            cells = [row[sides:] for row in rows]
            feed[FEATURE_VALUES] = feature_values(self.info.features or (), cells)
        return self._response(self._session.run(self._tensors, feed))

"""Running an ONNX export on onnxruntime, without TensorFlow."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.cells import each_field
from mtl.core.task import Cells, Texts
from mtl.errors import InputError, require_extra
from mtl.runtime.forks import keep_in_forks
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model, Response, not_a_model
from mtl.text.features import feature_values
from mtl.text.inputs import CHARACTERS, FEATURE_VALUES, PIECE_INPUTS, of_field, word_inputs
from mtl.text.pieces import TOKENIZER, piece_tokenizer
from mtl.text.rows import Rows
from mtl.text.vocabulary import Vocabulary


class OnnxModel(Model):
    """An ONNX export, with the tokenizer that its metadata describes."""

    pads = True

    def __init__(self, content: bytes, path: Path) -> None:
        require_extra("onnx", "onnxruntime")
        self._content = content
        self._path = path
        try:
            self._start()
            properties = self._session.get_modelmeta().custom_metadata_map
            super().__init__(ExportMeta.from_json(json.loads(properties["meta"]), path))
            words = json.loads(properties["vocabulary"])
            self._vocabulary = Vocabulary(
                np.array(words["keys"], np.int64), np.array(words["stems"], np.int32)
            )
            self._pieces = None
            if self.info.backbone:
                definition = np.frombuffer(properties["tokenizer.json"].encode(), np.uint8)
                self._pieces = piece_tokenizer({TOKENIZER: definition}, self.info.backbone)
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors have no common base
            raise not_a_model(
                path, f"it is cut short, or another's: {type(error).__name__}"
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxModel, (self._content, self._path)

    def _start(self) -> None:
        # Its thread for reporting to its makers would keep a forked child from ever ending.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import joblib
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = joblib.cpu_count()  # it would count cores that it cannot use
        self._session = onnxruntime.InferenceSession(
            self._content, options, ["CPUExecutionProvider"]
        )
        # In a file of format version 2, `characters` has a default, and so is listed apart.
        inputs = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        self._inputs = {entry.name for entry in inputs}
        self._process = os.getpid()
        keep_in_forks(self._session)

    def _text_inputs(self, texts: Sequence[Texts], field: int | None) -> dict[str, np.ndarray]:
        """Return the inputs for the whole text or for a field, as far as the graph has them."""

        def name(input: str) -> str:
            return input if field is None else of_field(input, field)

        rows = Rows.from_texts(texts, self.tokenizer, self._vocabulary)
        if name(CHARACTERS) in self._inputs:
            rows = rows.spelled(texts, self.tokenizer)
        found = word_inputs(rows)
        if self._pieces and name(PIECE_INPUTS[0]) in self._inputs:
            found |= zip(PIECE_INPUTS, self._pieces.rows(texts).packed(), strict=True)
        return {name(input): value for input, value in found.items() if name(input) in self._inputs}

    def _respond(self, rows: Sequence[Cells]) -> Response:
        if self._process != os.getpid():  # a forked child lacks the session's threads
            self._start()
        sides = self.input.sides
        feed = self._text_inputs([row[:sides] for row in rows], None)
        for number, field in enumerate(each_field(rows, self.info.fields or 0)):
            feed |= self._text_inputs(field, number)
        if FEATURE_VALUES in self._inputs:
            cells = [row[sides:] for row in rows]
            feed[FEATURE_VALUES] = feature_values(self.info.features or (), cells)
        names = self._tensors
        return self._response(dict(zip(names, self._session.run(names, feed), strict=True)))

"""Running an ONNX export on onnxruntime, without TensorFlow."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtl.core.task import Texts
from mtl.errors import InputError, require_extra
from mtl.runtime.forks import keep_in_forks
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model, not_a_model
from mtl.text.inputs import CHARACTERS, PIECE_INPUTS, word_inputs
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
        self._reads_characters = CHARACTERS in [entry.name for entry in inputs]
        self._process = os.getpid()
        keep_in_forks(self._session)

    def _probabilities(self, rows: Sequence[Texts]) -> np.ndarray:
        if self._process != os.getpid():  # a forked child lacks the session's threads
            self._start()
        ids = Rows.from_texts(rows, self.tokenizer, self._vocabulary)
        if self._reads_characters:
            ids = ids.spelled(rows, self.tokenizer)
        feed = word_inputs(ids)
        if self._pieces:
            feed |= zip(PIECE_INPUTS, self._pieces.rows(rows).packed(), strict=True)
        return self._session.run(["prob"], feed)[0]

"""The header of a kept model's file. Reading it starts no TensorFlow."""

from pathlib import Path
from typing import Any

from mtl.core.outline import Outline
from mtl.core.stored import Stored, key
from mtl.core.task import Input
from mtl.encoders.encoder import Encoder
from mtl.encoders.kinds import ENCODERS
from mtl.files import Arrays, check_version, damaged, read_arrays
from mtl.model.upgrade import upgraded
from mtl.network.architecture import Cnns
from mtl.runtime.meta import Origin
from mtl.text.features import Feature

FORMAT_VERSION = 3
VOCABULARY = ("keys", "stems")  # the arrays that hold it


class KeptHeader(Stored):
    """A kept model without its arrays."""

    version = FORMAT_VERSION
    task: str = key("task")
    input: Input = key("input")
    columns: dict[str, Any] = key("columns")
    origin: Origin = key("origin")
    tokenizer: dict[str, Any] = key("tokenizer")
    outline: Outline = key("outline")
    is_table: bool = key("table", False)
    fields: int = key("fields", 1)
    features: list[Feature] = key("features", [])
    # The file beside it that has the encoder's arrays and the vocabulary. A pickle has them itself.
    words: str | None = key("words", None)
    # If that file lacks a backbone's frozen weights, which the run's records have: their hash.
    frozen: str | None = key("frozen", None)

    def encoder(self, arrays: Arrays | None = None) -> Encoder:
        """Return the encoder of a whole model. Without `arrays`, it has no weights."""
        assert self.outline.encoder is not None
        return self.outline.encoder.module(ENCODERS, arrays)

    def cnns(self) -> Cnns:
        """Return the CNNs of a whole model, without their weights."""
        assert self.outline.cnns is not None
        return self.outline.cnns.module([Cnns])


def current(header: Any, arrays: Arrays, source: Path | str) -> tuple[KeptHeader, Arrays]:
    """Return a stored model of any format version as one of this version."""
    check_version(header, FORMAT_VERSION, source)
    if header["format_version"] < FORMAT_VERSION:
        try:
            header, arrays = upgraded(header, arrays)
        except (KeyError, TypeError) as error:
            raise damaged(source, error) from error
    return KeptHeader.from_json(header, source), arrays


def read_kept(path: Path) -> tuple[KeptHeader, Arrays]:
    """Return a kept model's header, and its arrays other than those in the file of `words`."""
    arrays, header = read_arrays(path)
    return current(header, arrays, path)

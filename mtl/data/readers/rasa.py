"""Rasa's training data in YAML: each intent's examples, without their entities' markup."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mtl.config.safe_yaml import parse_yaml
from mtl.core.cells import cell_of
from mtl.data.readers.decoding import open_text
from mtl.data.readers.table import Record, Table
from mtl.errors import InputError

# [text](entity), [text]{"entity": ...} and [text][{"entity": ...}, ...]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\}\s*\])")


def read_rasa(path: Path, encoding: str) -> Table:
    """Return a table of the file's examples, with the columns `text` and `intent`."""
    with open_text(path, encoding) as file:
        document, places = parse_yaml(file.read(), str(path))
    if not isinstance(document, dict) or not isinstance(document.get("nlu"), list):
        raise InputError(f"{path}:1: `nlu` must be a list of intents, each with its `examples`.")

    def records() -> Iterator[Record]:
        for number, entry in enumerate(document["nlu"]):
            # The other entries are synonyms and the like.
            if isinstance(entry, dict) and "intent" in entry:
                place = places.get(("nlu", str(number), "examples"), ":1")
                first_line = int(place.rpartition(":")[2])
                for line, text, fault in _examples(entry.get("examples"), first_line):
                    cells = [_ENTITY.sub(r"\1", text), cell_of(entry["intent"])]
                    yield Record(line, cells, fault)

    return Table("Rasa", records(), ["text", "intent"])


def _examples(examples: Any, line: int) -> Iterator[tuple[int, str, str]]:
    """Yield the line, the text and any fault of an intent's examples, which start at `line`.

    They are a block of lines, or a list whose items have a `text` beside their metadata.
    """
    if isinstance(examples, list):
        for item in examples:
            yield line, cell_of(item.get("text") if isinstance(item, dict) else item), ""
        return
    for number, text in enumerate(cell_of(examples).split("\n"), line + 1):
        if text.strip().startswith("-"):
            yield number, text.strip()[1:], ""
        elif text.strip():  # Rasa skips it too
            yield number, text, "an example must begin with `- `"

"""What a finished run hands on to one that starts from it. Its corpora and shards are not read."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import encoder_name
from mtl.corpora.splits import Seen
from mtl.errors import InputError
from mtl.files import DamagedFile, read_arrays, require_file
from mtl.runs.folder import WORDS, RunFolder
from mtl.text.vocabulary import RESERVED


class EarlierRun:
    def __init__(self, path: str) -> None:
        self.folder = RunFolder(Path(path))
        require_file(self.folder.path)
        self.state = self.folder.finished_state()
        self.pinned: dict[str, Any] = self.state["pinned"]
        self.tasks: list[str] = self.state["tasks"]

    def kept(self, task: str) -> Path:
        return self.folder.kept(task, self.pinned["train"]["metric"])

    @cached_property
    def headers(self) -> dict[str, Any]:
        return {task: read_arrays(self.kept(task), [])[1] for task in self.tasks}

    @cached_property
    def base(self) -> str:
        """The task that gives the embedding and the shared encoder.

        Tasks keep weights from different steps. These are the ones that most of them kept.
        """
        own = {t: h for t, h in self.headers.items() if t not in self.state["carried"]}
        shared = {t: h for t, h in own.items() if "shared" in h["shape"]["encoders"]} or own
        votes = Counter(header["words"] for header in shared.values())
        return max(shared, key=lambda t: (votes[shared[t]["words"]], t == self.pinned["target"]))

    @property
    def shares(self) -> bool:
        return "shared" in self.headers[self.base]["shape"]["encoders"]

    @property
    def aligner(self) -> str | None:
        """The task that gives the shared alignment taps: `base` if it can."""
        for task in (self.base, *self.tasks):
            shape = self.headers[task]["shape"]
            if shape["pairs"] == "aligned" and "shared" in shape["encoders"]:
                return task
        return None

    @property
    def has_encoder_vectors(self) -> bool:
        inherited = self.state.get("inherited", {}).get("encoder_vectors", False)
        return inherited or encoder_name(self.pinned["vectors"]["source"]) is not None

    def embedding(self) -> tuple[list[str], np.ndarray]:
        """The words without the reserved ones, and the trained table with them."""
        arrays = self.kept(self.base).with_name(self.headers[self.base]["words"])
        table, path = (
            read_arrays(arrays, ["embedding"])[0]["embedding"],
            self.folder.records / WORDS,
        )
        words = path.read_text("utf-8", "replace").split("\n")[:-1] if path.exists() else []
        if len(words) != len(table):
            raise DamagedFile(f"{path} is missing or damaged. Restore it from a copy.")
        return words[len(RESERVED) :], table

    def seen(self) -> Seen:
        return self.folder.seen()

    def refuse_names(self, tasks: list[str]) -> None:
        folded = set(map(str.casefold, self.tasks))
        if again := [task for task in tasks if task.casefold() in folded]:
            raise InputError(
                f"{self.folder.path} already has the task {again[0]!r}, which train.freeze_shared "
                "keeps as it is. Leave its rows out with `where`, or train without freezing."
            )

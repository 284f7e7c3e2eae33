"""What a finished run hands on to one that starts from it. Its corpora and shards are not read."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtl.config.load import encoder_name
from mtl.data.records.manifest import WORDS
from mtl.encoders.transformer import Transformer
from mtl.errors import InputError
from mtl.files import Arrays, DamagedFile, arrays_hash, copy_file, read_arrays, require_file
from mtl.network.architecture import Architecture
from mtl.runs.folder import BEFORE_REFIT, HELD_OUT, RunFolder
from mtl.runs.state import Inheritance
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import RESERVED


class EarlierRun:
    def __init__(self, path: str) -> None:
        self.folder = RunFolder(Path(path))
        require_file(self.folder.path)
        self.state = self.folder.finished_state()
        self.pinned, self.tasks = self.state.pinned, self.state.tasks

    @cached_property
    def headers(self) -> dict[str, Any]:
        return {task: read_arrays(self.folder.before_refit(task), [])[1] for task in self.tasks}

    def shape(self, task: str) -> Architecture:
        return Architecture.from_json(self.headers[task]["shape"])

    @cached_property
    def base(self) -> str:
        """The task that gives the word table and the shared encoder.

        Tasks keep weights from different steps. These are the ones that most of them kept.
        """
        own = {t: h["words"] for t, h in self.headers.items() if t not in self.state.carried}
        shared = {t: words for t, words in own.items() if "shared" in self.shape(t).encoders} or own
        votes = Counter(shared.values())
        return max(shared, key=lambda task: (votes[shared[task]], task == self.pinned["target"]))

    @property
    def shares(self) -> bool:
        return "shared" in self.shape(self.base).encoders

    @property
    def aligner(self) -> str | None:
        """The task that gives the shared alignment taps: `base` if it can."""
        tasks = (self.base, *self.tasks)
        return next((t for t in tasks if "shared_alignment" in self.shape(t).parts()), None)

    def inheritance(self) -> Inheritance:
        source = self.pinned["vectors"]["source"]
        encoded = self.state.inherited.encoder_vectors or encoder_name(source)
        return Inheritance(encoder_vectors=bool(encoded), alignment=self.aligner is not None)

    @property
    def _word_arrays(self) -> Path:
        return self.folder.kept(self.base).with_name(self.headers[self.base]["words"])

    def backbone(self) -> tuple[Transformer, Arrays]:
        """Its transformer as the run left it, fine-tuned or not."""
        shape, arrays = self.shape(self.base).transformer, read_arrays(self._word_arrays)[0]
        assert shape is not None
        weights = {name: array for name, array in arrays.items() if name.startswith("backbone/")}
        fingerprint = arrays_hash(weights) if shape.tuned else shape.fingerprint
        return replace(shape, fingerprint=fingerprint, tuned=0), weights

    def embedding(self) -> tuple[list[str], np.ndarray]:
        """The words without the reserved ones, and the trained table with them."""
        # On a transformer only the n-grams read words, and the table is never used.
        name = "keys" if self.shape(self.base).transformer else "embedding"
        path, table = self.folder.records / WORDS, read_arrays(self._word_arrays, [name])[0][name]
        table = np.zeros((len(table), self.pinned["vectors"]["dim"])) if name == "keys" else table
        words = path.read_text("utf-8", "replace").split("\n")[:-1] if path.exists() else []
        if len(words) != len(table):
            raise DamagedFile(f"{path} is missing or damaged. Restore it from a copy.")
        tokenizer = Tokenizer.from_json(self.headers[self.base]["tokenizer"])
        return list(map(tokenizer.token_of, words[len(RESERVED) :])), table

    def refuse_names(self, tasks: list[str]) -> None:
        folded = set(map(str.casefold, self.tasks))
        if again := [task for task in tasks if task.casefold() in folded]:
            raise InputError(
                f"{self.folder.path} already has the task {again[0]!r}, which train.freeze_shared "
                "keeps as it is. Leave its rows out with `where`, or train without freezing."
            )

    def copy_models(self, run: RunFolder) -> set[Path]:
        """Returns the copies. That by the run's first metric is the one that was exported."""
        copies: dict[Path, Path] = {}
        for task in self.tasks:
            for number, metric in enumerate(run.state().metrics):
                same = number > 0 and metric in self.state.metrics
                source = self.folder.kept(task, metric if same else None)
                target = run.kept(task, metric)
                for suffix in (".npz", BEFORE_REFIT, HELD_OUT):
                    if source.with_suffix(suffix).exists():
                        copies[target.with_suffix(suffix)] = file = source.with_suffix(suffix)
                        if words := read_arrays(file, [])[1].get("words"):
                            copies[target.with_name(words)] = source.with_name(words)
        for target, source in copies.items():
            copy_file(source, target)
        return set(copies)

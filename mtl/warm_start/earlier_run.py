"""What a finished run hands on to one that starts from it. Its corpora and shards are not read."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mtl.config.load import encoder_name
from mtl.data.records.manifest import WORDS
from mtl.encoders.transformer import Transformer
from mtl.encoders.word_table import EMBEDDING
from mtl.errors import InputError
from mtl.files import DamagedFile, arrays_hash, copy_file, read_arrays, require_file
from mtl.model.common_arrays import read_common
from mtl.model.header import KeptHeader, read_kept
from mtl.network.architecture import SHARED, Cnns
from mtl.runs.folder import BEFORE_REFIT, HELD_OUT, RunFolder
from mtl.runs.state import Inheritance
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import RESERVED


class EarlierRun:
    """The finished run in the folder `path`. Reading it starts no TensorFlow."""

    def __init__(self, path: str) -> None:
        self.folder = RunFolder(Path(path))
        require_file(self.folder.path)
        self.state = self.folder.finished_state()
        self.pinned = self.state.pinned
        self.tasks = self.state.tasks

    @cached_property
    def headers(self) -> dict[str, KeptHeader]:
        """Each task's model as it was before any refit, without its weights."""
        found = {task: read_kept(self.folder.before_refit(task))[0] for task in self.tasks}
        if any(header.outline.cnns is None for header in found.values()):
            raise InputError(
                f"{self.folder.path} was learnt without dev rows, and has no network to start "
                "from. Train without `start_from` (--from): the labels' names count in any run."
            )
        return found

    def _shares(self, task: str) -> bool:
        return SHARED in self.headers[task].cnns().names

    @cached_property
    def base(self) -> str:
        """The task that gives the encoder and the shared CNN.

        Tasks keep weights from different steps. These are the ones that most of them kept.
        """
        own = [task for task in self.tasks if task not in self.state.carried]
        offered = [task for task in own if self._shares(task)] or own
        votes = Counter(self.headers[task].words for task in offered)
        target = self.pinned["target"]
        return max(offered, key=lambda task: (votes[self.headers[task].words], task == target))

    @property
    def cnns(self) -> Cnns:
        """The CNNs of `base`, without their weights."""
        return self.headers[self.base].cnns()

    @property
    def shares(self) -> bool:
        """Whether it has a shared CNN."""
        return self._shares(self.base)

    @property
    def aligner(self) -> str | None:
        """The task that gives the shared weights for aligned pairs: `base` if it can."""
        for task in (self.base, *self.tasks):
            if self._shares(task) and self.headers[task].cnns().aligned:
                return task
        return None

    @property
    def transformer(self) -> Transformer | None:
        """Its transformer without the weights, if it has one."""
        encoder = self.headers[self.base].encoder()
        return encoder if isinstance(encoder, Transformer) else None

    def inheritance(self) -> Inheritance:
        """Return what a run that starts from it has to remember of it."""
        source = self.pinned["vectors"]["source"]
        encoded = self.state.inherited.encoder_vectors or encoder_name(source)
        return Inheritance(encoder_vectors=bool(encoded), alignment=self.aligner is not None)

    @property
    def _words_file(self) -> Path:
        return self.folder.kept(self.base).with_name(str(self.headers[self.base].words))

    def backbone(self, max_tokens: int) -> Transformer:
        """Return its transformer as the run left it, frozen anew, to read up to so many tokens."""
        header = self.headers[self.base]
        transformer = header.encoder(read_common(self.folder.kept(self.base), header))
        assert isinstance(transformer, Transformer)
        if transformer.tuned:
            fingerprint = arrays_hash(transformer.weights)
            transformer = replace(transformer, fingerprint=fingerprint, tuned=0)
        return transformer.reading_up_to(max_tokens)

    def embedding(self) -> tuple[list[str], np.ndarray]:
        """Return its words without the reserved ones, and its trained table with them."""
        if self.transformer is None:
            table = read_arrays(self._words_file, [EMBEDDING])[0][EMBEDDING]
        else:  # only the n-grams read words, and the table is never used
            keys = read_arrays(self._words_file, ["keys"])[0]["keys"]
            table = np.zeros((len(keys), self.pinned["vectors"]["dim"]))
        path = self.folder.records / WORDS
        words = path.read_text("utf-8", "replace").split("\n")[:-1] if path.exists() else []
        if len(words) != len(table):
            raise DamagedFile(f"{path} is missing or damaged. Restore it from a copy.")
        tokenizer = Tokenizer.from_json(self.headers[self.base].tokenizer)
        return list(map(tokenizer.token_of, words[len(RESERVED) :])), table

    def refuse_names(self, tasks: list[str]) -> None:
        """Refuse new tasks that have the name of one of its own, which would be carried over."""
        folded = set(map(str.casefold, self.tasks))
        again = [task for task in tasks if task.casefold() in folded]
        if again:
            raise InputError(
                f"{self.folder.path} already has the task {again[0]!r}, which train.freeze_shared "
                "keeps as it is. Leave its rows out with `where`, or train without freezing."
            )

    def copy_models(self, run: RunFolder) -> set[Path]:
        """Copy its kept models into `run`, and return the copies.

        The copy by that run's first metric is the model that this one exported.
        """
        sources: dict[Path, Path] = {}  # by the copy
        for task in self.tasks:
            for number, metric in enumerate(run.state().metrics):
                same = number > 0 and metric in self.state.metrics
                kept = self.folder.kept(task, metric if same else None)
                sources |= _files_of(kept, run.kept(task, metric))
        for copy, source in sources.items():
            copy_file(source, copy)
        return set(sources)


def _files_of(kept: Path, copy: Path) -> dict[Path, Path]:
    """Return all the files of a kept model, each under the path that its copy will have."""
    sources = {}
    for suffix in (".npz", BEFORE_REFIT, HELD_OUT):
        file = kept.with_suffix(suffix)
        if file.exists():
            sources[copy.with_suffix(suffix)] = file
            _, header = read_arrays(file, [])
            if "words" in header:
                sources[copy.with_name(header["words"])] = kept.with_name(header["words"])
    return sources

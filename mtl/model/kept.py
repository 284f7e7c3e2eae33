"""A task's kept model: all that evaluating and exporting need, apart from the checkpoints."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mtl.backend import tf
from mtl.core.module import Weights
from mtl.core.outline import ArrayCollector, Outline
from mtl.core.task import Input
from mtl.data.records.source import RowSource
from mtl.encoders.encoder import Encoder
from mtl.encoders.feeders import Feeder, feeder_for
from mtl.encoders.kinds import ENCODERS
from mtl.files import Arrays, damaged, read_arrays, write_arrays
from mtl.model.header import VOCABULARY, KeptHeader, current, read_kept
from mtl.model.output import Output, Terms
from mtl.network.architecture import Cnns, Trunk
from mtl.network.batch import Batch, over_rows
from mtl.ops.quantise import quantise
from mtl.runtime.meta import ExportMeta, Origin
from mtl.text.rows import Rows
from mtl.text.tokenizer import Tokenizer
from mtl.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class KeptModel:
    """An encoder with the CNNs over it, and the outputs that read them."""

    task: str
    input: Input
    columns: dict[str, Any]  # the training file's column names, a hint for reading other files
    origin: Origin
    tokenizer: Tokenizer  # with the vocabulary, it gives the ids of the words
    vocabulary: Vocabulary
    encoder: Encoder | None  # these two are None only if none of the parts reads them
    cnns: Cnns | None
    outputs: tuple[Output, ...]

    @property
    def output(self) -> Output:
        """Its only output. A task has one column of labels."""
        (output,) = self.outputs
        return output

    @property
    def trunk(self) -> Trunk:
        """What the outputs have in common."""
        return Trunk(self.input, self.encoder, self.cnns)

    @property
    def spelled(self) -> bool:
        """Whether its rows need their characters."""
        return any(part.reads_characters for output in self.outputs for part in output.parts)

    @property
    def on_a_transformer(self) -> bool:
        """Whether it holds a pretrained encoder."""
        return self.encoder is not None and self.encoder.pretrained

    def meta(self) -> ExportMeta:
        """Return what an export of it says about itself."""
        objective = self.output.objective
        return ExportMeta(
            task=self.task,
            labels=self.output.labels,
            pair=self.input.pair,
            columns=self.columns,
            tokenizer=self.tokenizer.to_json(),
            origin=self.origin,
            objective=objective.name,
            thresholds=list(objective.thresholds) or None,
            backbone=None if self.encoder is None else self.encoder.description(),
        )

    # Answering

    def feeder(self, *, stored: bool) -> Feeder:
        """Return its encoder's feeder. An int8 model's vectors are never those of the store."""
        return feeder_for(self.encoder, stored=stored and not self.origin.int8)

    def logits(self, rows: Rows, feeder: Feeder) -> list[np.ndarray]:
        """Return each output's logits for these rows."""
        terms = [output.terms for output in self.outputs]
        return over_rows(_logits, self.trunk, feeder, rows, *terms)

    def probabilities(self, rows: Rows, feeder: Feeder) -> np.ndarray:
        """Return the only output's probabilities for these rows."""
        (logits,) = self.logits(rows, feeder)
        return self.output.objective.link(logits)

    def predict_splits(self, records: RowSource, splits: Sequence[str]) -> Arrays:
        """Return those probabilities for the rows of each of these splits that the task has."""
        feeder = self.feeder(stored=True)
        return {
            split: self.probabilities(records.rows(self.task, split, spelled=self.spelled), feeder)
            for split in splits
            if records.tasks[self.task].rows(split)
        }

    # Changed copies

    def with_outputs(self, *outputs: Output) -> Self:
        """Return a model with these outputs, and without what none of their parts reads."""
        parts = [part for output in outputs for part in output.parts]
        return replace(
            self,
            encoder=self.encoder if any(part.reads_encoder for part in parts) else None,
            cnns=self.cnns if any(part.reads_cnns for part in parts) else None,
            outputs=outputs,
        )

    def only(self, *kinds: str, bias: np.ndarray | None = None) -> Self:
        """Return a model of only these parts, at the weights that they have, and uncalibrated."""
        shares = {kind: self.output.shares[kind] for kind in kinds}
        return self.with_outputs(self.output.remixed(shares, bias))

    def with_origin(self, **changes: Any) -> Self:
        """Return a copy whose `origin` has these values."""
        return replace(self, origin=self.origin.model_copy(update=changes))

    def map_modules(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy in which `change` has replaced each module."""
        return replace(
            self,
            encoder=None if self.encoder is None else change(self.encoder),
            cnns=None if self.cnns is None else change(self.cnns),
            outputs=tuple(output.map_modules(change) for output in self.outputs),
        )

    def in_int8(self) -> Self:
        """Return a copy whose large weights have eight bits."""
        return self.map_modules(quantise).with_origin(int8=True)

    def sharing_arrays(self, other: "KeptModel") -> Self:
        """Return a copy that holds the other's arrays of the encoder, wherever they are equal."""
        if self.encoder is None or other.encoder is None:
            return self
        weights = dict(self.encoder.weights)
        for name, array in other.encoder.weights.items():
            if name in weights and np.array_equal(array, weights[name]):
                weights[name] = array
        return replace(self, encoder=self.encoder.with_weights(weights))

    # Storing

    def outline(self, collector: ArrayCollector) -> Outline:
        """Give its modules' arrays to the collector, and return the outline that names them."""
        return Outline(
            encoder=None if self.encoder is None else collector.add(self.encoder, ""),
            cnns=None if self.cnns is None else collector.add(self.cnns, "cnns/"),
            outputs=[
                output.store(collector, f"outputs/{number}/")
                for number, output in enumerate(self.outputs)
            ],
        )

    def stored(self) -> tuple[KeptHeader, Arrays]:
        """Return all that is stored of it."""
        collector = ArrayCollector({"keys": self.vocabulary.keys, "stems": self.vocabulary.stems})
        header = KeptHeader(
            task=self.task,
            input=self.input,
            columns=self.columns,
            origin=self.origin,
            tokenizer=self.tokenizer.to_json(),
            outline=self.outline(collector),
        )
        return header, collector.arrays

    def save(self, path: Path) -> Path:
        """Write it to `path`, but the encoder and the vocabulary to a file that this returns.

        That file is named by its content, so that the tasks of a run share it.
        """
        header, arrays = self.stored()
        of_encoder = header.outline.encoder.arrays.values() if header.outline.encoder else ()
        common = {name: arrays.pop(name) for name in [*sorted(of_encoder), *VOCABULARY]}
        digest = hashlib.sha256()
        for array in common.values():
            digest.update(array.data)
        header.words = f"words-{digest.hexdigest()[:16]}.npz"
        words = path.with_name(header.words)
        if not words.exists():
            write_arrays(words, common, {})
        write_arrays(path, arrays, header.to_json())
        return words

    @classmethod
    def load(cls, path: Path, like: "KeptModel | None" = None) -> Self:
        """Read what `save` wrote. Arrays that are equal to those of `like` are held only once."""
        header, arrays = read_kept(path)
        common, _ = read_arrays(path.with_name(str(header.words)))
        kept = cls._of(header, arrays | common, path)
        return kept if like is None else kept.sharing_arrays(like)

    @classmethod
    def restore(cls, header: dict[str, Any], arrays: Arrays, source: str) -> Self:
        """Return the model of a header as JSON and all its arrays, of any format version."""
        return cls._of(*current(header, arrays, source), source)

    @classmethod
    def _of(cls, header: KeptHeader, arrays: Arrays, source: Path | str) -> Self:
        try:
            trunk, outputs = modules_of(header.input, header.outline, arrays)
            vocabulary = Vocabulary(arrays["keys"], arrays["stems"])
        except (KeyError, ValueError) as error:
            raise damaged(source, error) from error
        return cls(
            task=header.task,
            input=header.input,
            columns=header.columns,
            origin=header.origin,
            tokenizer=Tokenizer.from_json(header.tokenizer),
            vocabulary=vocabulary,
            encoder=trunk.encoder,
            cnns=trunk.cnns,
            outputs=outputs,
        )


def modules_of(input: Input, outline: Outline, arrays: Weights) -> tuple[Trunk, tuple[Output, ...]]:
    """Return the trunk and the outputs of an outline, with their weights out of `arrays`."""
    encoder = None if outline.encoder is None else outline.encoder.module(ENCODERS, arrays)
    cnns = None if outline.cnns is None else outline.cnns.module([Cnns], arrays)
    outputs = tuple(Output.restore(output, arrays) for output in outline.outputs)
    return Trunk(input, encoder, cnns), outputs


def _logits(batch: Batch, *outputs: Terms) -> list[tf.Tensor]:
    return [terms.logits(batch) for terms in outputs]

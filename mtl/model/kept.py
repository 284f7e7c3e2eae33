"""A task's kept model: all that evaluating and exporting need, apart from the checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.backend import tf
from mtl.core.cells import each_field
from mtl.core.module import Weights
from mtl.core.objectives.kinds import stored_objective
from mtl.core.objectives.objective import Answer
from mtl.core.outline import ArrayCollector, Outline
from mtl.core.task import Cells, Input, Texts
from mtl.data.records.source import RowSource
from mtl.encoders.encoder import Encoder
from mtl.encoders.feeders import Feeder, feeder_for
from mtl.encoders.kinds import ENCODERS
from mtl.files import Arrays, damaged, write_arrays
from mtl.model.common_arrays import read_common, write_common
from mtl.model.familiarity import Familiarity
from mtl.model.header import VOCABULARY, KeptHeader, current, read_kept
from mtl.model.joint import Joint
from mtl.model.output import Output, Terms
from mtl.network.architecture import Cnns, Trunk
from mtl.network.batch import Batch, over_rows
from mtl.ops.quantise import quantise
from mtl.parts.part import Part
from mtl.runtime.familiarity import familiarity_of
from mtl.runtime.meta import ExportMeta, Origin, OutputMeta
from mtl.runtime.model import Response
from mtl.text.features import Feature, feature_values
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
    joints: tuple[Joint, ...] = ()
    familiarity: Familiarity | None = None  # it is fitted last, since it goes by the answers
    is_table: bool = False  # whether it gives its answers by the outputs' names
    fields: int = 1  # that a text has
    features: Sequence[Feature] = ()

    @property
    def asked(self) -> list[Output]:
        """The outputs whose answers it gives."""
        return [output for output in self.outputs if not output.hidden]

    @property
    def output(self) -> Output:
        """The only output of a model that is no table's."""
        (output,) = self.asked
        return output

    @property
    def parts(self) -> list[Part]:
        """The parts of all its outputs."""
        return [part for output in self.outputs for part in output.parts]

    @property
    def reads_fields(self) -> bool:
        """Whether any of its parts reads a field by itself."""
        return any(part.field is not None for part in self.parts)

    @property
    def encoded_fields(self) -> list[int]:
        """The fields that its encoder reads by themselves."""
        return sorted({p.field for p in self.parts if p.reads_encoder and p.field is not None})

    @property
    def reads_features(self) -> bool:
        """Whether its features have any values."""
        return any(feature.width for feature in self.features)

    @property
    def trunk(self) -> Trunk:
        """What the outputs have in common."""
        return Trunk(self.input, self.encoder, self.cnns)

    @property
    def spelled(self) -> bool:
        """Whether its rows need their characters."""
        return any(part.reads_characters for part in self.parts)

    @property
    def on_a_transformer(self) -> bool:
        """Whether it holds a pretrained encoder."""
        return self.encoder is not None and self.encoder.pretrained

    def meta(self) -> ExportMeta:
        """Return what an export of it says about itself."""
        together = {name for joint in self.joints for name in joint.outputs}
        outputs = [
            OutputMeta(
                name=output.name if self.is_table else None,
                labels=output.labels,
                columns=output.columns or self.columns,
                metric=output.metric,
                joint=output.name in together or None,
                **stored_objective(output.objective),
            )
            for output in self.asked
        ]
        own = {"labels": [], "columns": self.columns, "outputs": outputs}
        return ExportMeta(
            **(own if self.is_table else dict(outputs[0])),
            task=self.task,
            pair=self.input.pair,
            tokenizer=self.tokenizer.to_json(),
            origin=self.origin,
            fields=self.fields if self.fields > 1 else None,
            features=list(self.features) or None,
            backbone=None if self.encoder is None else self.encoder.description(),
            familiarity=None if self.familiarity is None else self.familiarity.rows,
        )

    # Answering

    def feeder(self, *, stored: bool) -> Feeder:
        """Return its encoder's feeder. An int8 model's vectors are never those of the store."""
        return feeder_for(self.encoder, stored=stored and not self.origin.int8)

    def tokenized(self, texts: Sequence[Texts], *, encoded: bool = True) -> Rows:
        """Return the texts as rows. Unless they are to be `encoded`, they get only their words."""
        rows = Rows.from_texts(texts, self.tokenizer, self.vocabulary)
        return self.encoder.tokenize(rows, texts) if encoded and self.encoder else rows

    def completed(self, rows: Rows, cells: Sequence[Cells]) -> Rows:
        """Return tokenized rows with all else that it reads of their cells."""
        sides = self.input.sides
        texts = [row[:sides] for row in cells]
        if self.spelled:
            rows = rows.spelled(texts, self.tokenizer)
        if self.reads_fields:
            fields = []
            for number, field in enumerate(each_field(texts, self.fields)):
                own = self.tokenized(field, encoded=number in self.encoded_fields)
                fields.append(own.spelled(field, self.tokenizer) if self.spelled else own)
            rows = replace(rows, fields=tuple(fields))
        if self.reads_features:
            values = feature_values(self.features, [row[sides:] for row in cells])
            rows = replace(rows, features=values)
        return rows

    def rows(self, records: RowSource, split: str, most: int | None = None) -> Rows:
        """Return a split's rows, or the first `most`, with all that it reads of them."""
        rows = records.rows(self.task, split, most)
        return self.completed(rows, records.cells(self.task, split, most))

    def logits(self, rows: Rows, feeder: Feeder) -> list[np.ndarray]:
        """Return each output's logits for these rows."""
        terms = [output.terms for output in self.outputs]
        return over_rows(_logits, self.trunk, feeder, rows, *terms)

    def decode(self, logits: Sequence[np.ndarray]) -> list[Answer]:
        """Return the answers of the outputs that are `asked`, from the logits of all."""
        named = {output.name: own for output, own in zip(self.outputs, logits, strict=True)}
        together = {
            k: answer for joint in self.joints for k, answer in joint.answers(named).items()
        }
        return [
            together.get(x.name) or x.objective.answer(x.objective.link(named[x.name]))
            for x in self.asked
        ]

    def answers(self, rows: Rows, feeder: Feeder) -> list[Answer]:
        """Return those answers for these rows."""
        return self.decode(self.logits(rows, feeder))

    def probabilities(self, answers: Sequence[Answer]) -> list[np.ndarray]:
        """Return the `prob` of those answers whose outputs have labels."""
        return [answer.prob for x, answer in zip(self.asked, answers, strict=True) if x.labels]

    def respond(self, rows: Rows, feeder: Feeder) -> Response:
        """Return the answers for these rows, with their familiarity if it gives one."""
        if self.familiarity is None:
            return Response(self.answers(rows, feeder), None)
        terms = [output.terms for output in self.outputs]
        likeness, logits = over_rows(_both, self.trunk, feeder, rows, self.familiarity, *terms)
        answers = self.decode(logits)
        weights = {name: np.asarray(array) for name, array in self.familiarity.weights.items()}
        return Response(answers, familiarity_of(weights, likeness, self.probabilities(answers)))

    def predict_splits(self, records: RowSource, splits: Sequence[str]) -> dict[str, list[Answer]]:
        """Return them for the rows of each of these splits that the task has."""
        feeder = self.feeder(stored=True)
        return {
            split: self.answers(self.rows(records, split), feeder)
            for split in splits
            if records.tasks[self.task].rows(split)
        }

    # Changed copies

    def with_outputs(self, *outputs: Output) -> Self:
        """Return a model with these outputs, and without what none of their parts reads.

        It has no familiarity, which was calibrated for other answers.
        """
        parts = [part for output in outputs for part in output.parts]
        return replace(
            self,
            encoder=self.encoder if any(part.reads_encoder for part in parts) else None,
            cnns=self.cnns if any(part.reads_cnns for part in parts) else None,
            outputs=outputs,
            familiarity=None,
        )

    def only(self, *kinds: str, with_bias: bool = False) -> Self:
        """Return a model of only these parts, at the weights that they have, and uncalibrated."""
        outputs = (
            x.remixed({kind: x.shares[kind] for kind in kinds}, x.bias if with_bias else None)
            for x in self.outputs
        )
        return self.with_outputs(*outputs)

    def of_output(self, name: str) -> Self:
        """Return one of a table's outputs as a model of its own, which answers as it does here."""
        joints = tuple(joint for joint in self.joints if name in joint.outputs)
        needed = {name, *(other for joint in joints for other in joint.outputs)}
        outputs = [replace(x, hidden=x.name != name) for x in self.outputs if x.name in needed]
        return replace(self, joints=joints, is_table=False).with_outputs(*outputs)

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
            joints=[collector.add(x, f"joints/{number}/") for number, x in enumerate(self.joints)],
            familiarity=collector.add(self.familiarity, "familiarity/")
            if self.familiarity
            else None,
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
            is_table=self.is_table,
            fields=self.fields,
            features=list(self.features),
        )
        return header, collector.arrays

    def save(self, path: Path) -> Path:
        """Write it to `path`, but the encoder and the vocabulary to a file that this returns."""
        header, arrays = self.stored()
        of_encoder = header.outline.encoder.arrays.values() if header.outline.encoder else ()
        common = {name: arrays.pop(name) for name in [*sorted(of_encoder), *VOCABULARY]}
        words = write_common(path, header, self.encoder, common)
        write_arrays(path, arrays, header.to_json())
        return words

    @classmethod
    def load(cls, path: Path, like: "KeptModel | None" = None) -> Self:
        """Read what `save` wrote. Arrays that are equal to those of `like` are held only once."""
        header, arrays = read_kept(path)
        kept = cls._of(header, arrays | read_common(path, header), path)
        return kept if like is None else kept.sharing_arrays(like)

    @classmethod
    def restore(cls, header: dict[str, Any], arrays: Arrays, source: str) -> Self:
        """Return the model of a header as JSON and all its arrays, of any format version."""
        return cls._of(*current(header, arrays, source), source)

    @classmethod
    def _of(cls, header: KeptHeader, arrays: Arrays, source: Path | str) -> Self:
        try:
            trunk, outputs, joints, familiarity = modules_of(header.input, header.outline, arrays)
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
            joints=joints,
            familiarity=familiarity,
            is_table=header.is_table,
            fields=header.fields,
            features=header.features,
            outputs=outputs,
        )


class Modules(NamedTuple):
    """All that a model computes with."""

    trunk: Trunk
    outputs: tuple[Output, ...]
    joints: tuple[Joint, ...]
    familiarity: Familiarity | None


def modules_of(input: Input, outline: Outline, arrays: Weights) -> Modules:
    """Return an outline's modules, with their weights out of `arrays`."""
    encoder = None if outline.encoder is None else outline.encoder.module(ENCODERS, arrays)
    cnns = None if outline.cnns is None else outline.cnns.module([Cnns], arrays)
    outputs = tuple(Output.restore(output, arrays) for output in outline.outputs)
    joints = tuple(joint.module([Joint], arrays) for joint in outline.joints)
    familiarity = outline.familiarity.module([Familiarity], arrays) if outline.familiarity else None
    return Modules(Trunk(input, encoder, cnns), outputs, joints, familiarity)


def _logits(batch: Batch, *outputs: Terms) -> list[tf.Tensor]:
    return [terms.logits(batch) for terms in outputs]


def _both(
    batch: Batch, familiarity: Familiarity, *outputs: Terms
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    return familiarity.likeness(batch), _logits(batch, *outputs)

"""The offline encoder: a table with a vector for each word of the run's vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mtl.core.parameters import ParamGroup
from mtl.encoders.encoder import Encoded, Encoder, Inputs
from mtl.files import Arrays

if TYPE_CHECKING:
    from mtl.data.records.store import Records
    from mtl.ops.convolution import Packed

EMBEDDING = "embedding"


@dataclass(frozen=True, kw_only=True)
class WordTable(Encoder):
    """Its one weight is the table EMBEDDING."""

    kind = "word_table"
    pretrained = False
    tables = (EMBEDDING, f"{EMBEDDING}_step")
    max_tokens: int | None = None  # None where the tokenizer already cuts a text that short

    @property
    def window(self) -> int | None:
        return self.max_tokens

    def int8_axes(self) -> dict[str, int]:
        return {EMBEDDING: 1}

    def encode(self, inputs: Inputs) -> Encoded:
        from mtl.ops.convolution import pack
        from mtl.ops.quantise import rows_of
        from mtl.ops.tracing import length_of
        from mtl.text.graph import windowed

        ids, lengths = windowed(inputs["ids"], inputs["lengths"], self.window)
        batch = pack(ids, lengths, length_of(self.weights[EMBEDDING]))
        return Encoded(batch, rows_of(self.weights, EMBEDDING, batch.words))

    def encode_in_step(
        self, batch: "Packed", frozen: Any, dropout: Callable[[Any], Any]
    ) -> Encoded:
        """The step has hidden whole words instead of dropping values."""
        return Encoded(batch, self.weights[EMBEDDING])

    def groups(self, frozen_vectors: bool) -> tuple[ParamGroup, ...]:
        table = ParamGroup(
            role=EMBEDDING,
            name=EMBEDDING,
            moments=f"optimizer/{EMBEDDING}",
            layout=(),
            optimizer="adagrad",
            rate="embedding",
            frozen=frozen_vectors,
            per_task=False,
        )
        return (table,)

    def initial(self, records: "Records") -> Arrays:
        return {EMBEDDING: records.vectors()}

"""What every encoder offers. Describing one starts no TensorFlow, so its ops import that late."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from mtl.core.module import Module
from mtl.core.parameters import ParamGroup
from mtl.core.task import Texts
from mtl.files import Arrays
from mtl.text.rows import Rows

if TYPE_CHECKING:
    from mtl.data.records.store import Records
    from mtl.ops.convolution import Packed

# A batch of rows as tensors, by name: `ids`, `lengths` and perhaps `characters` for its words, the
# encoder's `input_names`, and `vectors` if the encoder has frozen layers.
Inputs = Mapping[str, Any]


class Encoded(NamedTuple):
    """A batch of texts, as the CNNs and the parts read it."""

    batch: "Packed"
    vectors: Any  # those that `batch.word` points into
    sentences: Any = None  # [texts, sentence_dim], where the encoder gives any


@dataclass(frozen=True, kw_only=True)
class Encoder(Module, ABC):
    """Turns each token of a text into a vector. Each subclass is listed in `kinds.ENCODERS`."""

    dim: int
    pretrained: ClassVar[bool]  # whether it reads pieces of its own, and not the run's words
    input_names: ClassVar[tuple[str, ...]] = ()  # what its graph needs besides the words' ids

    @property
    def sentence_dim(self) -> int:
        """The length of the vector that it gives a whole text, or 0."""
        return 0

    @property
    def window(self) -> int | None:
        """The most word ids that it reads of a text, from the two ends."""
        return None

    def description(self) -> dict[str, Any] | None:
        """Return what an export's `meta` says of it, as `backbone`."""
        return None

    # Tokenizing

    def tokenize(self, rows: Rows, texts: Sequence[Texts]) -> Rows:
        """Return the rows of these texts, with whatever it reads of them besides their words."""
        return rows

    def graph_tokenize(self, texts: Any) -> dict[str, Any]:
        """Return its `input_names` as tensors, from a tensor of strings."""
        return {}

    def tokenizer_files(self) -> dict[str, str]:
        """Return, by name, what a client needs to compute its `input_names` outside the graph."""
        return {}

    # Encoding

    def graph_frozen(self, inputs: Inputs) -> dict[str, Any]:
        """Return the inputs that its frozen layers add. Outside an export, a feeder gives those."""
        return {}

    def without_frozen(self) -> Self:
        """Return a copy with only the weights that `encode` reads."""
        return self

    @abstractmethod
    def encode(self, inputs: Inputs) -> Encoded:
        """Return the encoded batch, as a model that answers computes it."""

    @abstractmethod
    def encode_in_step(
        self, batch: "Packed", frozen: Any, dropout: Callable[[Any], Any]
    ) -> Encoded:
        """Return the encoded batch in a training step, where `tables` hold only `batch.words`.

        `frozen` has the frozen layers' vectors end to end, and `dropout` is for its own vectors.
        """

    # Training

    @abstractmethod
    def groups(self, frozen_vectors: bool) -> tuple[ParamGroup, ...]:
        """Return the variables that a run holds for it, given the setting `vectors.frozen`."""

    @abstractmethod
    def initial(self, records: "Records") -> Arrays:
        """Return the first values of those variables, by name."""

    def untrained_weights(self, records: "Records") -> Arrays:
        """Return the weights that a kept model has even though no variable holds them."""
        return {}

"""A pretrained transformer as the encoder. `pretrained/` reads one from a model's files.

Its lower layers are frozen, and outside an export their result comes from the store of vectors.
The `tuned` layers above them train.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from mtl.core.parameters import Layout, ParamGroup, Weight, dense_layout
from mtl.core.task import Texts
from mtl.encoders.encoder import Encoded, Encoder, Inputs
from mtl.errors import InputError
from mtl.files import Arrays, value_hash
from mtl.text.inputs import PIECE_INPUTS
from mtl.text.pieces import TOKENIZER, PieceTokenizer, piece_tokenizer, window_room
from mtl.text.rows import Rows

if TYPE_CHECKING:
    from mtl.data.records.store import Records
    from mtl.encoders.windows import Windows
    from mtl.ops.convolution import Packed

WORDS, POSITIONS, NORM = "backbone/words", "backbone/positions", "backbone/norm"
DISTANCES = "backbone/distances"  # [2 * reach + 1, heads]: a bias on attention, by distance
# The mean of each dimension of the last vectors, and the factor that gives it a variance of 1.
CENTRE, SCALE = "backbone/centre", "backbone/scale"
MIDDLE_CENTRE, MIDDLE_SCALE = "backbone/middle_centre", "backbone/middle_scale"
Pooling = Literal["mean", "cls", "max"]


def layer_name(layer: int) -> str:
    """Return what the names of a layer's weights begin with. Layers count from 0."""
    return f"backbone/{layer}"


@dataclass(frozen=True, kw_only=True)
class Transformer(Encoder):
    """Every family's weights are read into one layout, that of `layout`."""

    kind = "transformer"
    pretrained = True
    input_names = PIECE_INPUTS
    source: str  # NAME@COMMIT, or a folder's name
    fingerprint: str  # of the weights that the run began with
    layers: int
    heads: int
    inner: int  # the width of a feed-forward layer
    epsilon: float
    prefix: str  # what the model expects before each text
    max_tokens: int  # of one window
    windows: int = 1  # a long text is read in up to so many
    before: int = 0  # with several windows: the special pieces and the prefix that begin each
    tuned: int = 0  # the top layers that train
    reach: int = 0  # the greatest distance that DISTANCES tells apart; 0 without that table
    pooling: Pooling = "mean"  # from the last layer's vectors to the text's
    middle: int = 0  # after so many layers, the tokens' mean joins the text's vector; 0 for never

    @property
    def sentence_dim(self) -> int:
        return 2 * self.dim if self.middle else self.dim

    @property
    def depth(self) -> int:
        """The number of frozen layers."""
        return self.layers - self.tuned

    @property
    def stores_middle(self) -> bool:
        """Whether the frozen layers give the middle layer's mean, as one more vector a text."""
        return 0 < self.middle <= self.depth

    @property
    def store_name(self) -> str:
        """A hash of all that the frozen layers' result depends on."""
        decisive = [self.fingerprint, self.heads, self.epsilon, self.depth]
        if self.stores_middle:
            decisive.append(self.middle)
        return value_hash(decisive)

    def description(self) -> dict[str, Any]:
        return self.settings()

    def tuning(self, layers: int | str) -> Self:
        """Return a copy whose top `layers` train. They are a number, or "all"."""
        if isinstance(layers, str):
            return replace(self, tuned=self.layers)
        if layers > self.layers:
            raise InputError(
                f"train.backbone_layers is {layers}, and {self.source} has {self.layers}. Give "
                "that many at most, or `all`."
            )
        return replace(self, tuned=layers)

    def reading_up_to(self, max_tokens: int) -> Self:
        """Return a copy that reads so many tokens of a text, or as many as it has positions for."""
        return replace(self, max_tokens=min(max_tokens, len(self.weights[POSITIONS])))

    def in_windows(self, windows: int) -> Self:
        """Return a copy that reads a long text in up to so many windows."""
        return replace(self, windows=windows, before=len(self.tokenizer().before))

    # Its weights

    def layout(self, layers: range) -> Layout:
        """Return the weights of these layers."""
        found: Layout = ()
        for name in map(layer_name, layers):
            found += dense_layout(f"{name}/attention", self.dim, 3 * self.dim)
            found += dense_layout(f"{name}/mix", self.dim, self.dim)
            found += self._vectors(f"{name}/mix_norm/scale", f"{name}/mix_norm/bias")
            found += dense_layout(f"{name}/widen", self.dim, self.inner)
            found += dense_layout(f"{name}/narrow", self.inner, self.dim)
            found += self._vectors(f"{name}/narrow_norm/scale", f"{name}/narrow_norm/bias")
        return found

    def _vectors(self, *names: str) -> Layout:
        return tuple(Weight(name, (self.dim,), 0) for name in names)

    def _constants(self) -> Layout:
        """The weights that `encode` reads, and that never train."""
        found = self._vectors(CENTRE, SCALE)
        if self.middle:
            found += self._vectors(MIDDLE_CENTRE, MIDDLE_SCALE)
        if self.reach:
            found += (Weight(DISTANCES, (2 * self.reach + 1, self.heads), 0),)
        return found

    def _with_only(self, names: list[str]) -> Self:
        wanted = {*names, *(f"{name}_step" for name in names)}
        return self.with_weights({k: w for k, w in self.weights.items() if k in wanted})

    def frozen_part(self) -> Self:
        """Return a copy with only the weights that `graph_frozen` reads."""
        layers = [weight.name for weight in self.layout(range(self.depth))]
        return self._with_only(
            [WORDS, POSITIONS, f"{NORM}/scale", f"{NORM}/bias", DISTANCES, *layers]
        )

    def without_frozen(self) -> Self:
        layout = self._constants() + self.layout(range(self.depth, self.layers))
        return self._with_only([weight.name for weight in layout])

    def for_export(self) -> Self:
        return self.with_weights({k: w for k, w in self.weights.items() if k != TOKENIZER})

    def int8_axes(self) -> dict[str, int]:
        return dict.fromkeys(self.integer_kernels(), 0) | {WORDS: 1, POSITIONS: 1}

    def integer_kernels(self) -> list[str]:
        return [weight.name for weight in self.layout(range(self.layers)) if weight.limit]

    # Tokenizing

    def tokenizer(self) -> PieceTokenizer:
        """Return the tokenizer that its weights hold."""
        return piece_tokenizer(self.weights, self.settings())

    def tokenize(self, rows: Rows, texts: Sequence[Texts]) -> Rows:
        return replace(rows, pieces=self.tokenizer().rows(texts))

    def rows(self, texts: Sequence[Texts]) -> Rows:
        """Return these texts as rows for this encoder alone. Their pieces stand in for words."""
        pieces = self.tokenizer().rows(texts)
        return replace(pieces, pieces=pieces)

    def graph_tokenize(self, texts: Any) -> dict[str, Any]:
        from mtl.text.piece_graph import encode_pieces

        return dict(zip(PIECE_INPUTS, encode_pieces(texts, self.tokenizer()), strict=True))

    def tokenizer_files(self) -> dict[str, str]:
        return {"tokenizer.json": self.weights[TOKENIZER].tobytes().decode()}

    # Encoding

    def graph_frozen(self, inputs: Inputs) -> dict[str, Any]:
        """`vectors` has a row for each token, and then one for each text if it `stores_middle`."""
        from mtl.backend import tf
        from mtl.encoders import transformer_layers as ops
        from mtl.ops.convolution import pack

        batch = pack(inputs["pieces"], inputs["piece_lengths"], None)
        cut = self._cut(batch)
        embedded = ops.embed(self.weights, WORDS, POSITIONS, cut.windows)
        embedded = ops.normalise(self.weights, NORM, embedded, self.epsilon)
        vectors, middle = self._run(embedded, cut, range(self.depth))
        return {"vectors": vectors if middle is None else tf.concat([vectors, middle], 0)}

    def encode(self, inputs: Inputs) -> Encoded:
        from mtl.ops.convolution import pack

        batch = pack(inputs["pieces"], inputs["piece_lengths"], None)
        return self._above_frozen(batch, inputs["vectors"])

    def encode_in_step(
        self, batch: "Packed", frozen: Any, dropout: Callable[[Any], Any]
    ) -> Encoded:
        from mtl.backend import tf

        encoded = self._above_frozen(batch, tf.reshape(frozen, [-1, self.dim]))
        return encoded._replace(vectors=dropout(encoded.vectors))

    def _above_frozen(self, batch: "Packed", frozen: Any) -> Encoded:
        from mtl.backend import tf
        from mtl.encoders import transformer_layers as ops

        weights = self.weights
        top = range(self.depth, self.layers)
        vectors, middle = frozen, None
        if self.stores_middle:
            vectors, middle = ops.tokens_and_texts(frozen, batch)
        if top:
            cut = self._cut(batch)
            vectors, above = self._run(cut.spread(vectors), cut, top)
            middle = middle if above is None else above
        vectors = (vectors - weights[CENTRE]) * weights[SCALE]
        sentences = ops.pool(vectors, batch, self.pooling)
        if self.middle:
            middle = (middle - weights[MIDDLE_CENTRE]) * weights[MIDDLE_SCALE]
            sentences = tf.concat([sentences, middle], 1)
        return Encoded(batch, vectors, sentences)

    def unstandardised(self, sentences: Any) -> Any:
        """Return the last layer's own vector of each text, given the texts' `Encoded.sentences`."""
        return sentences[:, : self.dim] / self.weights[SCALE] + self.weights[CENTRE]

    def _cut(self, batch: "Packed") -> "Windows":
        from mtl.encoders.windows import Windows, cut_into_windows

        if self.windows == 1:
            return Windows(batch, batch)
        return cut_into_windows(batch, self.before, window_room(self.max_tokens, self.before))

    def _run(self, vectors: Any, cut: "Windows", layers: range) -> tuple[Any, Any]:
        """Run these layers on the windows' vectors, and return those of the texts' tokens.

        The second result is each text's mean after the middle layer, if that is among them.
        """
        from mtl.encoders import transformer_layers as ops

        middle = None
        if layers:
            distances = self.weights[DISTANCES] if self.reach else None
            attend = ops.Attention(cut.windows, self.dim, self.heads, distances)
        for layer in layers:
            vectors = ops.layer(self.weights, layer_name(layer), vectors, attend, self.epsilon)
            if layer + 1 == self.middle:
                middle = ops.pool(cut.gathered(vectors), cut.texts, "mean")
        return cut.gathered(vectors), middle

    # Training

    def groups(self, frozen_vectors: bool) -> tuple[ParamGroup, ...]:
        """One optimizer serves all tasks, since its moments are twice the layers' size."""

        def group(name: str, layout: Layout, *, frozen: bool) -> ParamGroup:
            return ParamGroup(
                role=name,
                name=name,
                moments=f"optimizer/{name}",
                layout=layout,
                optimizer="adam",
                rate="backbone",
                frozen=frozen,
                per_task=False,
            )

        groups = [group("standard", self._constants(), frozen=True)]
        if self.tuned:
            top = self.layout(range(self.depth, self.layers))
            groups.append(group("backbone", top, frozen=False))
        return tuple(groups)

    def initial(self, records: "Records") -> Arrays:
        found = {}
        for group in self.groups(frozen_vectors=False):
            weights = records.backbone_weights(weight.name for weight in group.layout)
            found[group.name] = np.concatenate([array.ravel() for array in weights.values()])
        return found

    def untrained_weights(self, records: "Records") -> Arrays:
        return records.backbone_weights()

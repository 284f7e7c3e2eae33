"""The encoders that there are."""

from mtl.encoders.encoder import Encoder
from mtl.encoders.transformer import Transformer
from mtl.encoders.word_table import WordTable

ENCODERS: tuple[type[Encoder], ...] = (WordTable, Transformer)

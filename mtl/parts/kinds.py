"""The parts that there are."""

from mtl.parts.features import FeaturePart
from mtl.parts.network import NetworkPart
from mtl.parts.ngrams import NgramPart
from mtl.parts.part import Part
from mtl.parts.sentence import SentencePart

# In the order in which an output has them, and in which users see them.
PARTS: tuple[type[Part], ...] = (NgramPart, NetworkPart, SentencePart, FeaturePart)

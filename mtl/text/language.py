"""Whether texts are English, by their commonest words."""

import re
from collections import Counter
from collections.abc import Iterable

# Each list has only words that are rare in the languages of the other list.
_ENGLISH = """the and of to you for with that this it my i what are be have not from at by can how
but on is they we he she""".split()  # noqa: SIM905
_OTHER = """der die das und ich nicht ist ein zu mit el los las que y en una por con la le les des
est et je pas du il che di non per um uma com het een niet van ik och att det og nie jest się bir
ve yang dan""".split()  # noqa: SIM905
_ADDRESS = re.compile(r"\S*[/@.]\w\S*")  # such as a URL or an e-mail address
_WORD = re.compile(r"[^\W\d_]+")


def is_english(texts: Iterable[str]) -> bool:
    """Return whether `texts` are clearly English.

    In doubt the answer is no, since a multilingual model reads English too.
    """
    prose = (_ADDRESS.sub("", text[:500].lower()) for text in texts)
    words = Counter(word for text in prose for word in _WORD.findall(text))
    english = sum(words[word] for word in _ENGLISH)
    other = sum(count for word, count in words.items() if word in _OTHER or not word.isascii())
    return english > max(5 * other, 0.03 * words.total())

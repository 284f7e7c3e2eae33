"""What people usually call their columns, and how they write numbers, times, and yes or no."""

import re
from collections.abc import Sequence

# In LABEL_NAMES and TEXT_NAMES, an earlier group of names wins over a later one.
LABEL_NAMES = (
    {"label", "labels", "goldlabel", "标签"},
    {"class", "category", "intent", "sentiment", "target", "topic", "tag", "y", "polarity"}
    | {"isduplicate", "类别", "分类", "意图", "情感"},
)
LIST_NAMES = {"intents", "tags", "categories", "topics", "classes", "cats"}
ALL_LABEL_NAMES = LIST_NAMES.union(*LABEL_NAMES)
# These names do not decide between columns. But a table's only column of categories is no surprise
# as its label if it has one of them.
_LIKELY_LABELS = {"queue", "priority", "severity", "rating", "stars", "score", "grade", "emotion"}
_LIKELY_LABELS |= {"stance", "spam", "toxic", "relevant", "match", "similar", "duplicate", "gold"}
TEXT_NAMES = (
    {"text", "文本"},
    {"sentence", "review", "content", "message", "body", "comment", "question", "query"}
    | {"utterance", "tweet", "document", "description", "内容", "评论", "句子", "问题"},
)
PAIR_NAMES = (
    ("text", "textb"),
    ("text", "textpair"),
    ("premise", "hypothesis"),
    ("question", "candidate"),
    ("query", "candidate"),
    ("left", "right"),
)
SUGGESTED = "suggested"  # in a sheet of `mtl suggest`, before the column to fill in
SIDES = (("1", "2"), ("a", "b"), ("left", "right"))
INDEX_NAME = re.compile(r"(unnamed\d*|index|indexlevel\d+|idx|id|.*[_ ]id|)")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
MONTH_OR_DAY = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)"
TIME = re.compile(
    rf"(?=.*\d\d)(?:\b{MONTH_OR_DAY}[a-z]{{0,6}}\b|\b(?:[A-Z]{{1,3}}T|UTC|at|of)\b|(?i:[ap]m)\b"
    r"|(?<=\d)(?:st|nd|rd|th|[TZ年月日时時分秒])|[\d\s:/.,+()-])++"
)
_CLOCK = re.compile(r"\d[:.]\d\d:\d\d|\d{4}.*\d:\d\d")
INDICATORS = dict.fromkeys(("1", "true", "yes", "y", "x"), True)
INDICATORS |= dict.fromkeys(("0", "false", "no", "n", ""), False)
_KNOWN = set().union(*LABEL_NAMES, *TEXT_NAMES, *PAIR_NAMES[:5], [SUGGESTED])


def normal(name: str) -> str:
    """Return a column's name in lower case and without spaces or punctuation, for comparing."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def is_known_name(cell: str) -> bool:
    """Return whether the cell is a usual name for a column of texts or of labels."""
    if len(cell) > 20 or cell.strip()[-1:] in ".!?。！？":
        return False
    name = normal(cell)
    return name in _KNOWN or (name[:-1] in _KNOWN - {"y"} and name[-1] in "12ab")


def is_label_name(name: str) -> bool:
    """Return whether people would expect labels under this name, such as `ticket_category`."""
    known = ALL_LABEL_NAMES | _LIKELY_LABELS
    words = re.split(r"[\W_]+", name.casefold())
    return normal(name) in known or not known.isdisjoint(words)


def are_times(values: Sequence[str]) -> bool:
    """Return whether a column holds dates or times, in whatever language and zone.

    Words that `TIME` does not know count if nothing but the digits changes from row to row.
    """
    if not values or max(map(len, values)) > 70:
        return False
    if all(len(value) > 5 and TIME.fullmatch(value) for value in values):
        return True
    wordings = {re.sub(r"[\d\W]", "", value) for value in values}
    return 3 * len(wordings) <= len(set(values)) and all(map(_CLOCK.search, values))


def is_number(cell: str) -> bool:
    """Return whether the cell holds one number, with a decimal point or a decimal comma."""
    return len(cell) < 40 and bool(_NUMBER.fullmatch(cell.strip()))

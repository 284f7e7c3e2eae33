"""Files that people mistake for their data, each with what it is and what to do."""

import re
from pathlib import Path

from mtl.errors import InputError

_AS_CSV = "Save its table as CSV, and give that file."
_WEB_PAGE = (
    "a web page, and no table. If a download asked you to sign in, download the file again. If "
    "the page shows your table, open it in a spreadsheet and save it as CSV."
)
# By what the file begins with.
_BINARY = {
    rb"%PDF-": f"a PDF. {_AS_CSV}",
    rb"SQLite format 3\0": "an SQLite database. Export a table of it as CSV, and give that file.",
    rb"\$FL[23]@\(#\)": f"an SPSS file. {_AS_CSV}",
    rb"<stata_dta>": f"a Stata file. {_AS_CSV}",
    rb"ARROW1\0|\xff{4}.{4}\x10\0\0\0": "an Arrow or Feather file. Save it as Parquet or CSV.",
    rb"\x80[\x02-\x05]": f"a pickle, which can run code, so mtl does not open it. {_AS_CSV}",
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a": "an image, and no table. Give a file with texts.",
}
_TEXT = {
    r"version https://git-lfs\.": (
        "a Git LFS pointer, and not the file that it stands for. Fetch that with `git lfs pull`."
    ),
    r"\S*annex/objects/\S+\s*\Z": (
        "a git-annex pointer, and not the file that it stands for. Fetch that with `git annex get`."
    ),
    # A table's first row may begin with a tag too, but has its label after a tab.
    r"(?is)(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|table)[^\t\n]*(\n|\Z)": _WEB_PAGE,
    r"<\?xml\s": f"XML. {_AS_CSV}",
    r"(?i)(%.*\n\s*)*@relation\s.*\n(\s*%.*\n)*\s*@attribute\s": f"ARFF, Weka's format. {_AS_CSV}",
    r"\{\\rtf1": f"an RTF document. {_AS_CSV}",
}


def refuse_other_bytes(path: Path, start: bytes) -> None:
    """Raise `InputError` if a file that begins with these bytes is of a known other kind."""
    for mark, what in _BINARY.items():
        if re.match(mark, start, re.DOTALL):
            raise InputError(f"{path}: this is {what}")


def refuse_other_text(path: Path, start: str) -> None:
    """Raise `InputError` if a file that begins with this text is of a known other kind."""
    for mark, what in _TEXT.items():
        if re.match(mark, start.lstrip()):
            raise InputError(f"{path}: this is {what}")

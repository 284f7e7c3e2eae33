"""Which encoding a file is read in: the one that is set, or the one that chardet names."""

import re
import shlex
from pathlib import Path

import chardet

from mtl.data.readers.decoding import blocks, is_sound, open_text
from mtl.errors import InputError, counted, on_command_line

# Measured on 656 files of 3 to 1,500 rows in 14 languages, sampled as below. No wrong guess had
# more than 0.18: neither the 304 at UTF-8 with one broken sequence, nor the 9 between old
# encodings. Of the 343 right guesses, 279 had more than 0.2.
MIN_CONFIDENCE = 0.2
# Valid UTF-8 shows what it is, and chardet gives the other names only for a byte order mark.
_NO_GUESS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
_SAMPLE_BYTES = 1 << 21
# MIN_CONFIDENCE holds for this much context. With more, chardet's confidence tells mostly how
# well the ASCII words fit a language: given whole files, its wrong guesses reached 0.67.
_CONTEXT_BYTES = 16
_LONG_ASCII = re.compile(rb"[\x00-\x7f]{%d,}" % (2 * _CONTEXT_BYTES + 1))


class UncertainEncoding(InputError):
    """A file's encoding is not set, and chardet's guess is too weak to go by."""


class Encodings:
    """The encodings of the files that one table is read from.

    `setting` is the user's `encoding`, which holds for all of them. `argument` is what the table
    was given as, such as `tasks.NAME.train` or `data`, and tells messages how to spell the setting.
    """

    def __init__(self, setting: str | None, argument: str) -> None:
        self._setting = setting
        self._argument = argument
        self._found: dict[Path, str] = {}

    def of(self, path: Path) -> str:
        """Return the encoding to read `path` in. Raise `InputError` if it cannot be told."""
        if path not in self._found:
            self._found[path] = self._setting or self._detect(path)
        return self._found[path]

    def are_sound(self) -> bool:
        """Return whether all the bytes of the files so far are valid in their encodings."""
        return all(is_sound(path, encoding) for path, encoding in self._found.items())

    def warnings(self) -> list[str]:
        """Return a warning for each encoding that was guessed."""
        if self._setting:
            return []
        guessed: dict[str, list[Path]] = {}
        for path, encoding in self._found.items():
            if encoding not in _NO_GUESS:
                guessed.setdefault(encoding, []).append(path)
        warnings = []
        for encoding, (first, *others) in guessed.items():
            also = f", as for {counted(len(others), 'other file')}" if others else ""
            remedy = "If the texts look wrong, save the file as UTF-8."
            if setting := self._spelled(encoding):
                remedy = f"If the texts look right, settle it with {setting}. If not, name another."
            warnings.append(f"{first}: guessed that the encoding is {encoding}{also}. {remedy}")
        return warnings

    def _detect(self, path: Path) -> str:
        sample = _sample(path)
        found = chardet.detect(
            sample,
            max_bytes=_SAMPLE_BYTES,
            prefer_superset=True,
            compat_names=False,
            empty_input_encoding="utf-8",
        )
        encoding = found["encoding"]
        if encoding is None:
            message = (
                f"{path}: not a text file, nor a workbook or Parquet. Save it as CSV in UTF-8."
            )
            if setting := self._spelled("utf-8"):
                message += f" If it is UTF-8 with control characters, use {setting}."
            raise InputError(message)
        if sample and found["confidence"] < MIN_CONFIDENCE:
            raise self._uncertain(path, encoding)
        return encoding

    def _uncertain(self, path: Path, guess: str) -> UncertainEncoding:
        remedy = "Save the file again as UTF-8."
        if as_utf8 := self._spelled("utf-8"):
            remedy = (
                f"If the file is UTF-8 with a few broken bytes, use {as_utf8}. If not, name its "
                f"encoding, as with {self._spelled(guess)}, and look at the texts. Or save it "
                "again as UTF-8."
            )
        return UncertainEncoding(
            f"{path}:{_first_line_not_utf8(path)}: cannot tell the file's encoding. This line is "
            f"not UTF-8, and the best guess, {guess}, is too uncertain to go by. {remedy}"
        )

    def _spelled(self, encoding: str) -> str | None:
        """Return the setting as the user would type it, or None if the file takes no settings."""
        of_task = self._argument.startswith("tasks.")
        if not on_command_line.get():
            return f"`encoding: {encoding}`" if of_task else None
        if of_task:
            task = self._argument.rpartition(".")[0]
            return f"`--set {shlex.quote(f'{task}.encoding={encoding}')}`"
        return f"`--set encoding={encoding}`" if self._argument else None


def _sample(path: Path) -> bytes:
    """Return the file's first bytes outside ASCII, with their context. An ASCII file has none.

    chardet scores only the first 16 KB that it is given, and those of a whole file may be ASCII.
    """
    sample = b""
    for block in blocks(path):
        if b"\0" in block:
            sample += block  # a cut could split the characters of UTF-16
        elif not block.isascii():
            sample += _LONG_ASCII.sub(_both_ends, block)
        if len(sample) > _SAMPLE_BYTES:
            break
    return sample


def _both_ends(stretch: re.Match[bytes]) -> bytes:
    return stretch[0][:_CONTEXT_BYTES] + stretch[0][-_CONTEXT_BYTES:]


def _first_line_not_utf8(path: Path) -> int:
    """Return the number of the line that a refusal points to."""
    with open_text(path, "utf-8", errors="surrogateescape") as file:
        line = 1
        while text := file.read(_SAMPLE_BYTES):
            if broken := re.search("[\udc80-\udcff]", text):
                return line + text.count("\n", 0, broken.start())
            line += text.count("\n")
    return 1

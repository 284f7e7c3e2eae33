"""Mutation fuzzing of the parsers: python tests/fuzz_parsers.py SECONDS."""

import contextlib
import random
import sys
import tempfile
import time
from pathlib import Path

from mtl.config.load import load_config
from mtl.config.schema import Config
from mtl.config.task import Reading
from mtl.data.readers.reader import open_rows
from mtl.errors import InputError
from mtl.text.tokenizer import Tokenizer
from mtl.text.vector_files import read_vectors
from mtl.workflows.check import check
from samples import BINARY, ROWS, TEXT, WRITERS
from support import DATA, ROOT

PIECES = [
    *(bytes([byte]) for byte in b'",;|\t\n\r\0\\{}[]:#&*!-<1 \xff\x85'),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"null", b"1e999", b"\\ud800", b"__label__", b"text", b"label"),
    *(b"{}", b"[]", b"!!int ", b"!!set ", b"<<: ", b"\\0", b"9" * 5000, "好".encode()),
]


def corpus(path):
    check(Config(tasks={"a": {"train": str(path), "unlabeled": str(path)}}))


def texts(path):
    for pair in (False, True):
        with open_rows(path, Reading(), labelled=False, pair=pair) as reader:
            "".join(text for row in reader.every_row() for text in row.texts).encode()


def seeds():
    tables = [write(ROWS) for write in WRITERS.values()]
    tables = [t.encode() if isinstance(t, str) else t for t in tables]
    tables += [path.read_bytes()[:400] for path in sorted(DATA.glob("*.*[vl]"))]
    tables += [b"__label__a x y\n__label__b z\n", b'{"text":{"0":"a b"},"label":{"0":1}}']
    for table in tables:
        yield from ((read, table, ["", ".csv", ".json", ".tsv"]) for read in (corpus, texts))
    for vectors in (TEXT, b"2 3\n" + TEXT, BINARY) * 3:
        yield lambda path: read_vectors(path, Tokenizer("auto", 9), (), 9, "auto"), vectors, [""]
    for name in ("classic", "demo", "covid") * 2:
        config = (ROOT / f"configs/{name}.yaml").read_bytes()
        yield lambda path: load_config([path]), config, [".yaml"]


def mutated(content, chance):
    for _ in range(chance.randint(1, 6)):
        at, size = chance.randint(0, len(content)), chance.choice([0, 0, 1, 2, 10, 200])
        source = chance.randint(0, len(content))
        insert = chance.choice(
            [b"", chance.choice(PIECES), chance.randbytes(1), content[source : source + 20]]
        )
        content = content[:at] + insert + content[at + size :]
    return content


def fuzz(folder, numbers):
    """Anything but an InputError escapes, and the file that caused it stays in `folder`."""
    cases = list(seeds())
    for number in numbers:
        chance = random.Random(number)
        read, content, suffixes = chance.choice(cases)
        path = folder / f"case{chance.choice(suffixes)}"
        path.write_bytes(mutated(content, chance))
        with contextlib.suppress(InputError):
            read(path)
        path.unlink()
        yield number


if __name__ == "__main__":
    end, first = time.monotonic() + float(sys.argv[1]), random.randrange(10**9)
    for number in fuzz(Path(tempfile.mkdtemp()), range(first, 10**10)):
        if time.monotonic() > end:
            sys.exit(print(f"{number - first:,} cases from {first} raised only input errors"))

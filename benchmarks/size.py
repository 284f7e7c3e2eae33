"""Time and memory of preparing and training, from 200,000 rows to 2,000,000.

The rows are synthetic: 10 to 40 words drawn by Zipf's law from a million, and 10 labels in order.
In prose, the words are made of letters. In logs nearly all have a digit, and so are identifiers.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np

import common

STEPS = 1000
WORDS = 1_000_000


def vocabulary(kind: str) -> np.ndarray:
    """The commonest words come first, and are the shortest."""
    if kind == "logs":
        return np.array([f"w{n:x}" for n in range(WORDS)], object)
    syllables = [consonant + vowel for consonant in "bcdfghjklmnpqrstvwxz" for vowel in "aeiou"]
    words = [
        "".join(parts)
        for count in (1, 2, 3)
        for parts in itertools.product(syllables, repeat=count)
    ]
    return np.array(words[:WORDS], object)


def write_corpus(path: Path, kind: str, rows: int) -> None:
    random = np.random.default_rng(0)
    words = vocabulary(kind)
    with path.open("w") as file:
        file.write("text,label\n")
        for start in range(0, rows, 10_000):
            label = 10 * start // rows
            drawn = words[(len(words) ** random.random((10_000, 40))).astype(int)]
            for row, length in zip(drawn, random.integers(10, 41, 10_000), strict=True):
                file.write(f'"{" ".join(row[:length])}, cue{label}",class{label}\n')


def main() -> None:
    folder = common.OUT / "size"
    print(f"| | rows | file MB | prepare s | GB | train {STEPS} steps s | GB | export MB |")
    for kind, rows in itertools.product(("prose", "logs"), (200_000, 2_000_000)):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        corpus, run = folder / "big.csv", folder / "run"
        write_corpus(corpus, kind, rows)
        prepare = common.mtl("prepare", corpus, "--out", run)
        train = common.mtl("train", corpus, "--out", run, "--set", f"train.max_steps={STEPS}")
        sizes = [path.stat().st_size / 1e6 for path in (corpus, run / "export/big.pb")]
        figures = " | ".join(f"{x:.2f}" for x in (sizes[0], *prepare, *train, sizes[1]))
        print(f"| {kind} | {rows:,} | {figures} |", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

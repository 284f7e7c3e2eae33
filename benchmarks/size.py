"""Time and memory of preparing and training, from 200,000 rows to 2,000,000.

The rows are synthetic: 10 to 40 words drawn by Zipf's law from a million, and 10 labels in order.
"""

import shutil
from pathlib import Path

import numpy as np

import common

STEPS = 1000


def write_corpus(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    words = np.array([f"w{n:x}" for n in range(1_000_000)], object)
    with path.open("w") as file:
        file.write("text,label\n")
        for start in range(0, rows, 10_000):
            label = 10 * start // rows
            drawn = words[(len(words) ** random.random((10_000, 40))).astype(int)]
            for row, length in zip(drawn, random.integers(10, 41, 10_000), strict=True):
                file.write(f'"{" ".join(row[:length])}, cue{label}",class{label}\n')


def main() -> None:
    folder = common.OUT / "size"
    print(
        f"| rows | file MB | prepare s | GB | train ({STEPS} steps) to export s | GB | export MB |"
    )
    for rows in (200_000, 2_000_000):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        corpus, run = folder / "big.csv", folder / "run"
        write_corpus(corpus, rows)
        prepare = common.mtl("prepare", corpus, "--out", run)
        train = common.mtl("train", corpus, "--out", run, "--set", f"train.max_steps={STEPS}")
        sizes = [path.stat().st_size / 1e6 for path in (corpus, run / "export/big.pb")]
        figures = " | ".join(f"{x:.2f}" for x in (sizes[0], *prepare, *train, sizes[1]))
        print(f"| {rows:,} | {figures} |", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

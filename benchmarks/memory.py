"""How much a process grows with each fit of MultiTaskClassifier, on ever new corpora (Linux)."""

import argparse
import gc
import random
import resource
from pathlib import Path

import numpy as np

import mtl


def megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def fit(number: int) -> None:
    chance, rows = random.Random(number), 200 + number
    texts = [" ".join(f"w{chance.randrange(5000)}" for _ in range(12)) for _ in range(rows)]
    labels, tasks = ([chance.randrange(2) for _ in texts] for _ in range(2))
    settings = {"train.threads": 1}
    classifier = mtl.MultiTaskClassifier(max_steps=10, random_state=number, settings=settings)
    classifier.fit(texts, labels, tasks).predict(texts, task=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=100)
    sizes = []
    for number in range(parser.parse_args().fits):
        fit(number)
        sizes.append(megabytes())
    print("MB after each fit:", *(f"{size:.0f}" for size in sizes))
    # The allocator's pools fill during the first fits, and then grow by rare jumps.
    later = np.array(sizes[len(sizes) // 3 :])
    half = len(later) // 2
    growth = np.median(later[-half:] - later[:half]) / (len(later) - half)
    print(f"MB for each later fit: {growth:.2f}")


if __name__ == "__main__":
    main()

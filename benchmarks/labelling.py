"""What `mtl suggest` gains over random rows, and how many flipped labels `mtl audit` finds.

    python benchmarks/labelling.py                       both, three seeds
    python benchmarks/labelling.py audit --seeds 1

Each result is stored under runs/benchmarks/labelling and not measured again.
"""

import argparse
import csv
import itertools
import random
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import LogisticRegression

import common
import mtl
from accuracy import print_table, store
from get_corpora import write_csv
from mtl.analysis import doubts
from mtl.config.load import load_config
from mtl.config.schema import Train
from mtl.data.records.store import Records
from mtl.runs.folder import RunFolder
from mtl.text.rows import Rows
from mtl.training.distributed.devices import find_devices
from mtl.workflows.train import train

OUT, CORPORA = common.OUT / "labelling", common.ROOT / "corpora"
FIRST_ROWS, ROUNDS, ROUND_ROWS = 200, 4, 100
AUDITED_ROWS, FLIPS = 1_000, 100


def trained(rows: list[list[str]], folder: Path, *settings: str) -> mtl.Run:
    write_csv(folder / "mine.csv", [("text", "label"), *rows])
    train(
        load_config([folder / "mine.csv"], settings), folder / "run", overwrite=True, export=False
    )
    return mtl.Run(folder / "run")


def suggest(suite: str, seed: int, folder: Path, *settings: str) -> dict[str, float]:
    """The corpus's own labels stand in for the person who fills in the sheet."""
    with (CORPORA / suite / "train.csv").open(encoding="utf-8", newline="") as file:
        _, *pool = csv.reader(file)
    random.Random(seed).shuffle(pool)

    def score(rows: list[list[str]]) -> float:
        scores = trained(rows, folder, *settings).evaluate(data=CORPORA / suite / "test.csv")
        return 100 * scores["tasks"]["mine"]["data"]["accuracy"]

    rows, texts = pool[:FIRST_ROWS], [text for text, _ in pool]
    for _ in range(ROUNDS):
        picked = trained(rows, folder, *settings).suggest(texts, n=ROUND_ROWS)
        rows = rows + [pool[row["line"] - 1] for row in picked]
    return {"suggested rows": score(rows), "random rows": score(pool[: len(rows)])}


def audit(suite: str, seed: int, folder: Path, *settings: str) -> dict[str, float]:
    """The flipped labels among the first 100 rows. cleanlab ranks them in two ways."""
    from cleanlab.count import estimate_cv_predicted_probabilities
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    lines = (
        (CORPORA / f"tweet_emotion/train_{x}.txt").read_text("utf-8").split("\n")
        for x in ("text", "labels")
    )
    chance, distinct = random.Random(seed), {x.strip(): y for x, y in zip(*lines, strict=True) if x}
    rows = list(map(list, chance.sample(sorted(distinct.items()), AUDITED_ROWS)))
    flipped = chance.sample(rows, FLIPS)
    for row in flipped:
        row[1] = chance.choice(sorted(set("0123") - {row[1]}))
    if suite == "backbone":
        settings += ("backbone=auto",)
    run = trained(rows, folder, *settings)

    def count(texts: list[str]) -> int:
        return len(set(texts[:FLIPS]) & {text for text, _ in flipped})

    found = {"mtl audit": count([row["text"] for row in run.audit()["rows"]])}
    records = Records(RunFolder(run.path).records)
    ids = Rows.joined([records.rows("mine", split) for split in ("train", "dev")])
    texts = [row for split in ("train", "dev") for row in records.texts("mine", split)]
    spec = records.tasks["mine"].spec("mine")
    features = [matrix for matrix, _ in doubts.feature_sets(records, spec, ids, texts)]
    model = LogisticRegression(C=3 if suite == "backbone" else 10, max_iter=1000)
    x = hstack([features[0], *map(csr_matrix, features[1:2])], "csr")
    prob = estimate_cv_predicted_probabilities(x, ids.labels, model, seed=seed)
    flagged = find_label_issues(
        ids.labels, prob, return_indices_ranked_by="self_confidence", n_jobs=1
    )
    ranked = np.argsort(get_label_quality_scores(ids.labels, prob))
    for name, order in (("cleanlab, its issues", flagged), ("cleanlab, its scores", ranked)):
        found[name] = count([texts[row][0] for row in order])
    return found


PARTS = {"suggest": (suggest, ("banking77", "clinc150")), "audit": (audit, ("offline", "backbone"))}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"of: {' '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    find_devices(Train(threads=given.threads))
    for part, seed in itertools.product(given.parts, range(given.seeds)):
        work, suites = PARTS[part]
        settings = f"seed={seed}", f"train.threads={given.threads or 'null'}"
        for suite in suites:
            with tempfile.TemporaryDirectory() as folder:
                store(
                    OUT / suite / f"{part}-{seed}.json", work, suite, seed, Path(folder), *settings
                )
    print_table(OUT, [suite for _, suites in PARTS.values() for suite in suites])


if __name__ == "__main__":
    main()

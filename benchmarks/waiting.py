"""Where users wait without a backbone, beside the last release: runs, and answers.

    python benchmarks/waiting.py                          every part
    python benchmarks/waiting.py runs --suite finance
    taskset -c 0 python benchmarks/waiting.py predict answers    after `runs --suite reviews`
    taskset -c 0 python benchmarks/waiting.py pairs              after `runs --suite sick`

Run nothing else meanwhile.
"""

import argparse
import contextlib
import shutil
import time
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import common
from mtl.analysis.baseline import tfidf_predictions
from mtl.data.records.store import Records
from mtl.files import read_json
from mtl.workflows.export import export
from side_by_side import CODE, check_out_release, in_process, loaded, print_rates, server, timed

OUT, ROUNDS = common.OUT / "waiting", 11


def runs(suites: list[str]) -> None:
    for suite in suites:
        for version in CODE:
            shutil.rmtree(out := OUT / suite / version, ignore_errors=True)
            command = "-m", "mtl", "train", common.config_of(suite), "--out", out
            seconds, peak = timed(version, *command)
            stages = read_json(out / "run.json")["seconds"]
            print(f"{suite}, {version}: {seconds:.0f} s {stages}, {peak:.0f} MB", flush=True)
        if suite == "reviews":
            records = Records(out / "records")
            pools, began = common.plan_for(suite, records).pools, time.perf_counter()
            tfidf_predictions(records, pools, dict.fromkeys(records.tasks, "test"))
            print(f"reviews, the TF-IDF fit: {time.perf_counter() - began:.1f} s", flush=True)


def reviews() -> tuple[dict[str, Path], Records, list[str]]:
    """Each version's export of one domain, and the unlabeled texts of all domains."""
    models = {version: OUT / "reviews" / version / "export/books.pb" for version in CODE}
    records = Records(OUT / "reviews/now/records")
    texts = [text for task in records.tasks for (text,) in records.texts(task, "unlabeled")]
    np.random.default_rng(0).shuffle(texts)
    return models, records, texts


def predict(_: object) -> None:
    models, _, texts = reviews()
    for version, path in models.items():
        command = version, "-m", "mtl", "predict", path
        timed(*command, given="\n".join(texts[:64]))  # numba compiles once
        one = [timed(*command, given=texts[n]) for n in range(3)]
        seconds, peak = map(median, zip(*one, strict=True))
        whole = timed(*command, given="\n".join(texts))[0]
        rate = len(texts) / (whole - seconds)
        print(f"mtl predict, {version}: {seconds:.2f} s, {peak:.0f} MB; then {rate:.0f} a second")


def answers(_: object) -> None:
    models, records, texts = reviews()
    export(OUT / "reviews/now", "books", ngrams := OUT / "ngrams.pb", parts="ngrams")
    export(OUT / "reviews/now", "books", onnx := OUT / "books.onnx")
    scikit = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    scikit.fit(
        [text for (text,) in records.texts("books", "train")], records.rows("books", "train").labels
    )
    fasttext, _ = common.fit_fasttext(records, ["books"], lr=0.5, epoch=5, thread=1)
    with contextlib.ExitStack() as stack:
        timers = {}
        for version, path in models.items():
            timers[f"mtl.load, {version}"] = stack.enter_context(loaded(version, path))
            _, timers[f"mtl serve, {version}"] = stack.enter_context(server(version, path))
        others = {
            "the graph on TensorFlow": loaded("now", models["now"], "graph"),
            "--parts ngrams": loaded("now", ngrams),
            "ONNX": loaded("now", onnx),
        }
        timers |= {name: stack.enter_context(each) for name, each in others.items()}
        timers["scikit-learn"] = in_process(scikit.decision_function)
        timers["fastText"] = in_process(lambda batch: fasttext.predict([x.lower() for x in batch]))
        print_rates("raw reviews a second", timers, iter(texts), {64: 8, 1: 200}, ROUNDS)


def pairs(_: object) -> None:
    rows = Records(OUT / "sick/now/records").texts("sick", "test")
    with contextlib.ExitStack() as stack:
        timers = {
            f"mtl.load, {x}": stack.enter_context(loaded(x, OUT / "sick" / x / "export/sick.pb"))
            for x in CODE
        }
        print_rates("pairs a second", timers, iter(rows), {64: 4, 1: 100}, rounds=10)


def main() -> None:
    parts = {"runs": runs, "predict": predict, "answers": answers, "pairs": pairs}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=parts, help=f"of: {' '.join(parts)}")
    parser.add_argument("--suite", nargs="*", default=["reviews", "sick", "mrpc"])
    given = parser.parse_args()
    check_out_release()
    for part in given.parts:
        parts[part](given.suite)


if __name__ == "__main__":
    main()

"""What an encoder's vectors, a teacher and an earlier run are worth, in test accuracy.

    python benchmarks/borrowing.py                      every part, three seeds
    python benchmarks/borrowing.py uci speed

Each result is stored under runs/benchmarks/borrowing and not measured again. Run nothing else
during the part `speed`.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from unittest import mock

import numpy as np
from huggingface_hub import hf_hub_download

import common
from accuracy import accuracy, scored_tasks, without_leaks
from mtl.analysis.baseline import tfidf_predictions
from mtl.config.load import load_config
from mtl.config.schema import Config, Distill, Train
from mtl.core.labels import whole_pool_of
from mtl.data.cache import Cache
from mtl.data.records.store import Records
from mtl.encoders.pretrained.reading import read_model
from mtl.files import read_json, write_json
from mtl.model.kept import KeptModel
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.preparing.teachers.encoder import features, fit_head
from mtl.runs.folder import RunFolder
from mtl.runtime.load import load
from mtl.training.distributed.devices import find_devices
from mtl.workflows.prepare import prepare
from mtl.workflows.train import train

OUT = common.OUT / "borrowing"
ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENCODERS = {"uci": ENGLISH, "intents": ENGLISH, "reviews": ENGLISH, "covid": MULTILINGUAL}
VARIANTS = {
    "uci": ("defaults", "vectors", "vectors+teacher"),
    "intents": ("vectors",),
    "reviews": ("defaults", "vectors+teacher"),
    "covid": ("vectors",),
}
ADDED = ("MR", "books", "electronics", "music")
MAX_TOKENS, ROUNDS = Distill().max_tokens, 5
Figures = dict[str, float]


def config_for(suite: str, variant: str, *settings: str) -> Config:
    keys = {"vectors": "vectors.source", "teacher": "teacher"}
    borrowed = [f"{key}=hf:{ENCODERS[suite]}" for name, key in keys.items() if name in variant]
    return load_config([common.config_of(suite)], [*borrowed, *settings])


def trained(config: Config, name: str, export: bool = False) -> RunFolder:
    """The seeds of one `name` share their records."""
    data, run = OUT / f"{name}-data", RunFolder(OUT / f"{name}-{config.seed}")
    if config.start_from is None and not run.is_run():
        prepare(config, data)
        common.share_records(data / "records", run)
    train(config, run.path, export=export)
    return run


def borrowed(suite: str, variant: str, seed: int) -> Figures:
    config = config_for(suite, variant, f"seed={seed}")
    run = trained(config, f"{suite}-{variant}", export=seed == 0)
    records, metrics, predicted = Records(run.records), read_json(run.metrics), {}
    for task in scored_tasks(config, records):
        kept = KeptModel.load(run.kept(task))
        predicted[task] = kept.predict_splits(records, ["test"])["test"][0].decided
    found = {"": accuracy(records, predicted), "without leaks": without_leaks(records, predicted)}
    found |= {t: accuracy(records, {t: p}) for t, p in predicted.items() if t in ADDED}
    if config.teacher:
        found["teacher"] = 100 * fmean(metrics["teacher"][t]["test"]["accuracy"] for t in predicted)
    if seed:
        shutil.rmtree(run.path)
    return found


def linear_models(suite: str) -> Figures:
    """TF-IDF, and a head on the frozen encoder. Both pool as mtl does, and train on dev too."""
    config = config_for(suite, "defaults", "vectors.source=random")
    prepare(config, OUT / f"{suite}-linear")
    records = Records(OUT / f"{suite}-linear/records")
    pools, tasks = common.plan_for(suite, records).pools, scored_tasks(config, records)
    heads, predicted = {}, {}
    encoder = SentenceEncoder(read_model(ENCODERS[suite], MAX_TOKENS))
    for task in tasks:
        info = records.tasks[task]
        pool = whole_pool_of(task, len(info.labels), [] if info.pair else pools).maps
        if tuple(pool) not in heads:
            parts = [(t, split) for t in pool for split in ("train", "dev")]
            x = features(encoder, [r for p in parts for r in records.texts(*p)])
            y = np.concatenate([pool[t].send(records.rows(t, s).labels) for t, s in parts])
            heads[tuple(pool)] = fit_head(x, y, len(info.labels))
        x = features(encoder, records.texts(task, "test"))
        predicted[task] = pool[task].fetch(heads[tuple(pool)].margins(x)).argmax(1)
    linear = tfidf_predictions(records, pools, dict.fromkeys(tasks, "test"))
    return {"tf-idf": accuracy(records, linear), "encoder": accuracy(records, predicted)}


def added(domain: str, seed: int) -> Figures:
    """To set against the same domain under "reviews, defaults"."""
    others = config_for("reviews", "defaults", f"seed={seed}")
    del others.tasks[domain]
    base = trained(others, f"without-{domain}")
    settings = [f"start_from={json.dumps(str(base.path))}", "train.freeze_shared=true"]
    config = config_for("reviews", "defaults", f"seed={seed}", *settings)
    run = trained(config, f"added-{domain}")
    score = read_json(run.metrics)["tasks"][domain]["test"]["accuracy"]
    for folder in (base, run):
        shutil.rmtree(folder.path)
    return {domain: 100 * score}


def speed(suite: str) -> Figures:
    """Raw test texts a second, and MB, in turns. A teacher changes an export's weights alone."""
    untaught = [variant for variant in VARIANTS[suite] if "teacher" not in variant]
    runs = {v: trained(config_for(suite, v), f"{suite}-{v}", export=True) for v in untaught}
    run = runs[untaught[0]]
    task = run.state().exported[-1]
    texts = Records(run.records).texts(task, "test", 400)
    found = {f"{name} MB": run.export(task).stat().st_size / 1e6 for name, run in runs.items()}
    weights = Path(hf_hub_download(ENCODERS[suite], "model.safetensors"))
    found["encoder MB"] = weights.stat().st_size / 1e6
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, MTL_CACHE=cache),
        mock.patch.object(Cache, "get", side_effect=lambda _: {}),
    ):
        encoder = SentenceEncoder(read_model(ENCODERS[suite], MAX_TOKENS))
        work = {name: load(run.export(task)).predict_proba for name, run in runs.items()}
        work["encoder"] = lambda rows: features(encoder, rows)
        seconds = {name: [] for name in work}
        for _ in range(ROUNDS):
            for name, predict in work.items():
                began = time.perf_counter()
                predict(texts)
                seconds[name].append(time.perf_counter() - began)
    return found | {f"{name} rows/s": len(texts) / median(s) for name, s in seconds.items()}


def store(name: str, work: Callable[..., Figures], *arguments: object) -> None:
    if not (path := OUT / f"{name}.json").exists():
        write_json(path, work(*arguments))


def print_results() -> None:
    rows: dict[str, list[float]] = {}
    for path in sorted(OUT.glob("*.json")):
        for name, value in read_json(path).items():
            rows.setdefault(f"{path.stem.rpartition('-')[0]} {name}", []).append(value)
    for name, values in rows.items():
        print(f"{name:50}{fmean(values):8.2f}  ({' '.join(f'{v:.1f}' for v in values)})")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = [*VARIANTS, *ADDED, "speed"]
    parser.add_argument("parts", nargs="*", default=parts, help=f"of: {' '.join(parts)}")
    parser.add_argument("--variant", nargs="*", help="only these, of: defaults vectors ... linear")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    find_devices(Train(threads=arguments.threads))
    for part in arguments.parts:
        if part == "speed":
            for suite in VARIANTS:
                store(f"{suite}, speed-0", speed, suite)
            continue
        if part in ADDED:
            for seed in range(arguments.seeds):
                store(f"reviews, added-{part}{seed}", added, part, seed)
            continue
        for variant in arguments.variant or (*VARIANTS[part], "linear"):
            if variant == "linear":
                store(f"{part}, linear-0", linear_models, part)
                continue
            for seed in range(arguments.seeds):
                store(f"{part}, {variant}-{seed}", borrowed, part, variant, seed)
    print_results()


if __name__ == "__main__":
    main()

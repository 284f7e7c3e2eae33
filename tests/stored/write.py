"""Store what this version writes, for later releases to open.

In the folder tests, run: python -m stored.write vN
"""

import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import mtl
from backbones import write_model
from mtl.core.cells import listed
from support import mtl as command

WORDS = {"差": ["bad", "poor", "糟"], "好": ["good", "fine", "棒"]}
TEXTS = [(f"{word} thing {n}", label) for n in range(8) for label in WORDS for word in WORDS[label]]
PAIRS = [(f"w{n} x{n}", f"x{n + n % 2} w{n + n % 2}", ["same", "other"][n % 2]) for n in range(40)]
TAGS = [["late"] * (n % 2) + ["rude"] * (n % 3 == 0) for n in range(48)]
TICKETS = [(" ".join([*tags, f"n{n}"]), tags) for n, tags in enumerate(TAGS)]
ASKED = {"texts": ["good", "糟 thing", "", "unseen"], "pairs": [["w1 x1", "x1 w1"], ["a", "b"]]}
ASKED |= {"tags": ["late rude", "latest", ""], "inbox": ASKED["texts"], "named": ASKED["texts"]}
TABLE = [
    {"title": f"n{n}", "body": text, "shop": "ab"[n % 2], "price": n % 7, "mood": label}
    | {"word": text.split()[0], "stars": n % 3 + 1, "hours": n / 4}
    for n, (text, label) in enumerate(TEXTS)
]
COLUMNS = {"text": ["title", "body"], "features": ["shop", "price"]}
OUTPUTS = {"mood": {}, "word": {}, "stars": {"objective": "ordinal"}, "hours": {}}
ASKED["table"] = [TABLE[0], {"title": "", "body": "unseen", "shop": "c", "price": ""}]
TINY = {
    "vectors.source": "random",
    "vectors.dim": 4,
    "model.filters": 2,
    "model.hidden": {"pairs": 4},
    "train.max_steps": 12,
    "train.keep_checkpoints": 1,
}


def newer_runs(folder: Path) -> dict[str, mtl.Run]:
    """By target: several labels a row, a table, and on a backbone no labels or only names."""
    texts, inbox = {"train": TEXTS}, [f"{text} again" for text, _ in TEXTS]
    tags = {"texts": texts, "tags": {"train": TICKETS, "multi_label": "all"}}
    backbone = {"backbone": write_model(folder / "bert"), "model.filters": 2, "train.max_steps": 12}
    configs = {
        "tags": (tags, TINY),
        "inbox": ({"texts": texts, "inbox": {"unlabeled": inbox}}, backbone),
        "named": ({"named": {"unlabeled": inbox, "labels": ["bad", "good"]}}, backbone),
        "table": ({"table": {"train": TABLE, "outputs": OUTPUTS, **COLUMNS}}, TINY),
    }
    return {
        target: mtl.train({"tasks": tasks}, folder / target, target=target, settings=settings)
        for target, (tasks, settings) in configs.items()
    }


def printed(path: Path, task: str) -> list[dict]:
    """What `mtl predict` prints for the task's asked rows."""
    rows = ASKED[task]
    if task != "table":
        rows = [dict(zip(("text", "text_b"), listed(row), strict=False)) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        asked = Path(folder, "asked.jsonl")
        asked.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        return list(map(json.loads, command("predict", path, asked).stdout.splitlines()))


def main(folder: Path) -> None:
    folder.mkdir()
    tasks = {"texts": {"train": TEXTS, "test": 6}, "pairs": {"train": PAIRS}}
    run = mtl.train({"tasks": tasks}, folder / "run", settings=TINY)
    run.export("texts", folder / "int8.pb", int8=True)
    run.export("texts", folder / "texts.onnx")
    run.export("texts", folder / "savedmodel", format="savedmodel")
    mtl.compare({"tasks": {"texts": tasks["texts"]}}, folder / "compare", settings=TINY, seeds=1)
    texts, labels = zip(*TEXTS, strict=True)
    fitted = mtl.MultiTaskClassifier(settings=TINY).fit(texts, [x == "好" for x in labels])
    (folder / "estimator.pickle").write_bytes(pickle.dumps(fitted))

    runs = dict.fromkeys(tasks, run) | newer_runs(folder)
    runs["table"].export("table", folder / "table.onnx")
    runs["inbox"].export("inbox", folder / "inbox-int8.pb", int8=True)
    regressor = mtl.MultiTaskRegressor(settings=TINY).fit(texts, [x["hours"] for x in TABLE])
    (folder / "regressor.pickle").write_bytes(pickle.dumps(regressor))

    exports = {f"{run.path.name}/export/{task}.pb": task for task, run in runs.items()}
    exports |= {"table.onnx": "table", "inbox-int8.pb": "inbox"}
    whole = {name: printed(folder / name, task) for name, task in exports.items()}
    del runs["table"]  # its answers are no one array
    answers = {task: runs[task].model(task).predict_proba(ASKED[task]).tolist() for task in runs}
    answers["regressor"] = regressor.predict(ASKED["texts"]).tolist()
    answers["estimator"] = fitted.predict_proba(ASKED["texts"]).tolist()
    expected = json.dumps(
        {"asked": ASKED, "answers": answers, "printed": whole}, ensure_ascii=False
    )
    (folder / "expected.json").write_text(expected + "\n", encoding="utf-8")
    for config in folder.glob("*/config.yaml"):  # some name the backbone's folder by its whole path
        config.write_text(config.read_text("utf-8").replace(str(folder), ".."), "utf-8")
    # These are no stored formats, and a log could name this machine's folders.
    for name in (".lock", "train.log", "report.html"):
        for path in folder.rglob(name):
            path.unlink()
    for path in list(folder.glob("*/tensorboard")):
        shutil.rmtree(path)


if __name__ == "__main__":
    main(Path(__file__).with_name(sys.argv[1]))

"""Small synthetic corpora, and ways to run the command on them."""

import hashlib
import itertools
import json
import random
import sys
from pathlib import Path

import numpy as np
import yaml
from click.testing import CliRunner

from mtl.cli import main
from mtl.runtime.meta import ExportMeta
from mtl.runtime.model import Model

ROOT = Path(__file__).parents[1]
DATA = ROOT / "data"
COMMAND = [sys.executable, "-m", "mtl"]
CUES = (("bad", "awful", "poor", "dull"), ("good", "great", "fine", "lovely"))
SMALL = {
    "vectors": {"source": "random", "dim": 16},
    "model": {"filters": 8, "hidden": {"pairs": 16}},
    "train": {"batch_size": 16, "learning_rate": 0.01},
}


class Constant(Model):
    """It gives every text the same probabilities."""

    def __init__(self, *prob, **meta):
        tokenizer = {"mode": "auto", "max_tokens": 9}
        origin = {"mtl": "0", "seed": 0, "tasks": [], "phase": "", "step": 0, "averaged": []}
        origin["metric"] = "accuracy"
        named = {"task": "films", "labels": ["neg", "pos"], "columns": {}, "origin": origin}
        super().__init__(ExportMeta(**named | meta, pair=False, tokenizer=tokenizer))
        self.prob = np.array(prob, np.float32)

    def _probabilities(self, rows):
        return np.tile(self.prob, (len(rows), 1))


def write_texts(path, rows, topic="thing", *, labels=("neg", "pos"), cues=CUES, noise=0.0, seed=0):
    """Each text has words of its topic, and one cue that gives its label away."""
    chance = random.Random(f"{topic}{seed}")
    lines = ["text\tlabel"]
    for row in range(rows):
        label = row % len(labels)
        words = [f"{topic}{chance.randrange(30)}" for _ in range(chance.randint(2, 9))]
        words.insert(chance.randrange(len(words)), chance.choice(cues[label]))
        shown = chance.choice(labels) if chance.random() < noise else labels[label]
        lines.append(f"{' '.join(words)}\t{shown}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return str(path)


def write_pairs(path, rows, seed=0):
    """A pair is `same` where one side is the other's words in another order."""
    chance = random.Random(seed)
    lines = ["text\ttext_b\tlabel"]
    for row in range(rows):
        a, b = ([f"w{chance.randrange(400)}" for _ in range(chance.randint(3, 6))] for _ in "ab")
        b = chance.sample(a, len(a)) if row % 2 else b
        lines.append(f"{' '.join(a)}\t{' '.join(b)}\t{'same' if row % 2 else 'other'}")
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def write_tickets(path, rows, topics=("billing", "delivery", "login"), seed=0):
    """Each topic is there at random, with one of its cues. Returns the texts and their labels."""
    chance, found = random.Random(seed), []
    for _ in range(rows):
        labels = [topic for topic in topics if chance.random() < 0.35]
        words = [f"w{chance.randrange(60)}" for _ in range(chance.randint(2, 5))]
        words += [f"{topic[::-1]}{chance.randrange(2)}" for topic in labels]
        found.append((" ".join(chance.sample(words, len(words))), labels))
    path.write_text("".join(json.dumps({"text": t, "labels": x}) + "\n" for t, x in found))
    return found


def sentences(count, seed=0, words=9):
    """Texts of made-up words, which say nothing and have little in common."""
    chance = random.Random(seed)
    known = ["".join(parts) for parts in itertools.product("bdgklmnprst", "aeiou", repeat=2)]
    return [" ".join(chance.choices(known, k=words)) for _ in range(count)]


def with_copies(texts):
    """Each text with a random label, three times: as it is, as a reply, and with an ending."""
    chance, rows = random.Random(0), []
    for text in texts:
        label, reply = chance.choice("xy"), chance.choice(["RE: ", "Fwd: "]) + text
        rows += [(text, label), (reply, label), (text + chance.choice(["!!", " :)"]), label)]
    return rows


def two_tasks(folder, rows=120, **options):
    return {
        name: {"train": write_texts(folder / f"{name}.tsv", rows, name, **options)} for name in "ab"
    }


def config_for(folder, tasks, **settings):
    merged = {key: SMALL[key] | settings.pop(key, {}) for key in SMALL}
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"tasks": tasks, **merged, **settings}, sort_keys=False))
    return path


def mtl(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "report could not be written" not in result.stderr
    assert "report has no labels to check" not in result.stderr
    return result


def as_json(*arguments):
    return json.loads(mtl(*arguments, "--json").stdout)


def refusal(*arguments, **options):
    """The one message with which the command refuses bad input."""
    errors = [x for x in mtl(*arguments, status=2, **options).stderr.splitlines() if "error: " in x]
    assert len(errors) == 1
    return errors[0]


def history(run, kind=None):
    entries = map(json.loads, (run / "history.jsonl").read_text(encoding="utf-8").splitlines())
    return [entry for entry in entries if kind in (None, entry["kind"])]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def outcome(run):
    """Everything that must not depend on interruptions."""
    entries = [{k: v for k, v in e.items() if k not in ("time", "speed")} for e in history(run)]
    newest = np.load(max(run.glob("checkpoints/step-*")))
    return (
        contents(run / "export"),
        entries,
        {k: newest[k].tobytes() for k in newest if k != "header"},
    )

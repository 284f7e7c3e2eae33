"""Small synthetic corpora, and ways to run the command on them."""

import csv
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
from mtl.runtime.model import Model, Response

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

    def _respond(self, rows):
        answer = self.outputs[0].objective.answer(np.tile(self.prob, (len(rows), 1)))
        return Response([answer], None)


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


QUEUES = {"billing": ("refund", "invoice"), "delivery": ("late", "lost")}
TABLE = {
    "text": ["title", "body"],
    "features": ["product", "age"],
    "outputs": {
        "queue": {},
        "issue": {},
        "priority": {"objective": "ordinal", "labels": ["low", "normal", "high"]},
        "hours": {},
        "tags": {"multi_label": "all"},
        "team": {},
    },
}


def table_rows(count, seed=0):
    """Tickets for TABLE. The title tells the issue, and so the queue; the body only seems to.

    Words in the body tell the priority and the tags, and the product tells the team. The hours
    double with each grade of priority, and grow with the age. Some cells are empty.
    """
    chance, rows = random.Random(seed), []
    issues = [(queue, issue) for queue, own in QUEUES.items() for issue in own]
    for number in range(count):
        queue, issue = chance.choice(issues)
        grade, product, age = chance.randrange(3), chance.choice("ABC"), chance.uniform(0, 2000)
        tags = [tag for tag in ("legal", "vip") if chance.random() < 0.4]
        body = [f"w{chance.randrange(80)}" for _ in range(5)] + [tag[::-1] for tag in tags]
        body += [("calm", "soon", "asap")[grade], chance.choice(issues)[1]]
        row = {
            "title": f"{issue} t{chance.randrange(40)}",
            "body": " ".join(chance.sample(body, len(body))),
            "product": product,
            "age": f"{age:,.0f}",
            "queue": queue,
            "issue": "" if number % 9 == 4 else issue,
            "priority": ("low", "normal", "high")[grade],
            "hours": ""
            if number % 7 == 3
            else f"{2 ** (grade + age / 1000 + chance.gauss(0, 0.3)):.2f}",
            "tags": ";".join(tags),
            "team": "red" if (product == "A") != (chance.random() < 0.08) else "blue",
        }
        rows.append(row)
    return rows


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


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

"""One stream of entries, shown three ways: history.jsonl, TensorBoard and log lines."""

import json
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mtl.backend import tf

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
Entry = dict[str, Any]


class History:
    """Writes a run's entries to the file `history`, to the folder `tensorboard` and to the log.

    The file is first cut back to `size` bytes, which is how long it was when the restored
    checkpoint was written. The attribute `size` then follows its length.
    """

    def __init__(self, history: Path, tensorboard: Path, size: int) -> None:
        self._history = history.open("a+b", buffering=0)
        self._history.seek(0)
        kept = self._history.read(size)
        kept = kept[: kept.rfind(b"\n") + 1]
        self._history.truncate(len(kept))
        self.size = len(kept)
        # Events are written anew from the history, so that a resume leaves no point twice.
        tensorboard.mkdir(exist_ok=True)
        for old in tensorboard.glob("events.out.tfevents.*.mtl"):
            old.unlink()
        name = f"events.out.tfevents.{int(time.time())}.mtl"
        self._events = tf.io.TFRecordWriter(os.fspath(tensorboard / name))
        self._emit(tf.compat.v1.Event(wall_time=time.time(), file_version="brain.Event:2"))
        for line in kept.splitlines():
            self._emit(_event(json.loads(line)))

    def write(self, entry: Entry) -> None:
        """Add the time and the format's version to `entry`, and write it in all three ways."""
        entry = {**entry, "time": round(time.time(), 3), "format_version": FORMAT_VERSION}
        line = memoryview((json.dumps(entry, ensure_ascii=False) + "\n").encode())
        while line:  # an unbuffered file may take only a part
            written = self._history.write(line)
            self.size += written
            line = line[written:]
        self._emit(_event(entry))
        for level, text in _lines(entry):
            log.log(level, "%s", text)

    def _emit(self, event: Any) -> None:
        try:
            self._events.write(event.SerializeToString())
            self._events.flush()
        except tf.errors.OpError as error:
            raise OSError(error.message) from None

    def close(self) -> None:
        """Close the history file and TensorBoard's file."""
        self._history.close()
        try:
            self._events.close()
        except tf.errors.OpError as error:
            raise OSError(error.message) from None


def _event(entry: Entry) -> Any:
    """Return the TensorBoard event for `entry`: its numbers as scalars, its samples as text."""
    event = tf.compat.v1.Event(wall_time=entry["time"], step=entry["step"])
    series = {f"{task}/{entry['kind']}": values for task, values in entry["tasks"].items()}
    series |= {key: entry[key] for key in ("speed", "policy", "best") if key in entry}
    for prefix, values in series.items():
        for name, value in values.items():
            if name != "examples":
                event.summary.value.add(tag=f"{prefix}/{name}", simple_value=value)
    for task, samples in entry.get("samples", {}).items():
        # TensorBoard renders Markdown; in an indented block, users' text stays text.
        text = "\n".join(f"    {_sample(sample)}" for sample in samples)
        value = event.summary.value.add(tag=f"{task}/samples", tensor=tf.make_tensor_proto(text))
        value.metadata.plugin_data.plugin_name = "text"
    return event


def _sample(sample: dict[str, Any]) -> str:
    """Return a line with a sample's texts, its prediction and its true label."""
    texts = " | ".join(map(repr, sample["texts"]))
    return f"{texts}: {sample['predicted']!r} ({sample['prob']:.2f}), truly {sample['label']!r}"


def _figures(values: dict[str, float]) -> str:
    """Return the names and values of a task's statistics as one line."""
    shown = (f"{name} {value:.4g}" for name, value in values.items() if name != "examples")
    return ", ".join(shown).replace("_", " ")


def _lines(entry: Entry) -> Iterator[tuple[int, str]]:
    """Yield the level and text of each log line: a console headline, and details for train.log."""
    head = f"step {entry['step']} {entry['phase']}"
    tasks = entry["tasks"]
    if entry["kind"] == "train":
        loss = sum(values["loss"] for values in tasks.values()) / len(tasks)
        speed = "{steps_per_second:.0f} steps/s, {tokens_per_second:.0f} tokens/s"
        yield logging.DEBUG, f"{head}: loss {loss:.4f}, {speed.format_map(entry['speed'])}"
        yield logging.DEBUG, f"{head} policy: {json.dumps(entry['policy'], ensure_ascii=False)}"
    else:
        yield logging.INFO, f"{head}: {entry['headline']}"
    for task, values in tasks.items():
        yield logging.DEBUG, f"{head} {task} {entry['kind']}: {_figures(values)}"
        for sample in entry.get("samples", {}).get(task, ()):
            yield logging.DEBUG, f"{head} {task} example {_sample(sample)}"

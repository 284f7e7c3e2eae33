"""Results as text for people. `--json` has the same and more."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from mtl.errors import printable

_MOST_LABELS = 12


def table(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """The first `left` columns are aligned left, and the rest right."""

    def width(cell: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in cell)

    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        pads = [" " * (most - width(cell)) for cell, most in zip(row, widths, strict=True)]
        cells = (
            c + p if i < left else p + c for i, (c, p) in enumerate(zip(row, pads, strict=True))
        )
        yield "  ".join(cells).rstrip()


def scores(results: dict[str, Any]) -> Iterator[str]:
    names, optimistic = ("accuracy", "macro_f1", "loss"), results.get("optimistic", ())
    teacher = results.get("teacher", {})
    columns = [*names, *["teacher's accuracy"] * bool(teacher)]
    rows = [["task", "split", "rows", *columns]]
    by_split: dict[str, list[list[float | None]]] = {}

    def cells(values: Sequence[float | None]) -> list[str]:
        return ["" if value is None else f"{value:.4f}" for value in values[: len(columns)]]

    for task, splits in results["tasks"].items():
        for split, found in splits.items():
            shown = split + "*" * (split in optimistic)
            taught = teacher.get(task, {}).get(split, {}).get("accuracy")
            by_split.setdefault(shown, []).append([*(found[name] for name in names), taught])
            rows.append([task, shown, str(found["examples"]), *cells(by_split[shown][-1])])
    for shown, group in by_split.items():
        if len(group) > 2:
            means = [None if None in x else sum(x) / len(x) for x in zip(*group, strict=True)]
            rows.append(["(mean)", shown, "", *cells(means)])
    yield from table(rows, left=2)
    if optimistic:
        why = "the dev rows chose the model" if "dev" in optimistic else "it has training rows"
        yield f"* Optimistic: {why}."


def evaluation(results: dict[str, Any]) -> Iterator[str]:
    """The scores; then the details of a lone task, on its last split."""
    yield from scores(results)
    for task, splits in results["tasks"].items():
        for split, found in splits.items():
            if at := found.get("at_precision"):
                yield from _threshold(f"{task}, {split}", at)
    if len(results["tasks"]) > 1:
        yield "Give --task for the details of one."
        return
    auc = f"; AUC {found['auc']:.4f}" if "auc" in found else ""
    yield from ("", f"On {split}: expected calibration error {found['ece']:.4f}{auc}", "")
    rows = [["label", "rows", "precision", "recall", "f1"]]
    for label, values in found["classes"].items():
        rows.append(
            [printable(label), str(values["examples"]), *(f"{values[n]:.4f}" for n in rows[0][2:])]
        )
    yield from table(rows)
    yield ""
    yield from _confusion(found["confusion"])


def _threshold(rows: str, at: dict[str, Any]) -> Iterator[str]:
    wanted = f"{rows}: for a precision of {at['wanted']}"
    if at["threshold"] is None:
        yield f"{wanted}, no threshold reaches it."
        return
    low, high = at["interval"]
    yield (
        f"{wanted}, --threshold {at['threshold']} answers {at['coverage']:.1%} of the rows. Of "
        f"those {at['answered']:,}, {at['precision']:.1%} are right (95% interval {low:.1%} to "
        f"{high:.1%})."
    )
    if at["too_few_rows"]:
        yield "  These are too few rows to rely on that threshold. Choose it on more, with --data."


def _confusion(counts: dict[str, dict[str, int]]) -> Iterator[str]:
    if len(counts) <= _MOST_LABELS and sum(map(len, counts)) <= 80:
        rows = [
            [printable(truth), *(str(row.get(x, 0)) for x in counts)]
            for truth, row in counts.items()
        ]
        return table([["true \\ predicted", *map(printable, counts)], *rows])
    wrong = sorted(
        (-n, truth, guess)
        for truth, row in counts.items()
        for guess, n in row.items()
        if guess != truth
    )
    rows = [
        [printable(truth), printable(guess), str(-n)] for n, truth, guess in wrong[:_MOST_LABELS]
    ]
    return table([["most confused", "with", "rows"], *rows], left=2)


def check(report: dict[str, Any]) -> Iterator[str]:
    for task, splits in report["tasks"].items():
        for split, found in splits.items():
            yield f"{task}, {split}: {found['examples']:,} rows"
            yield from (f"  {line}" for line in _split(found))
            yield ""
    yield from (f"Hint: {hint}" for hint in report["hints"])


def _split(found: dict[str, Any]) -> Iterator[str]:
    for file in found["files"]:
        header = "" if file["header"] else "no header"
        skipped = f"{file['skipped']} rows skipped" if file["skipped"] else ""
        traits = filter(None, [file["format"], file["encoding"], header, skipped])
        yield f"file     {file['path']} ({', '.join(traits)})"
        yield "columns  " + ", ".join(
            f"{role}: {column!r}" for role, column in file["columns"].items()
        )
    if labels := sorted(found["labels"].items(), key=lambda item: -item[1]):
        more = f", and {len(labels) - _MOST_LABELS} more" * (len(labels) > _MOST_LABELS)
        yield (
            "labels   " + ", ".join(f"{label} ({n:,})" for label, n in labels[:_MOST_LABELS]) + more
        )
    tokens = found["tokens"]
    yield (
        f"tokens   median {tokens['median']}, 95% up to {tokens['p95']}, longest {tokens['max']}; "
        f"{found['truncated']:.1%} of texts truncated; {found['vector_coverage']:.1%} have a vector"
    )
    leaks = "".join(
        f", {n:,} also in the training data of {t}" for t, n in found.get("leaks", {}).items()
    )
    conflicts = f"{found['conflicts']:,} with conflicting labels"
    yield f"repeats  {found['duplicates']:,} duplicates, {conflicts}{leaks}"
    for number, row in enumerate(found["sample"][:3]):
        texts = " | ".join(_short(row[key]) for key in row if key != "label")
        yield f"{'' if number else 'first':9}{row['label'] + ': ' if 'label' in row else ''}{texts}"


def _short(text: str) -> str:
    return text if len(text) <= 70 else text[:69] + "…"


def comparison(summary: dict[str, Any]) -> Iterator[str]:
    reports = dict(summary["tasks"])
    if "mean" in summary:
        reports["mean of all tasks"] = summary["mean"]
    for name, report in reports.items():
        split = "dev (optimistic)" if report["optimistic"] else "test"
        yield f"{name}: {summary['metric']} in % on {split}, mean of {summary['seeds']} seeds"
        rows = [["variant", "score", "network only", "vs alone", "95% interval", "seconds", "MB"]]
        for variant, row in report["variants"].items():
            low, high = row["interval"]
            lead = [f"{100 * row['vs_alone']:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"]
            rows.append(
                [
                    variant,
                    f"{100 * row['mean']:.1f}",
                    f"{100 * row['network']:.1f}" if "network" in row else "",
                    *(lead if variant != "alone" else ["", ""]),
                    f"{row['seconds']:.0f}",
                    f"{row['export_bytes'] / 1e6:.1f}" if "export_bytes" in row else "",
                ]
            )
        yield from table(rows)
        yield ""
    yield from (report["sentence"] for report in reports.values())

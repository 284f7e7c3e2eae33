"""Results as text for people. `--json` has the same and more."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mtl.core.cells import listed
from mtl.core.scores import ALL_RIGHT, by_output, commonest_confusions
from mtl.errors import counted, printable, some

if TYPE_CHECKING:  # `--help` does not wait for NumPy
    from mtl.core.objectives.objective import Wording

_MOST_LABELS, _MOST_ROWS = 12, 5


def table(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """Yield the lines of a table. The first `left` columns are aligned left, and the rest right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="left" if n < left else "right") for n in range(len(rows[0])))
    grid = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        grid.add_row(*map(Text, row))  # a plain string would be read as markup
    for line in Console(width=100_000).render_lines(grid, pad=False):
        yield "".join(segment.text for segment in line).rstrip()


def scores(results: dict[str, Any], first: str | None = None) -> Iterator[str]:
    """Yield the table of each task's scores in a run's metrics, with the metric `first` first."""
    from mtl.core.objectives.kinds import leading_metrics

    outputs = by_output(results["tasks"])
    usual = leading_metrics([x for splits in outputs.values() for x in splits.values()])
    names = list(dict.fromkeys([first if first in (*usual, "loss") else usual[0], *usual, "loss"]))
    optimistic = results.get("optimistic", ())
    teacher = results.get("teacher", {})
    columns = [*names, f"teacher's {usual[0]}"] if teacher else names
    rows = [["task", "split", "rows", *columns]]
    by_split: dict[str, list[list[float | None]]] = {}

    def cells(values: Sequence[float | None]) -> list[str]:
        return ["" if value is None else f"{value:.4f}" for value in values[: len(columns)]]

    for task, splits in outputs.items():
        if not splits:
            rows.append([task, "no labels", "", "unknown"])
        for split, found in splits.items():
            shown = f"{split}*" if split in optimistic else split
            taught = teacher.get(task, {}).get(split)
            values = [_score(found, name) for name in names]
            values.append(_score(taught or {}, usual[0]))
            by_split.setdefault(shown, []).append(values)
            rows.append([task, shown, str(found["examples"]), *cells(values)])
    for shown, group in by_split.items():
        if len(group) > 2 and len(outputs) == len(results["tasks"]):
            means = [None if None in x else sum(x) / len(x) for x in zip(*group, strict=True)]
            rows.append(["(mean)", shown, "", *cells(means)])
    yield from table(rows, left=2)
    for task, splits in results["tasks"].items():
        for split, found in splits.items():
            if ALL_RIGHT in found:
                shown = f"{split}*" if split in optimistic else split
                share = f"{found[ALL_RIGHT]:.4f} of {counted(found['complete'], 'row')}"
                yield f"{task}, {shown}: all labels are right in {share}."
    if optimistic:
        why = "the dev rows chose the model" if "dev" in optimistic else "the run used such rows"
        if results.get("verdict", {}).get("suggested") and "dev" in optimistic:
            yield f"* No fair score: `mtl suggest` picked hard rows, and {why}."
        else:
            yield f"* Optimistic: {why}."


def _score(scores: dict[str, Any], metric: str) -> float | None:
    """With one label a row, micro-F1 is the accuracy."""
    return scores.get(metric, scores.get("accuracy") if metric == "micro_f1" else None)


def evaluation(results: dict[str, Any]) -> Iterator[str]:
    """Yield the scores; then the details of a lone task, on its last split."""
    from mtl.core.objectives.kinds import objective_behind

    yield from scores(results, results.get("verdict", {}).get("metric"))
    outputs = by_output(results["tasks"])
    trained_on = {s for x in results["tasks"].values() for s in x if x[s].get("trained_on")}
    for task, splits in outputs.items():
        for split, found in splits.items():
            if found.get("at_precision") and split not in trained_on:
                wording = objective_behind(found).wording
                yield from _threshold(f"{task}, {split}", found["at_precision"], wording)
    if len(results["tasks"]) > 1:
        yield "Give --task for the details of one."
        return
    if not splits:
        yield "Give --data a labelled file to score it."
        return
    for name, splits in outputs.items():
        split, found = list(splits.items())[-1]
        yield from _details(
            f"On {split}" if name in results["tasks"] else f"{name}, on {split}", found
        )


def parts(results: dict[str, Any]) -> Iterator[str]:
    """Yield the table of parts, with its speeds."""
    found = results["parts"]
    rows = [["parts", f"{found['split']} {found['metric']}", "rows a second", "MB"]]
    for choice in found["choices"]:
        speed = float(f"{choice['rows_per_second']:.2g}")
        size = choice["bytes"] / 1e6
        figures = f"{choice['score']:.4f}", f"{speed:,g}", f"{size:.1f}"
        rows.append([",".join(choice["parts"]), *figures])
    yield from table(rows)
    yield "Speeds within about a tenth of each other are equal, for all that a short trial tells."


def _details(rows_of: str, found: dict[str, Any]) -> Iterator[str]:
    from mtl.core.objectives.kinds import objective_behind

    for sentence in objective_behind(found).on_the_errors(found):
        yield from ("", f"{rows_of}: {sentence}")
    if "classes" not in found:
        return
    auc = f"; AUC {found['auc']:.4f}" if "auc" in found else ""
    yield from ("", f"{rows_of}: expected calibration error {found['ece']:.4f}{auc}", "")
    wording = objective_behind(found).wording
    rows = [["label", "rows", *wording.label_scores]]
    for label, values in found["classes"].items():
        figures = (f"{values[name]:.4f}" for name in wording.label_scores)
        rows.append([printable(label), str(values["examples"]), *figures])
    yield from table(rows)
    yield ""
    yield from _confusion(found["confusion"], wording)


def _threshold(rows: str, at: dict[str, Any], wording: "Wording") -> Iterator[str]:
    wanted = f"{rows}: for a precision of {at['wanted']}"
    if at["threshold"] is None:
        yield f"{wanted}, no threshold reaches it."
        return
    low, high = at["interval"]
    share = wording.coverage.format(share=f"{at['coverage']:.1%}")
    yield (
        f"{wanted}, --threshold {at['threshold']} {share}. Of "
        f"those {at['answered']:,}, {at['precision']:.1%} are right (95% interval {low:.1%} to "
        f"{high:.1%})."
    )
    if at["too_few_rows"]:
        yield "  These are too few rows to rely on that threshold. Choose it on more, with --data."


def _confusion(counts: dict[str, dict[str, int]], wording: "Wording") -> Iterator[str]:
    small = len(counts) <= _MOST_LABELS and sum(map(len, counts)) <= 80
    if wording.confusion_matrix and small:
        rows = [[printable(t), *(str(counts[t].get(x, 0)) for x in counts)] for t in counts]
        yield from table([[" \\ ".join(wording.confusion), *map(printable, counts)], *rows])
        return
    wrong = commonest_confusions(counts, _MOST_LABELS)
    if wrong:
        rows = [[printable(truth), printable(guess), str(n)] for n, truth, guess in wrong]
        yield "Most confused:"
        yield from table([[*wording.confusion, "rows"], *rows], left=2)


def difference(found: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of `mtl diff`."""
    if "outputs" not in found:
        yield from _of_an_output(found)
        return
    for name, own in found["outputs"].items():
        yield from (f"{name}:", *_of_an_output(own), "")
    for key in ("added", "lost"):
        if differing := found[f"outputs_{key}"]:
            yield f"Outputs {key}: {some(differing, 25)}."
    yield found["sentence"]


def _answer(answer: Any) -> str:
    """Return a label, a list of labels or a number as text."""
    return f"{answer:g}" if isinstance(answer, float) else ", ".join(listed(answer)) or "(none)"


def _of_an_output(found: dict[str, Any]) -> Iterator[str]:
    rows = [["label", "rows", "old F1", "new F1", "change"]]
    changed = sorted(found["classes"].items(), key=lambda item: item[1]["change"])
    most = {*sorted(found["classes"], key=lambda x: -abs(found["classes"][x]["change"]))[:20]}
    for label, x in (item for item in changed if item[0] in most):
        figures = f"{x['old']:.4f}", f"{x['new']:.4f}", f"{x['change']:+.4f}"
        rows.append([printable(label), str(x["examples"]), *figures])
    if changed:
        yield from table(rows)
    if len(changed) > len(most):
        yield "These changed most. --json has every label."
    for key in ("added", "lost"):
        if differing := found[f"labels_{key}"]:
            yield f"Labels {key}: {some(differing, 25)}."
    for key in ("fixed", "broken"):
        shown = found[f"{key}_rows"][:_MOST_ROWS]
        more = f", the first {len(shown)} (--json has all)" if found[key] > len(shown) else ""
        yield from ("", f"{key.capitalize()}: {counted(found[key], 'row')}{more}")
        rows = [["line", "label", "old", "new", "text"]]
        for row in shown:
            labels = (_answer(row[name]) for name in ("label", "old", "new"))
            texts = " | ".join(_short(row[name]) for name in ("text", "text_b") if name in row)
            rows.append([str(row["line"]), *map(printable, [*labels, texts])])
        if shown:
            yield from table(rows, left=5)
    yield from ("", found["sentence"])


def check(report: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of `mtl check`."""
    for task, splits in report["tasks"].items():
        for split, found in splits.items():
            yield f"{task}, {split}: {counted(found['examples'], 'row')}"
            yield from (f"  {line}" for line in _split(found))
            yield ""
    yield from (f"Hint: {hint}" for hint in report["hints"])


def _split(found: dict[str, Any]) -> Iterator[str]:
    for file in found["files"]:
        header = "" if file["header"] else "no header"
        skipped = f"{counted(file['skipped'], 'row')} skipped" if file["skipped"] else ""
        traits = filter(None, [file["format"], file["encoding"], header, skipped])
        yield f"file     {file['path']} ({', '.join(traits)})"
        yield "columns  " + ", ".join(f"{role}: {c!r}" for role, c in file["columns"].items())
        if unused := file.get("unused"):
            shown = [f"{name!r} ({kind})" for name, kind in list(unused.items())[:_MOST_LABELS]]
            yield f"unused   {', '.join(shown)}: name any with --text, --feature or --label"
    if features := found.get("features"):
        yield "features " + ", ".join(f"{name} ({kind})" for name, kind in features.items())
    yield from _answers(found)
    for name, output in found.get("outputs", {}).items():
        yield f"output   {name}, in {counted(output['examples'], 'row')}"
        yield from (f"  {line}" for line in _answers(output))
    tokens = found["tokens"]
    yield (
        f"tokens   median {tokens['median']}, 95% up to {tokens['p95']}, longest {tokens['max']}; "
        f"{found['vector_coverage']:.1%} have a vector"
    )
    yield from _cuts(found)
    leaked = found.get("leaks", {}).items()
    leaks = "".join(f", {n:,} also in the training data of {task}" for task, n in leaked)
    conflicts = f"{found['conflicts']:,} with conflicting labels"
    near = counted(found["near_copies"], "near copy", "near copies")
    if lines := found.get("first_near_copy"):
        near += f" (line {lines[0]} is one of line {lines[1]})"
    yield f"repeats  {counted(found['duplicates'], 'duplicate')}, {conflicts}, {near}{leaks}"
    for number, row in enumerate(found["sample"][:3]):
        cells = [*(row[key] for key in ("text", "text_b") if key in row), *row.get("features", ())]
        answers = row.get("outputs", {}).values() or ([row["label"]] if "label" in row else [])
        label = f"{' / '.join(map(_answer, answers))}: " if answers else ""
        yield f"{'' if number else 'first':9}{label}{' | '.join(map(_short, cells))}"


def _answers(found: dict[str, Any]) -> Iterator[str]:
    if labels := sorted(found["labels"].items(), key=lambda item: -item[1]):
        more = f", and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
        yield "labels   " + ", ".join(f"{x} ({n:,})" for x, n in labels[:_MOST_LABELS]) + more
    if numbers := found.get("numbers"):
        yield "numbers  from {min:g} to {max:g}, with the median {median:g}".format_map(numbers)
    if sizes := found.get("labels_in_a_row"):
        yield "in a row " + ", ".join(
            f"{counted(int(size), 'label')} ({n:,})" for size, n in sizes.items()
        )


def _cuts(found: dict[str, Any]) -> Iterator[str]:
    network = f"the network reads {found['max_tokens']:,} tokens"
    if pieces := found.get("backbone_tokens"):
        yield (
            f"backbone median {pieces['median']}, 95% up to {pieces['p95']}, longest "
            f"{pieces['max']}, in its own tokens"
        )
        network = f"the backbone reads {found['max_tokens']:,} of its tokens"
    yield (f"cut      {network}, and loses the middle of {found['truncated']:.1%} of the texts")
    if "ngram_tokens" in found:
        yield (
            f"         the n-grams read {found['ngram_tokens']:,} tokens, and lose that of "
            f"{found['ngrams_truncated']:.1%}"
        )


def _short(text: str) -> str:
    return text if len(text) <= 70 else text[:69] + "…"


def comparison(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of `mtl compare`."""
    reports = dict(summary["tasks"])
    if "mean" in summary:
        reports["mean of all tasks"] = summary["mean"]
    for name, report in reports.items():
        split = "dev (optimistic)" if report["optimistic"] else "test"
        yield f"{name}: {report['metric']} in % on {split}, mean of {summary['seeds']} seeds"
        rows = [["variant", "score", "network only", "vs alone", "95% interval", "seconds", "MB"]]
        for variant, row in report["variants"].items():
            low, high = row["interval"]
            lead = [f"{100 * row['vs_alone']:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"]
            lead = lead if variant != "alone" else ["", ""]
            means = [f"{100 * row[key]:.1f}" if key in row else "" for key in ("mean", "network")]
            size = f"{row['export_bytes'] / 1e6:.1f}" if "export_bytes" in row else ""
            rows.append([variant, *means, *lead, f"{row['seconds']:.0f}", size])
        yield from table(rows)
        yield ""
    yield from (report["sentence"] for report in reports.values())

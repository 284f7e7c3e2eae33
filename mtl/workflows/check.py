"""`mtl check`: what was read, and what is wrong with it. It does not import TensorFlow."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from mtl.config.load import BUILT_IN_VECTORS, SPLITS, encoder_name, is_folder, vector_file
from mtl.config.schema import Config
from mtl.core.task import INPUTS
from mtl.data.corpus import read_corpus
from mtl.data.findings import find_faults, leaked, near_copies, repeats
from mtl.data.from_names import check_from_names, is_from_names
from mtl.data.outputs import OutputCorpus
from mtl.data.readers.reader import Row
from mtl.data.seen import NOTHING_SEEN
from mtl.data.tasks import DEV, TEST, UNLABELED, UNUSED, Corpus, TaskCorpus
from mtl.data.unlabeled import with_unlabeled_target
from mtl.encoders.pretrained.automatic import model_for
from mtl.encoders.pretrained.reading import read_model, read_tokenizer
from mtl.errors import InputError, counted, some
from mtl.text.features import Feature
from mtl.text.names import name_texts
from mtl.text.pieces import PieceTokenizer
from mtl.text.tokenizer import Tokenizer
from mtl.text.vector_files import read_vectors
from mtl.text.vocabulary import most_frequent, prune
from mtl.warm_start.earlier_run import EarlierRun
from mtl.warm_start.settings import with_warm_start

SAMPLE_ROWS = 5
SMALL_CORPUS_ROWS = 5_000
MOST_COUNTED_CHARACTERS = 2_000_000  # of a split, in a backbone's tokens; more are sampled


@dataclass
class _Seen:
    sample: list[Row] = field(default_factory=list)
    lengths: Counter[int] = field(default_factory=Counter)
    words: Counter[str] = field(default_factory=Counter)
    texts: list[str] = field(default_factory=list)  # every `stride`-th
    stride: int = 1
    passed: int = 0  # texts
    characters: int = 0  # of those

    def keep(self, text: str) -> None:
        """Add the text to an even sample of bounded size."""
        self.passed += 1
        if (self.passed - 1) % self.stride:
            return
        self.texts.append(text)
        self.characters += len(text)
        if self.characters > MOST_COUNTED_CHARACTERS and len(self.texts) > 100:
            self.texts = self.texts[::2]
            self.stride *= 2
            self.characters = sum(map(len, self.texts))


def check(config: Config) -> dict[str, Any]:
    """Read the config's corpora, and return what `mtl check --json` prints."""
    config = with_warm_start(with_unlabeled_target(config))
    named = {
        "backbone": config.backbone,
        "teacher": config.teacher,
        "vectors.source": config.vectors.source,
    }
    for setting, value in named.items():
        if is_folder(value):  # a name would need its weights downloaded
            read_model(str(encoder_name(value)), config.text.max_tokens, setting)
    tokenizer = Tokenizer.of(config.text.model_dump())
    seen: dict[tuple[str, str], _Seen] = defaultdict(_Seen)

    def visit(task: str, split: str, row: Row) -> None:
        entry = seen[task, split]
        if len(entry.sample) < 10 * SAMPLE_ROWS:  # some may be skipped for their label
            entry.sample.append(row)
        for text in row.texts:
            tokens = tokenizer.split(text)
            entry.lengths[len(tokens)] += 1
            entry.words.update(tokenizer.truncate(tokens))
            if config.backbone:
                entry.keep(text)
        prune(entry.words, config.text.max_words)

    before = EarlierRun(config.start_from).folder.seen() if config.start_from else NOTHING_SEEN
    corpus = read_corpus(config, visit, before, must_split=False)
    corpus.notes += [
        f"{task}: a backbone tries a sample of its {rows:,} training rows, and encodes more only "
        f"if those help {config.target}."
        for task, rows in corpus.on_trial.items()
    ]
    warnings = corpus.warnings + [finding.message for finding in find_faults(corpus)]
    covered = _words_with_vectors(config, tokenizer, seen, warnings)
    tasks: dict[str, dict[str, Any]] = {name: {} for name in corpus.tasks}
    backbone = encoder_name(config.backbone)
    hints = []
    if config.backbone == "auto" and not config.start_from:
        learnt = [(t, "train" if (t, "train") in seen else "unlabeled") for t in tasks]
        backbone, sentence = model_for((row.texts for row in seen[t].sample) for t in learnt)
        hints.append(sentence)
    windows = config.text.windows(any(task.pair for task in corpus.tasks.values()))
    pieces = _piece_tokenizer(config, backbone, windows, warnings) if config.backbone else None
    for (name, split), entry in seen.items():
        report = tasks[name][split] = _describe(corpus.tasks[name], split, entry, corpus)
        report |= _sizes(entry, config, tokenizer, covered)
        if pieces is not None:
            report |= _sizes_in_pieces(entry, pieces)
        warnings += _on_cuts(report, f"{name}: ", split)
        if report["vector_coverage"] < 0.5 and not config.backbone and entry.words.total() > 2000:
            warnings.append(
                f"{name}: only {report['vector_coverage']:.0%} of the {split} tokens have a "
                "vector. Check the language, text.tokenizer and vectors.source."
            )
    hints = corpus.notes + _hints(config, tasks) + hints
    if is_from_names(config):
        check_from_names(config)
    for name, task in corpus.tasks.items():
        if task.from_names:
            hints.append(
                f"{name} has too few labelled rows for a score, and goes by its labels' names."
            )
        for output in task.asked if config.backbone and not task.pair else ():
            if output.has_names and (task.from_names or output.settings.descriptions):
                texts = name_texts(output.labels, output.settings.descriptions)
                hints.append(f"{output.title}: the backbone reads its labels as {some(texts, 25)}.")
        if sources := [source.name for source in task.labels_from]:
            labels = f"the labels {some(task.output.labels)}" if task.output.labels else "a number"
            hints.append(f"{name} takes {labels} from {some(sources)}.")
    return {"tasks": tasks, "warnings": warnings, "hints": hints}


def _piece_tokenizer(
    config: Config, name: str | None, windows: int, warnings: list[str]
) -> PieceTokenizer | None:
    """Return the backbone's tokenizer. It may be downloaded, but no weights are."""
    if config.start_from:
        transformer = EarlierRun(config.start_from).backbone(config.text.max_tokens)
        return transformer.in_windows(windows).tokenizer()
    try:
        return read_tokenizer(str(name), config.text.max_tokens, windows)
    except InputError as error:
        warnings.append(f"The backbone's tokens were not counted. {error}")
        return None


def _on_cuts(report: dict[str, Any], start: str, split: str) -> list[str]:
    warnings = []
    if report["truncated"] > 0.25:
        reader = "backbone" if "backbone_tokens" in report else "network"
        setting = "max_windows" if "backbone_tokens" in report else "max_tokens"
        warnings.append(
            f"{start}{report['truncated']:.0%} of the {split} texts are longer than "
            f"{report['max_tokens']:,} tokens, so the {reader} does not read their middle. "
            f"Raise text.{setting} if it should."
        )
    if report.get("ngrams_truncated"):
        warnings.append(
            f"{start}{report['ngrams_truncated']:.1%} of the {split} texts are longer than "
            f"{report['ngram_tokens']:,} tokens, and no part of the model reads their middle. "
            "Cut them into parts, or raise text.max_tokens."
        )
    return warnings


def _hints(config: Config, tasks: dict[str, Any]) -> list[str]:
    """A backbone is advice for sound data, and so no warning."""
    wanted = [config.target] if config.target else list(tasks)
    sizes = {name: tasks[name].get("train", {}).get("examples", 0) for name in wanted}
    task = min(sizes, key=sizes.__getitem__)
    borrows = config.backbone or config.start_from
    rows = sizes[task]
    if rows >= SMALL_CORPUS_ROWS or borrows or config.vectors.source not in BUILT_IN_VECTORS:
        return []
    return [
        f"{task} has {f'only {rows:,}' if rows else 'no'} training rows. A pretrained transformer "
        "should help: train with --backbone auto, which downloads one."
    ]


def _words_with_vectors(
    config: Config, tokenizer: Tokenizer, seen: dict[tuple[str, str], _Seen], warnings: list[str]
) -> set[str]:
    counts: Counter[str] = Counter()
    for (_, split), entry in seen.items():
        counts.update(entry.words if split in ("train", "unlabeled") else ())
    words = set(most_frequent(counts, config.text.max_words))
    vectors = config.vectors
    path = vector_file(config)
    if path is None:
        return words
    found = read_vectors(path, tokenizer, words, vectors.max_words, vectors.dim)
    warnings += found.warnings(path)
    return set(found.vectors)


def _describe(task: TaskCorpus, split: str, seen: _Seen, corpus: Corpus) -> dict[str, Any]:
    code = SPLITS.index(split)
    usable = np.any([output.filled for output in task.asked], 0) | (code == UNLABELED)
    rows = np.flatnonzero((task.given == code) & usable)
    sample = [shown for row in seen.sample if (shown := _shown(task, row, code != UNLABELED))]
    duplicates, conflicts = repeats(task, rows)
    report = {
        "examples": len(rows),
        "labels": {},
        "sample": sample[:SAMPLE_ROWS],
        "files": task.files[split],
        "duplicates": len(duplicates),
        "conflicts": len(conflicts),
    }
    copies, originals = near_copies(task, rows)
    report["near_copies"] = len(copies)
    if len(copies) and len(task.files[split]) == 1:
        report["first_near_copy"] = [int(task.line[copies[0]]), int(task.line[originals[0]])]
    if code != UNLABELED:
        outputs = {
            output.name: _answers(output, rows[output.filled[rows]]) for output in task.asked
        }
        report |= {"outputs": outputs} if task.is_table else outputs[None]
    if task.features and split == "train":
        report["features"] = {feature.name: _kind_of(feature) for feature in task.features}
    if code in (DEV, TEST):
        leaks = leaked(task, rows[task.split[rows] != UNUSED], corpus)
        report["leaks"] = {name: len(inside) for name, inside in leaks.items()}
    return report


def _shown(task: TaskCorpus, row: Row, labelled: bool) -> dict[str, Any] | None:
    """Return a row as it was read, or None if it is skipped."""
    shown: dict[str, Any] = dict(zip(INPUTS, row.texts, strict=False))
    if row.features:
        shown["features"] = list(row.features)
    if not labelled:
        return shown
    answers = {}
    for number, output in enumerate(task.asked):
        cell = row.answer(number)
        meaning = None if cell is None else output.meaning[output.spellings.numbers[cell]]
        if meaning is not None:
            answers[output.name] = output.objective.shown(meaning)
    if not answers:
        return None
    return shown | ({"outputs": answers} if task.is_table else {"label": answers[None]})


def _answers(output: OutputCorpus, rows: np.ndarray) -> dict[str, Any]:
    """Describe what these rows have for one output."""
    meant = [x for number in output.spelling[rows].tolist() for x in output.meaning[number] or ()]
    found: dict[str, Any] = {"examples": len(rows), "labels": {}}
    if output.objective.name is not None:
        found["objective"] = output.objective.name
    if output.labels:
        counts = Counter(meant)
        found["labels"] = {x: counts[x] for x in [*output.labels, *sorted(counts)] if counts[x]}
    elif meant:
        found["numbers"] = {"min": min(meant), "median": median(meant), "max": max(meant)}
    sizes = output.labels_in_a_row(rows)
    if sizes is not None:
        found["labels_in_a_row"] = {str(size): sizes[size] for size in sorted(sizes)}
    return found


def _kind_of(feature: Feature) -> str:
    return (
        "numbers" if feature.knots else counted(len(feature.categories), "category", "categories")
    )


def _sizes(seen: _Seen, config: Config, tokenizer: Tokenizer, covered: set[str]) -> dict[str, Any]:
    known = sum(count for word, count in seen.words.items() if word in covered)
    sizes = {
        "tokens": _quantiles(seen.lengths),
        "max_tokens": config.text.max_tokens,
        "truncated": _share_over(seen.lengths, config.text.max_tokens),
        "vector_coverage": known / max(seen.words.total(), 1),
    }
    if config.model.ngrams:
        sizes["ngram_tokens"] = tokenizer.max_tokens
        sizes["ngrams_truncated"] = _share_over(seen.lengths, tokenizer.max_tokens)
    return sizes


def _sizes_in_pieces(seen: _Seen, pieces: PieceTokenizer) -> dict[str, Any]:
    lengths = Counter(map(pieces.count, seen.texts))
    return {
        "backbone_tokens": _quantiles(lengths),
        "max_tokens": pieces.max_tokens,
        "truncated": _share_over(lengths, pieces.max_tokens),
    }


def _quantiles(lengths: Counter[int]) -> dict[str, int]:
    values, counts = np.array(sorted(lengths.items())).T
    shares = np.cumsum(counts) / counts.sum()
    wanted = {"median": 0.5, "p95": 0.95, "max": 1.0}
    return {name: int(values[np.searchsorted(shares, share)]) for name, share in wanted.items()}


def _share_over(lengths: Counter[int], most: int) -> float:
    return sum(count for length, count in lengths.items() if length > most) / lengths.total()

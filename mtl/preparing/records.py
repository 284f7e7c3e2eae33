"""Building a run's records, step by step. Each step returns what it adds, and changes nothing."""

import warnings
from pathlib import Path

from mtl.config.load import encoder_name
from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.data.records.draft import Draft
from mtl.data.records.manifest import Manifest
from mtl.data.seen import NOTHING_SEEN
from mtl.encoders.pretrained.reading import read_model
from mtl.encoders.transformer import Transformer
from mtl.runs.state import Plain
from mtl.warm_start.earlier_run import EarlierRun

WORD_PIECES = 16  # what an encoder reads of a word, besides its special pieces and its prefix


def build_records(config: Config, inputs: Plain, folder: Path, on_step: OnStep | None) -> Manifest:
    """Write the config's records into a new folder. `inputs` is what they are to be known by.

    All that can be refused is, before the long work, and most of it before TensorFlow starts.
    """
    with warnings.catch_warnings():
        # Idle workers are meant to stop, to free their memory. joblib starts another if need be.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        return _build(config, inputs, folder, on_step)


def _build(config: Config, inputs: Plain, folder: Path, on_step: OnStep | None) -> Manifest:
    earlier = EarlierRun(config.start_from) if config.start_from else None
    of_words = _named(config.vectors.source, "vectors.source", config.text.max_tokens)
    if of_words is not None:
        of_words = of_words.reading_up_to(len(of_words.tokenizer().before) + WORD_PIECES + 1)
    of_teacher = _named(config.teacher, "teacher", config.distill.max_tokens)
    if earlier is not None and config.backbone:
        transformer: Transformer | None = earlier.backbone(config.text.max_tokens)
    else:
        transformer = _named(config.backbone, "backbone", config.text.max_tokens)
    seen = earlier.folder.seen() if earlier else NOTHING_SEEN
    draft = Draft.read(config, seen, folder)
    if earlier is not None and config.train.freeze_shared:
        earlier.refuse_names(list(draft.tasks))

    from mtl.data.records.writing import Additions, write_records
    from mtl.preparing.backbone import backbone_by_language, fit_backbone
    from mtl.preparing.helping import helpful_tasks, on_failed_trials
    from mtl.preparing.vectors import choose_words

    notes = []
    if config.backbone:
        transformer = transformer or backbone_by_language(draft, config.text.max_tokens)
        transformer.tuning(config.train.backbone_layers)  # only to refuse too many early
        windows = config.text.windows(any(task.pair for task in draft.tasks.values()))
        transformer, on_backbone = fit_backbone(transformer.in_windows(windows), draft)
        notes += on_backbone
        if draft.corpus.on_trial:
            helpful = helpful_tasks(draft, str(config.target), transformer, on_step)
            if helpful:
                draft = Draft.read(config, seen, folder, helpful)
            notes += on_failed_trials(draft, str(config.target))
    teacher = None
    if config.teacher is not None:
        from mtl.preparing.teachers.teaching import find_teacher, teach, teacher_warnings

        teacher = find_teacher(config, draft, of_teacher, on_step)
        notes += teacher_warnings(teacher, draft, config.teacher, config.target)
    words = choose_words(config, draft, of_words, earlier, on_step)
    additions = Additions(
        inputs=inputs,
        word_table=words.table,
        backbone=transformer,
        taught={} if teacher is None else teach(teacher, words.rows),
        seen_before=seen,
        warnings=notes + words.warnings,
    )
    return write_records(words.rows, additions, folder)


def _named(value: str | None, setting: str, max_tokens: int) -> Transformer | None:
    """Return the transformer that a setting names as `hf:MODEL`, if it names one."""
    name = encoder_name(value)
    return read_model(name, max_tokens, setting) if name else None

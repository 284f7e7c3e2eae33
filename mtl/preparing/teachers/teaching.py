"""Finding the teacher that a config names, and having it label a draft's rows."""

import logging
from pathlib import Path

import numpy as np

from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.core.scores import Scores
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.records.manifest import TaskRecords
from mtl.data.sketches import row_hash
from mtl.data.tasks import DEV, TEST
from mtl.encoders.transformer import Transformer
from mtl.errors import some
from mtl.preparing.sentence_encoder import SentenceEncoder
from mtl.preparing.teachers.encoder import EncoderTeacher
from mtl.preparing.teachers.models import ModelTeacher
from mtl.preparing.teachers.table import FileTeacher
from mtl.preparing.teachers.teacher import Teacher

log = logging.getLogger(__name__)


def find_teacher(
    config: Config, draft: Draft, transformer: Transformer | None, on_step: OnStep | None
) -> Teacher:
    """Return the config's teacher. `transformer` is the model of a teacher `hf:MODEL`."""
    if transformer is not None:
        return EncoderTeacher(SentenceEncoder(transformer, on_step), draft, config)
    path = Path(str(config.teacher))
    if path.is_dir() or path.suffix.lower() in (".pb", ".onnx"):
        return ModelTeacher(path, draft, config.target, on_step)
    return FileTeacher(path, draft, config.target)


def teacher_warnings(teacher: Teacher, name: str, target: str | None) -> list[str]:
    """Return what the user should know about the teacher of this name."""
    warnings = list(teacher.warnings)
    if target not in (None, *teacher.tasks):
        warnings.append(
            f"{name}: teaches {some(teacher.tasks)}, and not the target {target!r}. A teacher "
            "serves the tasks of its own names: rename them here."
        )
    return warnings


def teach(teacher: Teacher, rows: WordedDraft) -> dict[str, TaskRecords]:
    """Leave the teacher's answers beside each shard, and describe the tasks that it has taught.

    Dev and test rows only score the teacher. No near copy of one is taught.
    """
    held_out = rows.draft.corpus.hashes_with_copies(DEV, TEST)
    teacher.study(rows)
    described = {}
    for task in teacher.tasks:
        info = rows.tasks[task]
        taught = {
            split: sum(_teach_shard(teacher, rows.draft, name, held_out) for name in shards)
            for split, shards in info.shards.items()
            if split not in ("dev", "test")
        }
        counts = " and ".join(f"{count:,} {split}" for split, count in taught.items())
        log.info("%s: the teacher has labelled %s rows.", task, counts)
        scores = _scores(teacher, rows, task)
        described[task] = info.model_copy(update={"taught": taught, "teacher_scores": scores})
    return described


def _teach_shard(teacher: Teacher, draft: Draft, name: str, held_out: np.ndarray) -> int:
    """Store the answers for one shard, and return how many of its rows have one."""
    shard = draft.shards[name]
    texts = draft.shard_texts(shard.task, name)
    prob = teacher.answer(shard.task, texts)
    prob[np.isin(list(map(row_hash, texts)), held_out)] = 0
    np.save(shard.answers, prob)
    return int(prob.any(1).sum())


def _scores(teacher: Teacher, rows: WordedDraft, task: str) -> dict[str, Scores]:
    """Return the teacher's scores on dev and test, where it answers all their rows."""
    objective = rows.spec(task).objective
    scores: dict[str, Scores] = {}
    for split in ("dev", "test"):
        if split not in rows.tasks[task].shards:
            continue
        prob = teacher.answer(task, rows.texts(task, split))
        if prob.any(1).all():
            truth = rows.rows(task, split).labels
            if split == "dev":
                objective = objective.tuned(prob, truth)
            scores[split] = objective.score(prob, truth)
    return scores

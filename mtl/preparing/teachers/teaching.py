"""Finding the teacher that a config names, and having it label a draft's rows."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from mtl.config.schema import Config
from mtl.console import OnStep
from mtl.core.scores import Scores
from mtl.data.records.draft import Draft, WordedDraft
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.spool import Shard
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


def teacher_warnings(teacher: Teacher, draft: Draft, name: str, target: str | None) -> list[str]:
    """Return what the user should know about the teacher of this name."""
    warnings = list(teacher.warnings)
    if target not in (None, *map(draft.task_of, teacher.outputs)):
        warnings.append(
            f"{name}: teaches {some(teacher.outputs)}, and not the target {target!r}. A teacher "
            "serves the tasks of its own names: rename them here."
        )
    return warnings


def teach(teacher: Teacher, rows: WordedDraft) -> dict[str, TaskRecords]:
    """Leave the teacher's answers beside each shard, and describe the tasks that it has taught.

    Dev and test rows only score the teacher. No near copy of one is taught.
    """
    held_out = rows.draft.corpus.hashes_with_copies(DEV, TEST)
    teacher.study(rows)
    described = dict(rows.outputs)
    for name in teacher.outputs:
        info = described[name]
        taught: Counter[str] = Counter()
        for shard in rows.draft.shards.values():
            if shard.task == rows.task_of(name) and shard.split not in ("dev", "test"):
                taught[shard.split] += _teach_shard(teacher, rows.draft, name, shard, held_out)
        counts = " and ".join(f"{count:,} {split}" for split, count in taught.items())
        log.info("%s: the teacher has labelled %s rows.", name, counts)
        scores = _scores(teacher, rows, name)
        described[name] = info.model_copy(update={"taught": dict(taught), "teacher_scores": scores})
    return {
        task: rows.tasks[task].with_outputs(
            [described[x] for x in rows.tasks[task].each_output(task)]
        )
        for task in map(rows.task_of, teacher.outputs)
    }


def _teach_shard(
    teacher: Teacher, draft: Draft, output: str, shard: Shard, held_out: np.ndarray
) -> int:
    """Store one output's answers for one shard, and return how many of its rows have one."""
    prob = teacher.answer(output, draft.shard_cells(shard.task, shard.name))
    prob[np.isin(list(map(row_hash, draft.shard_texts(shard.task, shard.name))), held_out)] = 0
    np.save(shard.taught(draft.info(output).number), prob)
    return int(prob.any(1).sum())


def _scores(teacher: Teacher, rows: WordedDraft, output: str) -> dict[str, Scores]:
    """Return the teacher's scores on dev and test, where it answers all their rows."""
    objective = rows.spec(output).objective
    scores: dict[str, Scores] = {}
    for split in ("dev", "test"):
        if split not in rows.info(output).shards:
            continue
        prob = teacher.answer(output, rows.cells(output, split))
        if prob.any(1).all():
            truth = rows.rows(output, split).labels
            if split == "dev":
                objective = objective.tuned(prob, truth)
            scores[split] = objective.score(prob, truth)
    return scores

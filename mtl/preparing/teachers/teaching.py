"""Writing a teacher's answers into a draft of the records."""

import logging
from pathlib import Path

import numpy as np

from mtl.console import OnStep
from mtl.data.records.draft import Draft
from mtl.data.sketches import row_hash
from mtl.data.tasks import DEV, TEST
from mtl.errors import some
from mtl.preparing.old_encoder import Encoder
from mtl.preparing.teachers.encoder import EncoderTeacher
from mtl.preparing.teachers.models import ModelTeacher
from mtl.preparing.teachers.table import FileTeacher
from mtl.preparing.teachers.teacher import Teacher

log = logging.getLogger(__name__)


def find_teacher(draft: Draft, encoder: Encoder | None, on_step: OnStep | None) -> Teacher:
    if encoder is not None:
        return EncoderTeacher(encoder, draft)
    path = Path(str(draft.config.teacher))
    is_model = path.is_dir() or path.suffix.lower() in (".pb", ".onnx")
    return ModelTeacher(path, draft, on_step) if is_model else FileTeacher(path, draft)


def teach(teacher: Teacher, draft: Draft) -> None:
    """Dev and test rows only score the teacher. No near copy of one is taught."""
    held_out = draft.corpus.hashes_with_copies(DEV, TEST)
    if (target := draft.config.target) not in (None, *teacher.tasks):
        draft.warnings.append(
            f"{draft.config.teacher}: teaches {some(teacher.tasks)}, and not the target "
            f"{target!r}. A teacher serves the tasks of its own names: rename them here."
        )
    teacher.study()
    for task in teacher.tasks:
        info = draft.tasks[task]
        objective = info.spec(task).objective
        for split, shards in info.shards.items():
            if split in ("dev", "test"):
                prob = teacher.answer(task, draft.texts(task, split))
                if prob.any(1).all():
                    truth = draft.rows(task, split).labels
                    objective = objective.tuned(prob, truth) if split == "dev" else objective
                    info.teacher_scores[split] = objective.score(prob, truth)
                continue
            info.taught[split] = 0
            for name in shards:
                texts = draft.shard_texts(task, name)
                prob = teacher.answer(task, texts)
                prob[np.isin(list(map(row_hash, texts)), held_out)] = 0
                np.save(draft.shards[name].answers, prob)
                info.taught[split] += int(prob.any(1).sum())
        counts = " and ".join(f"{rows:,} {split}" for split, rows in info.taught.items())
        log.info("%s: the teacher has labelled %s rows.", task, counts)

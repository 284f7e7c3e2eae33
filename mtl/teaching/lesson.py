"""Writing a teacher's answers into a draft of the records."""

import logging
from pathlib import Path

import numpy as np

from mtl.corpora.corpus import DEV, TEST
from mtl.corpora.splits import row_hash
from mtl.errors import some
from mtl.evaluation import score
from mtl.pretrained.encoder import Encoder
from mtl.records.build import Draft
from mtl.records.store import Records
from mtl.teaching.answers import FileTeacher
from mtl.teaching.heads import EncoderTeacher
from mtl.teaching.models import ModelTeacher
from mtl.teaching.teacher import Teacher

log = logging.getLogger(__name__)


def find_teacher(draft: Draft, encoder: Encoder | None) -> Teacher:
    if encoder is not None:
        return EncoderTeacher(encoder, draft)
    path = Path(str(draft.config.teacher))
    is_model = path.is_dir() or path.suffix.lower() in (".pb", ".onnx")
    return ModelTeacher(path, draft) if is_model else FileTeacher(path, draft)


def teach(teacher: Teacher, draft: Draft) -> None:
    """Dev and test rows only score the teacher. No row with one of their texts is taught."""
    records, held_out = Records(draft.folder), draft.corpus.hashes(DEV, TEST)
    if (target := draft.config.target) not in (None, *teacher.tasks):
        records.manifest.warnings.append(
            f"{draft.config.teacher}: teaches {some(teacher.tasks)}, and not the target "
            f"{target!r}. A teacher serves the tasks of its own names: rename them here."
        )
    teacher.study(records)
    for task in teacher.tasks:
        info, taught = records.tasks[task], {}
        for split, shards in info.shards.items():
            if split in ("dev", "test"):
                prob = teacher.answer(task, records.texts(task, split))
                if prob.any(1).all():
                    info.teacher_scores[split] = score(prob, records.rows(task, split).labels)
                continue
            taught[split] = 0
            for name in shards:
                texts = records.shard_texts(task, name)
                prob = teacher.answer(task, texts)
                prob[np.isin(list(map(row_hash, texts)), held_out)] = 0
                records.add_teacher(name, prob)
                taught[split] += int(prob.any(1).sum())
        info.taught = taught
        counts = " and ".join(f"{rows:,} {split}" for split, rows in taught.items())
        log.info("%s: the teacher has labelled %s rows.", task, counts)
    records.manifest.write(draft.folder)

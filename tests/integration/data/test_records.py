import ctypes
import gc

import numpy as np
import pytest

from mtl.backend import tf
from mtl.data.records import parallel, spool
from mtl.data.records.batches import Batches
from mtl.data.records.store import Records
from mtl.files import DamagedFile
from mtl.training.progress import Progress
from mtl.training.schedules import Stage
from stepping import records_for, stepper_for
from support import config_for, contents, mtl, refusal, two_tasks, write_pairs, write_texts


def words(records):
    return (records.folder / "vocabulary.txt").read_text(encoding="utf-8").splitlines()


def test_records_are_ordinary_examples(tmp_path):
    records = records_for(tmp_path, {"p": {"train": write_pairs(tmp_path / "p.tsv", 40)}})
    lines, vocabulary = (tmp_path / "p.tsv").read_text().splitlines()[1:], words(records)
    examples = list(tf.data.TFRecordDataset(str(records.folder / "p.train.00000.tfrecord")))
    assert len(examples) == 32
    for record in examples:
        f = tf.train.Example.FromString(record.numpy()).features.feature
        a, b, label = lines[f["row"].int64_list.value[0]].split("\t")
        assert [f[key].bytes_list.value[0].decode() for key in ("text", "text_b")] == [a, b]
        # A made-up word with a digit is an identifier, and has no place if one text alone has it.
        known = [vocabulary[i] for i in f["ids_b"].int64_list.value if i < len(vocabulary)]
        assert known == [word for word in b.split() if word in vocabulary]
        assert len(f["ids_b"].int64_list.value) == len(b.split())
        assert ["other", "same"][f["label"].int64_list.value[0]] == label


def test_the_vocabulary_has_training_unlabeled_and_vector_words_only(tmp_path):
    (tmp_path / "inbox.txt").write_text("inboxword\n")
    (tmp_path / "v.txt").write_text("frequent 0 3\ngood 4 0\ndevword1 1 1\n")
    task = {s: write_texts(tmp_path / f"{s}.tsv", 40, f"{s}word") for s in ("train", "dev", "test")}
    vectors = {"source": "v.txt", "dim": "auto", "max_words": 1}
    records = records_for(tmp_path, {"a": task | {"unlabeled": "inbox.txt"}}, vectors=vectors)
    found = words(records)
    assert {"trainword1", "inboxword", "frequent"} <= set(found)
    assert not [word for word in found if word.startswith(("devword", "testword"))]
    table = records.vectors()[[found.index("frequent"), found.index("good")]]
    np.testing.assert_allclose(table, np.array([[0, 3], [4, 0]]) * 3 / 3.5, rtol=1e-6)


def test_max_words_bounds_the_vocabulary_and_max_tokens_the_networks_batch(tmp_path):
    text = {"max_words": 5, "max_tokens": 4}
    stepper = stepper_for(tmp_path, two_tasks(tmp_path), text=text)
    assert len(words(stepper.records)) == 7
    (feed,), _ = stepper.feeds(stepper.take(Stage("a"), Progress(), 0.5))
    assert (feed.lengths.max(), stepper.records.rows("a", "train").lengths.max()) == (4, 10)


def reused(config, run, *options):
    return "Reusing" in mtl("prepare", config, "--out", run, *options).stderr


def test_records_are_reused_by_content(tmp_path):
    tasks, run = two_tasks(tmp_path), tmp_path / "run"
    assert not reused(config_for(tmp_path, tasks), run)
    tasks["a"]["train"] = str((tmp_path / "a.tsv").rename(tmp_path / "moved.tsv"))
    config = config_for(tmp_path, tasks)
    assert reused(config, run, "--set", "seed=5", "--set", "model.filters=3")
    assert not reused(config, run, "--set", "split_seed=5")
    assert not reused(config, run)
    (tmp_path / "b.tsv").write_text((tmp_path / "b.tsv").read_text().replace("good", "nice"))
    assert not reused(config, run)


@pytest.mark.parametrize("name", ["a.train.00000.tfrecord", "manifest.json", "vectors.npz"])
def test_a_half_written_set_is_written_again(tmp_path, name):
    config, run = config_for(tmp_path, two_tasks(tmp_path)), tmp_path / "run"
    reused(config, run)
    whole, path = contents(run / "records"), run / "records" / name
    path.write_bytes(path.read_bytes()[:-20])
    assert not reused(config, run)
    assert contents(run / "records") == whole


def test_bad_input_leaves_the_old_records(tmp_path):
    config, run = config_for(tmp_path, two_tasks(tmp_path)), tmp_path / "run"
    reused(config, run)
    before = contents(run)
    (tmp_path / "b.tsv").write_text("")
    assert "holds no rows" in refusal("prepare", config, "--out", run)
    assert contents(run) == before


def test_worker_processes_write_the_same_records(tmp_path, monkeypatch):
    config = config_for(tmp_path, two_tasks(tmp_path))
    reused(config, tmp_path / "one")
    monkeypatch.setattr(parallel, "PARALLEL_FROM_BYTES", 0)
    reused(config, tmp_path / "many")
    assert contents(tmp_path / "one/records") == contents(tmp_path / "many/records")


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "SHARD_ROWS", 50)
    rows = [f"row{n} {'and ' * (n % 7)}\t{n // 110}" for n in range(220)]
    (tmp_path / "a.tsv").write_text("\n".join(rows))
    return records_for(tmp_path, {"a": {"train": "a.tsv", "dev": 20}})


def test_a_file_sorted_by_label_is_shuffled_across_shards(sharded):
    shards = [sharded.shard("a", name).labels for name in sharded.tasks["a"].shards["train"]]
    assert len(shards) == 4
    assert all(
        0.3 < labels.mean() < 0.7 and np.abs(np.diff(labels)).sum() > 12 for labels in shards
    )


def firsts(batch):
    return batch.ids[batch.starts[:, 0]].tolist()


def test_a_batch_depends_on_seed_task_and_number_alone(sharded):
    batches = Batches(sharded, "a", "train", 40, seed=0)
    seen = [firsts(batches[k]) for k in range(10)]
    epochs = [np.concatenate(seen[:5]), np.concatenate(seen[5:])]
    assert len(set(epochs[0])) == len(set(epochs[1])) == 200
    assert epochs[0].tolist() != epochs[1].tolist()
    assert firsts(Batches(sharded, "a", "train", 40, seed=0)[7]) == seen[7]
    assert firsts(Batches(sharded, "a", "train", 40, seed=1)[7]) != seen[7]


def test_length_buckets_go_from_short_to_long(sharded):
    short, long = (Batches(sharded, "a", "train", 40, 0, bucket)[0].lengths for bucket in (0, 3))
    assert short.max() < long.min()


def test_serious_faults_of_the_data_are_repeated_when_it_is_prepared(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nred fox,x\nRed  fox,x\nred fox,y\nblue hen,y\n")
    (tmp_path / "t.csv").write_text("text,label\nblue hen,y\nred fox,x\nnew text,x\n")
    config = config_for(tmp_path, {"a": {"train": "a.csv", "test": "t.csv", "dev": "t.csv"}})
    warnings = mtl("prepare", config, "--out", tmp_path / "run").stderr
    assert "2 of 3 test rows leak" in warnings
    assert "conflicting label for an earlier text, the first on line 4" in warnings


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_shard_that_was_cut_short_is_named(tmp_path, kept_bytes):
    records = records_for(tmp_path, two_tasks(tmp_path))
    shard = records.folder / "a.train.00000.tfrecord"
    shard.write_bytes(shard.read_bytes()[:kept_bytes])
    with pytest.raises(DamagedFile, match=shard.name):
        records.shard_texts("a", shard.name)


def test_a_shard_too_long_for_one_batch_is_named(tmp_path):
    records = records_for(tmp_path, two_tasks(tmp_path))
    shard = records.folder / "a.train.00000.tfrecord"
    shard.write_bytes(shard.read_bytes() * (100_000 // records.tasks["a"].rows("train") + 1))
    with pytest.raises(DamagedFile, match=shard.name):
        records.shard_texts("a", shard.name)


def allocated_bytes():
    """What native code has not freed: `hblkhd` and `uordblks` of glibc's `struct mallinfo2`."""

    class Info(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL("libc.so.6").mallinfo2
    mallinfo.restype = Info
    counts = mallinfo().counts
    return counts[4] + counts[7]


@pytest.mark.heavy("needs Linux's glibc")
def test_reading_a_shard_leaves_nothing_in_memory(tmp_path):
    records = records_for(tmp_path, two_tasks(tmp_path))
    sizes = []
    for _ in range(12):
        Records(records.folder).rows("a", "train")  # a new one has nothing cached
        gc.collect()
        sizes.append(allocated_bytes())
    assert np.median(np.diff(sizes)) < 10_000

"""TFRecords: writing them once, and reading them as batches.

Their folder holds:

- `manifest.json`: the inputs' hashes and settings, each task's labels and shards, and every file's
  checksum. It is written last.
- `TASK.SPLIT.N.tfrecord`: the rows. Train and unlabeled are shuffled across shards.
- `vocabulary.txt`: a word a line, by id from 0.
- `vectors.npz`: the initial vectors, and each word's key and stem.
- `backbone.npz`: a transformer's weights and tokenizer, as the run began with them.
- `seen.npz`: hashes and sketches of the texts that this run and its forerunners trained on, and had
  in dev.

A record is a `tf.train.Example` with these features:

- `text`, and for pairs `text_b` (bytes): as read, in UTF-8.
- `ids`, `ids_b` (int64 list): 0 is an empty text, and an id past the vocabulary is an unknown
  word's hash.
- `label` (int64 list): an index into the task's labels, or one for each of several. It is -1 if the
  row is unlabeled, or its label is unseen in training.
- `value` (float): in place of `label`, a number.
- `teacher` (float list): the teacher's probability of each label, where the row is taught.
- `label/N`, `value/N`, `teacher/N`: the same for a table's output N. The label -2 is an empty cell.
- `features` (bytes list): the cells of the row's features.
- `row` (int64): its number, from 0, among the task's usable rows in the files that it came from.
- `group` (int64): the hash of its `group` cell, or a number for its first text's near copies.
- `copy` (int64): a number that is equal for near copies, in all tasks.
- `public`, `public_b` (bytes): the texts without their identifiers, where those differ.
- `suggested` (int64): 1 in a row from a sheet of `mtl suggest`.
- `weight` (float): the row's weight, where it is not 1.
"""

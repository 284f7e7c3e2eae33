# The classic recipe: two pair tasks, general then specific, with no automatic step.
# It is here to be compared with; the defaults are far more accurate.
#
# Its files are `label TAB left TAB right`, already segmented. The columns are found by their
# content, so other layouts work too. Point it at your own files, for example:
#   mtl train configs/classic.yaml --out runs/classic --set vectors.source=vectors.txt \
#     --set tasks.general.train=general.tsv --set tasks.specific.train=specific.tsv
tasks:
  general:
    train: ../data/classic_general.tsv
  specific:
    train: ../data/classic_specific.tsv
target: specific
text:
  tokenizer: whitespace
  max_tokens: 25
vectors:
  source: corpus  # the recipe reads a word-vector file: give its path here
  dim: auto       # 128, or the file's
model:
  sharing: shared_private
  pairs: bilinear
  widths: [2, 3, 5]
  filters: 100
  hidden: 100
  dropout: 0.5
  word_dropout: 0
  l2: 0.0001
  adversarial: 0.05
  orthogonality: 0
  ngrams: false
  calibrate: false
  pools: []
train:
  schedule: alternating
  batch_size: 128
  scale_batches: true
  learning_rate: 0.0001
  embedding_rate: 0.005
  warmup: 0
  decay: none
  clip_norm: null
  adversary_ramp: 0
  unlabeled_share: 0
  max_epochs: 50
  eval_every: epoch
  patience: 4
  keep_checkpoints: 20
  average: 1
  finetune: false
  guard: false

format_version: 1
tasks:
  texts:
    train: ../inputs/rows-8a17df1dcf4b422c.jsonl
    test: 6
target: null
seed: 0
split_seed: 0
text:
  tokenizer: auto
  max_tokens: 400
  max_words: 50000
vectors:
  source: random
  dim: 4
  frozen: false
  max_words: 50000
teacher: null
distill:
  weight: 0.7
  temperature: 2.0
  max_tokens: 128
start_from: null
model:
  sharing: auto
  adversarial: 0.05
  orthogonality: 0.01
  l2: 0.0
  widths:
  - 2
  - 3
  - 5
  filters: 2
  hidden:
    pairs: 4
  dropout: auto
  word_dropout: auto
  pairs: aligned
  ngrams: true
  calibrate: true
  pools: auto
train:
  batch_size: auto
  scale_batches: false
  max_epochs: auto
  max_steps: 12
  max_minutes: null
  patience: 4
  metric: accuracy
  also_keep: []
  eval_every: auto
  checkpoint_every: auto
  keep_checkpoints: 1
  log_every: 100
  schedule: sampled
  temperature: 2.0
  lessons:
    over: tasks
    signal: loss
    threshold: null
    stall: 3
    back: 0.25
    forward: 0.1
  optimizer: adam
  learning_rate: 0.002
  embedding_rate: auto
  weight_decay: 0.01
  warmup: 0.06
  decay: linear
  clip_norm: 5.0
  adversary_ramp: 0.2
  unlabeled_share: 0.1
  finetune: auto
  guard: auto
  freeze_shared: false
  average: 3
  average_of: last
  probe: true
  device: auto
  replicas: auto
  gpu_memory: grow
  mixed_precision: false
  steps_per_call: auto
  threads: null
  profile: null
  debug_numerics: false

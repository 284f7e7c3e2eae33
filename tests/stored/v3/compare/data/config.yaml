format_version: 1
tasks:
  texts:
    train: ../inputs/rows-8a17df1dcf4b422c.jsonl
    test: 6
target: null
seed: 0
split_seed: 0
backbone: null
text:
  tokenizer: auto
  rule: auto
  max_tokens: 400
  max_windows: auto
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
  bottleneck: auto
  orthogonality: 0.01
  l2: 0.0
  widths: auto
  filters: 2
  hidden:
    pairs: 4
  dropout: auto
  word_dropout: auto
  pairs: aligned
  ngrams: true
  char_ngrams: auto
  names: auto
  calibrate: true
  pools: auto
train:
  batch_size: auto
  scale_batches: false
  max_epochs: auto
  max_steps: 12
  max_minutes: null
  patience: 4
  metric: auto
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
  backbone_layers: 0
  backbone_rate: 0.0001
  weight_decay: 0.01
  warmup: 0.06
  decay: linear
  clip_norm: 5.0
  adversary_ramp: 0.2
  unlabeled_share: auto
  few_rows: auto
  refit: auto
  head_start: auto
  self_training: auto
  finetune: auto
  guard: auto
  freeze_shared: false
  average: auto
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

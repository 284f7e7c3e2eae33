format_version: 1
tasks:
  texts:
    train: inputs/rows-8a17df1dcf4b422c.jsonl
    test: 6
    class_weights: null
  pairs:
    train: inputs/rows-2fa5a3bddda559a5.jsonl
    class_weights: null
target: null
seed: 0
split_seed: 0
backbone: null
text:
  tokenizer: auto
  rule: keep_accents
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
  sharing: shared_private
  adversarial: 0.05
  bottleneck: 0
  orthogonality: 0.01
  l2: 0.0
  widths:
  - 2
  - 3
  - 5
  filters: 2
  hidden:
    pairs: 4
    texts: 0
  dropout:
    pairs: 0.3
    texts: 0.5
  word_dropout:
    pairs: 0.03
    texts: 0.2
  pairs: aligned
  ngrams: true
  char_ngrams: true
  names: false
  calibrate: true
  pools: []
train:
  batch_size: 32
  scale_batches: false
  max_epochs: 34
  max_steps: 12
  max_minutes: null
  patience: 4
  metric: accuracy
  also_keep: []
  eval_every: 25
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
  embedding_rate: 0.15
  backbone_layers: 0
  backbone_rate: 0.0001
  weight_decay: 0.01
  warmup: 0.06
  decay: linear
  clip_norm: 5.0
  adversary_ramp: 0.2
  unlabeled_share: 0.1
  few_rows: false
  refit: false
  head_start: 0.0
  self_training: 0
  finetune: false
  guard: false
  freeze_shared: false
  average: 1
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

"""Starting from a finished run: its settings, words, weights and n-gram models.

- Word vectors are matched by word, and new words' vectors are mapped into the earlier ones' space.
- A backbone and the shared CNN are taken whole.
- A private CNN and its head come from the task of the same name, or else from the one that best
  predicts the new rows, if any does. A head's rows are matched by label.
- The n-gram model comes from that task's pool, if the earlier run had rows that this one lacks. It
  is one more part of the mix, which starts from the earlier run's.

Under `train.freeze_shared`, a first task of pairs still trains the shared taps that only pairs use.
"""

"""From token ids to probabilities. The network is plain functions over named weights."""

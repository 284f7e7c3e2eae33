"""From token ids to logits. The network is plain functions over named weights."""

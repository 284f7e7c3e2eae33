"""The loop that trains the networks: steps, evaluations, checkpoints and stops."""

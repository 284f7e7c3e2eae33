"""What a model's answers come to: baselines, intervals, the verdict and doubted labels."""

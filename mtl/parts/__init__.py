"""The parts whose logits an output adds up. Each owns its fitting and its graph ops."""

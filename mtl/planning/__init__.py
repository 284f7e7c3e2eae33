"""Deciding what to train: each `auto` setting, the pools and the phases."""

"""Pretrained sentence encoders, which only preparing a run ever needs."""

"""The n-grams of a text as features."""

"""Freezing a kept model, and proving that the file gives its answers.

A new format needs a builder in `write.py`, a `Model` in `runtime/load.py`, and a choice in
`cli/model_commands.py`. It is then verified as the others are.
"""

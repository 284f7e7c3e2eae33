"""The kinds of answer that an output can give."""

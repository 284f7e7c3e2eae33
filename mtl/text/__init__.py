"""The tokenizer, the vocabulary and word vectors."""

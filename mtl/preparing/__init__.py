"""What the records get besides their rows: a backbone, word vectors, a teacher's answers."""

"""What turns a text into a vector for each token: the word table, or a transformer."""

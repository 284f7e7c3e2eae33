"""The main path of training: from corpora to records, and from records to kept models."""

"""Loading exports and predicting with them, without the readers or the config."""

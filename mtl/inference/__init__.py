"""Loading exports and predicting with them. Nothing here needs the trainer."""

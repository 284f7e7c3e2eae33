"""From users' files to labelled rows, splits and records, and from answers back to files."""

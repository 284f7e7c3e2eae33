"""From records to a kept model for each task."""

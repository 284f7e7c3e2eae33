"""Teachers: other models, whose answers are written into the records for the student."""

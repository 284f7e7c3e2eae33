"""Teachers: other models, whose answers go into the records for the student."""

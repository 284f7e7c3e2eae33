"""Knowledge from outside the corpora: earlier runs, teachers and pretrained encoders."""

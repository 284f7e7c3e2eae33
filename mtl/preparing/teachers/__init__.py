"""Teachers: other models, whose answers go into the records for the student.

The teacher answers the training and unlabeled rows once, while the records are prepared. An `hf:`
teacher is logistic regressions on the frozen encoder, mixed with n-gram SVMs. It is fitted on
training rows alone, and answers each of those from a fit that left it out.

The network learns from the softened answers and the true labels. Each batch gains up to three
unlabeled rows for each labelled one, and the n-grams gain a ridge regression on the same answers.
"""

"""The n-grams of a text as features.

A linear SVM reads sublinear TF-IDF of 1 to 3 words and of 1 or 2 stems, and in a small task of 2 to
5 characters within each word. With two classes, features are scaled by their naive-Bayes log ratio.
Of pairs it reads the n-grams that the sides share and those that they do not, and measures of their
overlap.

In a long text, the few n-grams that decide the label drown among thousands. So where over a quarter
of a task's texts have more than 400 tokens, a second SVM reads only those that tell the classes
apart, by a G-test at 0.1%.
"""

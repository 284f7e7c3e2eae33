# Pairs of sentences, with their similarity as a number from 0 to 5.
tasks:
  stsb:
    train: ../corpora/tables/stsb_train.csv
    test: ../corpora/tables/stsb_test.csv
    text: a
    text_b: b
    label: score

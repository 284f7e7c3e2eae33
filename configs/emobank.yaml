# Sentences with their valence, arousal and dominance, as numbers from 1 to 5.
tasks:
  emobank:
    train: ../corpora/tables/emobank_train.csv
    test: ../corpora/tables/emobank_test.csv
    text: text
    outputs: [V, A, D]
    objective: regression

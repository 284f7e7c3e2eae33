# Commands, each with a scenario and an action.
tasks:
  slurp:
    train: ../corpora/tables/slurp_train.csv
    test: ../corpora/tables/slurp_test.csv
    text: sentence
    outputs: [scenario, action]

# Bug reports: whether each is a bug, and its right kind. `type` is the reporter's choice.
tasks:
  tickets:
    train: ../corpora/tables/tickets_train.csv
    test: ../corpora/tables/tickets_test.csv
    text: [summary, description]
    features: [type]
    outputs: [label, classified]

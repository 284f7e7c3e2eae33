# Shop reviews, with a department, a recommendation and stars.
tasks:
  clothing:
    train: ../corpora/tables/clothing_train.csv
    test: ../corpora/tables/clothing_test.csv
    text: [Title, Review Text]
    outputs:
      Department Name: {}
      Recommended IND: {}
      Rating: {objective: ordinal}

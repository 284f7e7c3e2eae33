# Review sentences from three sites (Kotzias et al. 2015), with few rows to train on.
tasks:
  amazon:
    train: ../corpora/uci_sentiment/amazon_cells_labelled.txt
    dev: 150
    max_train: 600
  imdb:
    train: ../corpora/uci_sentiment/imdb_labelled.txt
    dev: 150
    max_train: 600
  yelp:
    train: ../corpora/uci_sentiment/yelp_labelled.txt
    dev: 150
    test: 250
target: yelp

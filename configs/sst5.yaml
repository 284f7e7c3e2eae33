# 500 sentences in 5 grades (Socher et al. 2013), helped by 3,000 in 2 (Kotzias et al. 2015).
tasks:
  uci:
    train:
      - ../corpora/uci_sentiment/amazon_cells_labelled.txt
      - ../corpora/uci_sentiment/imdb_labelled.txt
      - ../corpora/uci_sentiment/yelp_labelled.txt
  sst5:
    train: ../corpora/small/sst5_train.csv
    test: ../corpora/small/sst5_test.csv
target: sst5

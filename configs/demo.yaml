# `make demo`: 500 labelled Rotten Tomatoes sentences (Pang and Lee 2005), helped by 10,000 IMDB
# reviews (Maas et al. 2011). Both come from one CSV, told apart by its `source` column.
tasks:
  imdb:
    train: ../corpora/movie_reviews/reviews.csv
    where: {source: imdb}
    label_map: {0: negative, 1: positive}
    max_train: 10000
    dev: 500
  rotten_tomatoes:
    train: ../corpora/movie_reviews/reviews.csv
    where: {source: rotten_tomatoes}
    label_map: {0: negative, 1: positive}
    max_train: 500
    dev: 500
    test: 5000
target: rotten_tomatoes

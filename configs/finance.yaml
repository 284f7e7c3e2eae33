# 250 finance tweets (Twitter Financial News), helped by 3,000 news sentences (Malo et al. 2014).
tasks:
  news:
    train: ../corpora/small/finance_news.csv
  tweets:
    train: ../corpora/small/finance_train.csv
    test: ../corpora/small/finance_test.csv
target: tweets

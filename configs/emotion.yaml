# 500 tweets in 4 emotions (Mohammad et al. 2018), helped by 4,000 comments in 28 (Demszky et al. 2020).
tasks:
  comments:
    train: ../corpora/small/emotion_comments.csv
  tweets:
    train: ../corpora/small/emotion_train.csv
    test: ../corpora/small/emotion_test.csv
target: tweets

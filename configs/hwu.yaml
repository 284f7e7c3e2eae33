# 64 intents with ten rows each (Liu et al. 2019), and no other task.
tasks:
  hwu:
    train: ../corpora/small/hwu_train.csv
    test: ../corpora/small/hwu_test.csv
target: hwu

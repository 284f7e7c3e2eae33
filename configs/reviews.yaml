# Sentiment in 16 domains (Liu, Qiu and Huang 2017). `make corpora` fetches the files.
tasks:
  MR:
    train: ../corpora/fdu_mtl/MR.task.train
    test: ../corpora/fdu_mtl/MR.task.test
    unlabeled: ../corpora/fdu_mtl/MR.task.unlabel
    encoding: cp1252
  apparel:
    train: ../corpora/fdu_mtl/apparel.task.train
    test: ../corpora/fdu_mtl/apparel.task.test
    unlabeled: ../corpora/fdu_mtl/apparel.task.unlabel
  baby:
    train: ../corpora/fdu_mtl/baby.task.train
    test: ../corpora/fdu_mtl/baby.task.test
    unlabeled: ../corpora/fdu_mtl/baby.task.unlabel
  books:
    train: ../corpora/fdu_mtl/books.task.train
    test: ../corpora/fdu_mtl/books.task.test
    unlabeled: ../corpora/fdu_mtl/books.task.unlabel
  camera_photo:
    train: ../corpora/fdu_mtl/camera_photo.task.train
    test: ../corpora/fdu_mtl/camera_photo.task.test
    unlabeled: ../corpora/fdu_mtl/camera_photo.task.unlabel
  dvd:
    train: ../corpora/fdu_mtl/dvd.task.train
    test: ../corpora/fdu_mtl/dvd.task.test
    unlabeled: ../corpora/fdu_mtl/dvd.task.unlabel
    encoding: utf-8  # two broken bytes in the training file leave it in doubt
  electronics:
    train: ../corpora/fdu_mtl/electronics.task.train
    test: ../corpora/fdu_mtl/electronics.task.test
    unlabeled: ../corpora/fdu_mtl/electronics.task.unlabel
  health_personal_care:
    train: ../corpora/fdu_mtl/health_personal_care.task.train
    test: ../corpora/fdu_mtl/health_personal_care.task.test
    unlabeled: ../corpora/fdu_mtl/health_personal_care.task.unlabel
  imdb:
    train: ../corpora/fdu_mtl/imdb.task.train
    test: ../corpora/fdu_mtl/imdb.task.test
    unlabeled: ../corpora/fdu_mtl/imdb.task.unlabel
  kitchen_housewares:
    train: ../corpora/fdu_mtl/kitchen_housewares.task.train
    test: ../corpora/fdu_mtl/kitchen_housewares.task.test
    unlabeled: ../corpora/fdu_mtl/kitchen_housewares.task.unlabel
  magazines:
    train: ../corpora/fdu_mtl/magazines.task.train
    test: ../corpora/fdu_mtl/magazines.task.test
    unlabeled: ../corpora/fdu_mtl/magazines.task.unlabel
  music:
    train: ../corpora/fdu_mtl/music.task.train
    test: ../corpora/fdu_mtl/music.task.test
    unlabeled: ../corpora/fdu_mtl/music.task.unlabel
  software:
    train: ../corpora/fdu_mtl/software.task.train
    test: ../corpora/fdu_mtl/software.task.test
    unlabeled: ../corpora/fdu_mtl/software.task.unlabel
  sports_outdoors:
    train: ../corpora/fdu_mtl/sports_outdoors.task.train
    test: ../corpora/fdu_mtl/sports_outdoors.task.test
    unlabeled: ../corpora/fdu_mtl/sports_outdoors.task.unlabel
  toys_games:
    train: ../corpora/fdu_mtl/toys_games.task.train
    test: ../corpora/fdu_mtl/toys_games.task.test
    unlabeled: ../corpora/fdu_mtl/toys_games.task.unlabel
  video:
    train: ../corpora/fdu_mtl/video.task.train
    test: ../corpora/fdu_mtl/video.task.test
    unlabeled: ../corpora/fdu_mtl/video.task.unlabel

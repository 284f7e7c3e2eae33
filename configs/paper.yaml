# The model of Liu, Qiu and Huang (ACL 2017) with CNN encoders, on their 16 review domains:
# shared and private encoders, the adversary and orthogonality, and nothing else.
model:
  sharing: shared_private
  adversarial: 0.05
  bottleneck: 0
  orthogonality: 0.01
  ngrams: false
  calibrate: false
  pools: []
train:
  schedule: alternating
  unlabeled_share: 0
  average: 1
tasks:
  MR:
    train: ../corpora/fdu_mtl/MR.task.train
    test: ../corpora/fdu_mtl/MR.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/MR.task.unlabel
    encoding: cp1252
  apparel:
    train: ../corpora/fdu_mtl/apparel.task.train
    test: ../corpora/fdu_mtl/apparel.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/apparel.task.unlabel
  baby:
    train: ../corpora/fdu_mtl/baby.task.train
    test: ../corpora/fdu_mtl/baby.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/baby.task.unlabel
  books:
    train: ../corpora/fdu_mtl/books.task.train
    test: ../corpora/fdu_mtl/books.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/books.task.unlabel
  camera_photo:
    train: ../corpora/fdu_mtl/camera_photo.task.train
    test: ../corpora/fdu_mtl/camera_photo.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/camera_photo.task.unlabel
  dvd:
    train: ../corpora/fdu_mtl/dvd.task.train
    test: ../corpora/fdu_mtl/dvd.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/dvd.task.unlabel
    encoding: utf-8  # two broken bytes in the training file leave it in doubt
  electronics:
    train: ../corpora/fdu_mtl/electronics.task.train
    test: ../corpora/fdu_mtl/electronics.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/electronics.task.unlabel
  health_personal_care:
    train: ../corpora/fdu_mtl/health_personal_care.task.train
    test: ../corpora/fdu_mtl/health_personal_care.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/health_personal_care.task.unlabel
  imdb:
    train: ../corpora/fdu_mtl/imdb.task.train
    test: ../corpora/fdu_mtl/imdb.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/imdb.task.unlabel
  kitchen_housewares:
    train: ../corpora/fdu_mtl/kitchen_housewares.task.train
    test: ../corpora/fdu_mtl/kitchen_housewares.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/kitchen_housewares.task.unlabel
  magazines:
    train: ../corpora/fdu_mtl/magazines.task.train
    test: ../corpora/fdu_mtl/magazines.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/magazines.task.unlabel
  music:
    train: ../corpora/fdu_mtl/music.task.train
    test: ../corpora/fdu_mtl/music.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/music.task.unlabel
  software:
    train: ../corpora/fdu_mtl/software.task.train
    test: ../corpora/fdu_mtl/software.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/software.task.unlabel
  sports_outdoors:
    train: ../corpora/fdu_mtl/sports_outdoors.task.train
    test: ../corpora/fdu_mtl/sports_outdoors.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/sports_outdoors.task.unlabel
  toys_games:
    train: ../corpora/fdu_mtl/toys_games.task.train
    test: ../corpora/fdu_mtl/toys_games.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/toys_games.task.unlabel
  video:
    train: ../corpora/fdu_mtl/video.task.train
    test: ../corpora/fdu_mtl/video.task.test
    dev: 200
    unlabeled: ../corpora/fdu_mtl/video.task.unlabel

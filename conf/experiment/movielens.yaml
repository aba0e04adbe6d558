name: movielens
parts:
  users: instance=movielens d=2,4,6,8 trials=10 keep=1

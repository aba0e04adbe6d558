# @package _global_
# What demonstrator=my_learner.py starts from.
n_arms: 20
compare: [softmax, best_arm, prior]
demonstrator:
  name: own

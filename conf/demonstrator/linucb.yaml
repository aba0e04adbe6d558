# @package _global_
n_arms: 20
compare: [lp, last_pull, softmax, best_arm, prior]
demonstrator:
  name: linucb
  delta: 0.05
  regularization: 1.0
  norm_bound: 2.0
  horizon: 1000
  alpha: null  # a constant in place of the confidence radius

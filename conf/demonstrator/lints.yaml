# @package _global_
n_arms: 20
compare: [last_pull, softmax, best_arm, prior]
demonstrator:
  name: lints
  delta: 0.05
  regularization: 1.0
  norm_bound: 2.0
  horizon: 1000
  scale: null  # of the perturbation; LinUCB's radius unless given

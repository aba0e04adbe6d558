# @package _global_
n_arms: 20
compare: [paper, lp, last_pull, softmax, best_arm, prior]
demonstrator:
  name: lingape
  delta: 0.05
  regularization: 1.0
  norm_bound: 2.0
  horizon: 100000000
  epsilon: 0.05
  rule: greedy  # or ratio
  radius_rule: determinant  # or dimension
  rewards: gaussian

# @package _global_
n_arms: 20
compare: [best_arm, prior]
demonstrator:
  name: xy_static
  delta: 0.05
  horizon: 100000000
  epsilon: 0.05
  rewards: gaussian

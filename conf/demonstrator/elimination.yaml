# @package _global_
n_arms: 100
compare: [lp, prior]
demonstrator:
  name: elimination
  rule: null  # gap, width, leader or interval; the log decides
  memory: null  # phase or all; the log decides
  regularization: 0.0
  thresholds: null  # a number for each phase; without them the answer is a direction
  phases: 6
  horizon: null
  rewards: gaussian

# @package _global_
n_arms: 40
compare: [lp, prior]
demonstrator:
  name: rage
  delta: 0.05
  phases: 6
  horizon: null  # in rounds; it replaces phases
  rewards: gaussian

# @package _global_
n_arms: 5
compare: [logit, late_logit, prior]
instance:
  name: plain

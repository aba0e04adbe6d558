# @package _global_
d: 3
n_arms: 4
compare: [logit, late_logit, prior]
instance:
  name: per_arm

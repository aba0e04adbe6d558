# @package _global_
n_arms: 10
compare: [logit, late_logit, prior]
instance:
  name: contextual

# @package _global_
n_arms: 20
compare: [logit, late_logit, prior]
demonstrator:
  name: logistic_ts

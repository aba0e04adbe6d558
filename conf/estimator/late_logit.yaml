name: late_logit
share: 0.5  # of the rounds, from the end

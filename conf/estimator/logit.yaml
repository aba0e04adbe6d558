name: logit

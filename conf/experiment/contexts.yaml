name: contexts
common: instance=contextual demonstrator=linucb demonstrator.alpha=1 noise_sd=0.3 compare=[logit] trials=30 keep=0
parts:
  rounds: d=6 demonstrator.horizon=250,1000,4000,16000
  features: d=2,3,6,12 demonstrator.horizon=1000

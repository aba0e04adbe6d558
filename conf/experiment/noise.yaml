# The likelihood is Gaussian whatever the noise. A narrow prior keeps a click's chance within [0, 1].
name: noise
common: truth=prior d=3 compare=[] trials=100 keep=0
parts:
  phases: demonstrator=phased_elimination,rage n_arms=40 demonstrator.phases=4 noise_sd=1 noise=uniform,rademacher,student_t
  rounds: demonstrator=linucb n_arms=10 demonstrator.horizon=60 noise_sd=0.5 noise=uniform,rademacher,student_t
  clicks: demonstrator=phased_elimination,rage n_arms=40 demonstrator.phases=6 demonstrator.rewards=binary 'estimator.prior="Normal(0,0.12)"'

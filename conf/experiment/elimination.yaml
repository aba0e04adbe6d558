# The same arms and θ for every learner, at the unit noise that RAGE's constants assume.
name: elimination
common: instance=gaussian d=4 n_arms=40 noise_sd=1 compare=[] trials=30 keep=0
parts:
  phased_elimination: demonstrator=phased_elimination demonstrator.phases=1,2,3,4,5
  rage: demonstrator=rage demonstrator.phases=1,2,3,4,5
  lingape: demonstrator=lingape demonstrator.epsilon=0 demonstrator.horizon=400,1600,6400,25600,102400

name: lower_bound
common: d=3 noise_sd=1 compare=[] keep=0
parts:
  pair: truth=pair truth.separation=0,0.5,1,2,4 n_arms=400 demonstrator.phases=4 trials=40 compare=[paper,band,lp,best_arm,prior]
  oracle_pair: truth=pair truth.oracle=true n_arms=400 demonstrator.phases=4 trials=40 compare=[paper,band,lp,best_arm,prior]
  lingape_pair: truth=pair truth.separation=0,1,2,4 demonstrator=lingape n_arms=10 noise_sd=0.2 trials=15 compare=[paper,lp,last_pull,best_arm,prior]
  lingape_oracle_pair: truth=pair truth.oracle=true demonstrator=lingape n_arms=10 noise_sd=0.2 trials=15 compare=[paper,lp,last_pull,best_arm,prior]
  floor: instance=gaussian n_arms=400 demonstrator.phases=4 trials=60 compare=[lp]
  lingape_floor: instance=gaussian demonstrator=lingape n_arms=10 noise_sd=0.2 trials=20 compare=[lp]
  # Dense arms in early phases and in late ones, and then arms that run out.
  early: d=2,3,4 demonstrator.phases=3,4,5 trials=60
  late: d=3,4 n_arms=100000 demonstrator.phases=6,7,8 trials=8
  sparse: d=6,8 noise_sd=0.2 demonstrator.phases=6,7,8 trials=10

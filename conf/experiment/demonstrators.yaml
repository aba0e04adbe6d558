name: demonstrators
common: instance=gaussian d=4 n_arms=20 trials=10 keep=1 compare=[lp,last_pull,softmax,best_arm]
parts:
  both_views: demonstrator=phased_elimination,lingape view=decisions,actions
  pulls_alone: demonstrator=xy_static,linucb,lints view=actions

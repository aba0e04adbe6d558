name: demonstrators
grids:
  - ["demonstrator=phased_elimination,lingape", "view=decisions,actions", instance=gaussian, d=4, n_arms=20, trials=30, keep=1, "compare=[lp,last_pull,softmax,best_arm]"]
  - ["demonstrator=xy_static,linucb,lints", view=actions, instance=gaussian, d=4, n_arms=20, trials=30, keep=1, "compare=[lp,last_pull,softmax,best_arm]"]

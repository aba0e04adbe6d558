# Each learner has logs with one thing misstated, 1000 in all, and a part of true logs, which
# are read once with everything stated and once with nothing.
name: misspecification
common: truth=misstated d=3 compare=[] keep=0
parts:
  phased_elimination: demonstrator=phased_elimination n_arms=100 demonstrator.phases=4 trials=120
  phased_elimination_true: demonstrator=phased_elimination n_arms=100 demonstrator.phases=4 truth.fault=none truth.stated=true,false trials=30
  lingape: demonstrator=lingape n_arms=10 demonstrator.epsilon=0.2 trials=84
  lingape_true: demonstrator=lingape n_arms=10 demonstrator.epsilon=0.2 truth.fault=none truth.stated=true,false trials=30
  xy_static: demonstrator=xy_static n_arms=5 demonstrator.epsilon=0.3 trials=40
  xy_static_true: demonstrator=xy_static n_arms=5 demonstrator.epsilon=0.3 truth.fault=none truth.stated=true,false trials=15
  linucb: demonstrator=linucb n_arms=10 trials=84
  linucb_true: demonstrator=linucb n_arms=10 truth.fault=none truth.stated=true,false trials=30
  linucb_offers: demonstrator=linucb instance=contextual n_arms=4 demonstrator.alpha=1 demonstrator.horizon=300 trials=84
  linucb_offers_true: demonstrator=linucb instance=contextual n_arms=4 demonstrator.alpha=1 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  lints: demonstrator=lints n_arms=10 demonstrator.scale=1 demonstrator.horizon=300 trials=84
  lints_true: demonstrator=lints n_arms=10 demonstrator.scale=1 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  epsilon_greedy: demonstrator=epsilon_greedy instance=contextual n_arms=4 demonstrator.horizon=300 trials=84
  epsilon_greedy_true: demonstrator=epsilon_greedy instance=contextual n_arms=4 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  softmax: demonstrator=softmax n_arms=10 demonstrator.horizon=300 trials=84
  softmax_true: demonstrator=softmax n_arms=10 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  gradient: demonstrator=gradient instance=contextual n_arms=4 demonstrator.horizon=300 trials=84
  gradient_true: demonstrator=gradient instance=contextual n_arms=4 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  vw: demonstrator=vw instance=contextual n_arms=4 demonstrator.explore=0.1 demonstrator.horizon=300 trials=84
  vw_true: demonstrator=vw instance=contextual n_arms=4 demonstrator.explore=0.1 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30
  ucb1: demonstrator=ucb1 instance=plain n_arms=4 trials=84
  ucb1_true: demonstrator=ucb1 instance=plain n_arms=4 truth.fault=none truth.stated=true,false trials=30
  beta_ts: demonstrator=beta_ts instance=plain n_arms=4 demonstrator.horizon=300 trials=84
  beta_ts_true: demonstrator=beta_ts instance=plain n_arms=4 demonstrator.horizon=300 truth.fault=none truth.stated=true,false trials=30

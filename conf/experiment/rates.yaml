name: rates
common: demonstrator.phases=3,4,5,6 estimator=paper compare=[] trials=100 keep=0
parts:
  balls: instance=l1,l2,l5 d=6,7,8
  posterior: instance=l2 d=6 compare=[bayes]
  lemma44: instance=lemma44 instance.omega=1.5,2,4
  small_iota: instance=l2 d=3 demonstrator.iota=0.2 demonstrator.phases=6

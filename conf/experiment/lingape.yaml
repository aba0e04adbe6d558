name: lingape
common: noise_sd=1 demonstrator.epsilon=0 estimator=best_arm compare=[] trials=10 keep=0
parts:
  hard: instance=hard d=2,3,4,5 demonstrator=lingape demonstrator.rule=greedy,ratio
  hard_static: instance=hard d=2,3,4,5 demonstrator=xy_static trials=2
  canonical: instance=canonical d=5 instance.gap=0.1,0.2,0.5,1 demonstrator=lingape demonstrator.rule=greedy,ratio
  canonical_static: instance=canonical d=5 instance.gap=0.1,0.2,0.5,1 demonstrator=xy_static
  bounds: instance=canonical d=5 instance.gap=0.5 demonstrator=lingape,xy_static trials=200

name: table1
parts:
  balls: instance=l1,l2,l5 d=3,4,5,6,7,8 trials=100 keep=1 replays=0

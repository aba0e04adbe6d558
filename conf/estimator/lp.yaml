name: lp

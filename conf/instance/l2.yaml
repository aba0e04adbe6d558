name: l2

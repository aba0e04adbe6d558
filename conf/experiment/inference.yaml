name: inference
parts:
  methods: instance=gaussian d=3 n_arms=400 trials=12 compare=[nuts,svi] keep=1

name: inference
grids:
  - [instance=gaussian, d=3, n_arms=400, trials=30, "compare=[nuts,svi]", keep=1]

name: phased_elimination
phases: 6
horizon: null  # in rounds; it replaces phases
iota: 0.8
delta: 0.01
threshold: 2.0  # in units of ε
rewards: gaussian  # or binary

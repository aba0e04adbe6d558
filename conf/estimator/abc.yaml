name: abc
chains: 4
draws: 250
simulations: 4000
prior: null

name: svi
chains: 4
draws: 250
steps: 4000
width: 0.01
prune: true
prior: null

name: nuts
chains: 4
warmup: 500
draws: 1000
width: 0.01  # of each sigmoid, as a share of ε
prune: false
guided: true
prior: null

name: tolerant
chains: 4
draws: 250
max_draws: 8000
prior: null
most_suspect: 0.1  # the share of arms whose record may be wrong

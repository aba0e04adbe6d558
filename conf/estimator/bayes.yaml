name: bayes
chains: 4
draws: 250  # the least a chain
max_draws: 8000
prior: null  # N(0, I/d), or a NumPyro distribution such as Laplace(0, 0.3)
noise_prior: null  # the noise level is known unless this is given
oracle: false
exact_rounds: 300  # a step-by-step log with more decisions takes an approximate route
checkpoints: 128  # the decisions that this route uses
model: null  # a file with a NumPyro model, in place of the priors
pool: false  # one posterior for all the groups of a log, with their population
route: auto  # or exact, checkpoints, pairs, ep, filter or abc, to force that inference
doubt: true  # also fit a wider model to a log that was read in, and warn if it fits better

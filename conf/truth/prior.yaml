name: prior
# Each defaults to that of the estimator under study.
prior: null
noise_prior: null
model: null

"""NumPyro models, constraint regions, kernels, and conversion to ArviZ."""

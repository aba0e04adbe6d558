"""From a log to a posterior. `plan` picks the routes, `fit` takes them, and `compare` weighs models."""

from importlib import import_module

import numpyro

# ArviZ 1.x makes NumPyro load lazily. `import numpyro.distributions` then runs that package twice, and
# the second copy lacks the submodule that `numpyro.factor` looks up.
numpyro.distributions.distribution = import_module("numpyro.distributions.distribution")

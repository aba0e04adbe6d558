"""From a log and a NumPyro model to a posterior, and on to ArviZ. It knows no learner by name."""

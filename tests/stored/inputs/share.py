"""An estimator with a helper, whose hash the stored folder holds."""

from weights import shares


def estimate(demonstration, rng):
    return shares(demonstration.log.counts) @ demonstration.arms.vectors

"""The laws of simulated rewards. Each noise has the mean 0 and the variance 1, before it is scaled."""

import numpy as np

from irlbench.core.arrays import Array, Floats, Ints, Scalar

NOISES = ("gaussian", "uniform", "rademacher", "student_t")
BINARY = "binary"
# A click's chance is this plus x · θ, and its standard deviation is at most the same.
EVEN_CHANCE = 0.5
DEGREES_OF_FREEDOM = 5
# The sum of an arm's pulls beyond so many is drawn as a Gaussian, which it then is to three digits.
MOST_SUMMED = 100_000


def standard_noise(law: str, rng: np.random.Generator, size: int) -> Floats:
    """Draw noise. That of a click is uniform on (0, 1)."""
    if law == BINARY:
        return rng.random(size)
    if law == "uniform":
        return rng.uniform(-(3**0.5), 3**0.5, size)
    if law == "rademacher":
        return 2.0 * (rng.random(size) < 0.5) - 1
    if law == "student_t":
        return rng.standard_t(DEGREES_OF_FREEDOM, size) * (1 - 2 / DEGREES_OF_FREEDOM) ** 0.5
    return rng.normal(size=size)


def reward_from(mean: Array, noise_sd: Scalar, noise: Array, is_binary: bool) -> Array:
    """Give a reward, in NumPy or JAX. A click comes less its even chance, so that x · θ is its mean."""
    return (noise < EVEN_CHANCE + mean) - EVEN_CHANCE if is_binary else mean + noise_sd * noise


def summed_rewards(
    law: str, counts: Ints, means: Floats, noise_sd: float, rng: np.random.Generator
) -> Floats:
    """Draw the sum of each arm's rewards."""
    if law == BINARY:
        return rng.binomial(counts, np.clip(EVEN_CHANCE + means, 0, 1)) - EVEN_CHANCE * counts
    totals, pulled = means * counts.astype(float), np.flatnonzero(counts)
    summed = np.minimum(counts[pulled], 0 if law == "gaussian" else MOST_SUMMED)
    totals[pulled] += rng.normal(scale=noise_sd * np.sqrt(counts[pulled] - summed))
    for arm, count in zip(pulled[summed > 0], summed[summed > 0], strict=True):
        totals[arm] += noise_sd * standard_noise(law, rng, count).sum()
    return totals

"""What logged propensities show of a learner before any fit."""

import numpy as np

from irlbench.core import Demonstration, Mismatch, StepLog, Unsupported
from irlbench.core.arrays import Bools, Floats, Ints

# Fewer propensities than this may all be uniform by chance.
OPENING = 20
# Logged propensities are often rounded: by this share, or by this much.
RELATIVE, ABSOLUTE = 0.02, 6e-4


def check_propensities(demonstration: Demonstration, forced: int | None) -> None:
    """Refuse at once a log whose propensities show that no learner's fit can work."""
    log = demonstration.step_log
    if log.propensities is None or np.isfinite(log.propensities).sum() < OPENING:
        return
    counts = offer_counts(log)
    uniform = _near(log.propensities, 1 / counts)
    if (uniform | np.isnan(log.propensities)).all():
        raise Unsupported(
            "every logged propensity is that of a uniform pick, so the choices say nothing of θ"
        )
    # A learner that knows nothing has no reason to weigh plain arms differently, unless it is greedy.
    first = log.propensities[0]
    if demonstration.has_plain_arms and forced == 0 and not uniform[0] and first < 0.5:
        raise Mismatch(
            f"the first round's propensity is {first:.3g}, where a learner that had seen nothing "
            f"would give {1 / counts[0]:.3g}. So the log starts late or is a sample of the traffic, "
            "and irlbench needs every round from the learner's first"
        )


def exploration(log: StepLog, chose: Bools) -> float | None:
    """Read the ε of a learner that otherwise pulls a best offer off its propensities, if they show it."""
    assert log.propensities is not None
    known = np.flatnonzero(chose & np.isfinite(log.propensities))
    chance, counts = log.propensities[known], offer_counts(log)[known]
    telling = ~_near(chance, 1 / counts)
    if not telling.any():
        return None
    implied = np.where(
        chance * counts < 1, chance * counts, (1 - chance) * counts / (counts - 1 + 1e-300)
    )
    explore = float(np.clip(np.median(implied[telling]), 0, 1))
    # Offers that tie for best share their chance.
    tied = np.maximum(np.round((1 - explore) / np.maximum(chance - explore / counts, 1e-9)), 1)
    fits = _near(chance, explore / counts) | (
        (tied <= counts) & _near(chance, (1 - explore) / tied + explore / counts)
    )
    if (~fits).mean() > 0.02:
        row = int(np.argmin(fits))
        raise Mismatch(
            f"the propensity of round {known[row] + 1}, {chance[row]:.3g}, is not one that a learner "
            f"gives if it pulls its best offer and explores with a fixed chance ({explore:.3g})"
        )
    return explore


def offer_counts(log: StepLog) -> Ints:
    """Count the offers in each round."""
    return (
        np.full(log.rounds, log.n_arms)
        if log.offers is None
        else (log.offers.arms >= 0).sum(axis=1)
    )


def _near(logged: Floats, exact: Floats) -> Bools:
    return abs(logged - exact) <= RELATIVE * exact + ABSOLUTE

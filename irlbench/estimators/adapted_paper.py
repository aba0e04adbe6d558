"""The paper's recipe, adapted to LinGapE: d well-conditioned arms, a gap for each, least squares."""

import numpy as np
from scipy.linalg import qr

from irlbench.core import Demonstration, Estimate, Unsupported
from irlbench.likelihoods.checkpoints.selection import checkpoints_at

NOTE = "adapted to LinGapE, which the paper does not cover"


def adapted_estimate(demonstration: Demonstration) -> Estimate:
    """Each arm's gap is read off its last round as challenger."""
    oracle = demonstration.require_oracle()
    log = demonstration.step_log
    if log.pairs is None:
        raise Unsupported("needs eliminations, or LinGapE's leaders and challengers")
    rounds = np.sort(log.last_rounds(log.pairs[:, 1]))
    rounds = rounds[(rounds >= 0) & (log.pairs[rounds, 1] != oracle.best_arm)]
    if len(rounds) == 0:
        raise Unsupported("no arm but the best was ever the challenger")
    pairs = log.pairs[rounds].astype(int)
    gaps, widths = checkpoints_at(demonstration, rounds).implied_gaps(pairs)

    # A narrow width means a late round and a sure gap, so such arms are chosen first.
    vectors = demonstration.arms.ordinary
    errors = np.append(widths, widths.min() / 1000) + 1e-12
    rows = vectors[np.append(pairs[:, 1], oracle.best_arm)]
    means = oracle.best_mean - np.append(gaps, 0)
    chosen = qr((rows / errors[:, None]).T, mode="r", pivoting=True)[1][: demonstration.arms.d]
    theta = np.linalg.lstsq(rows[chosen], means[chosen], rcond=1e-9)[0]
    return Estimate(theta / demonstration.arms.units, detail=NOTE)

"""What a learner believed as it went: the weights that it acted on, given the whole log.

The smoother gives a joint Gaussian of θ and those weights w. Each of the posterior's draws of θ then
gets a draw of w from its conditional, so the beliefs follow the estimate whatever its route or prior.
"""

import numpy as np
import pandas as pd

from irlbench.core import Demonstration, Estimate, Gaussian, InputError, Unsupported
from irlbench.core.arrays import Floats, Ints
from irlbench.core.checks import check_between
from irlbench.core.computing import computing
from irlbench.core.demonstration import settings_of
from irlbench.core.estimate import LogDraws
from irlbench.core.streams import stream
from irlbench.evaluation.answers import require_posterior
from irlbench.evaluation.directions import contrast, directions, unit
from irlbench.inference.priors import Spread, gaussian_summary, theta_prior
from irlbench.learners.stepwise.maximiser import Maximiser
from irlbench.likelihoods.chain.propagation import Propagation
from irlbench.likelihoods.chain.rounds_chain import RoundsChain

ROUNDS_SHOWN, TOLERANCE = 40, 0.1


def beliefs(demonstration: Demonstration, estimate: Estimate, level: float = 0.9) -> pd.DataFrame:
    """See `irlbench.beliefs`."""
    check_between("level", level, 0, 1)
    logs = list(require_posterior(estimate).logs.values())
    if len(logs) != 1 or not isinstance(learner := logs[0].demonstration.learner, Maximiser):
        raise InputError(
            "beliefs need an estimate by bayes, of a learner that maximises its reward"
        )
    if not np.array_equal(logs[0].demonstration.log.counts, demonstration.log.counts):
        raise InputError("the estimate is of another log than this demonstration's")
    try:
        with computing():
            rows, draws = _draws(logs[0], learner)
    except Unsupported as reason:
        raise InputError(f"no beliefs can be given: {reason}") from reason
    features = demonstration.features
    draws = draws[..., : len(features)]
    if not directions(demonstration, estimate).scale_known:
        draws = unit(draws @ contrast(demonstration))
    mean = draws.mean(axis=1)
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
    columns = {
        "round": np.repeat(demonstration.step_log.round_numbers[rows], len(features)),
        "feature": np.tile(features, len(rows)),
    }
    return pd.DataFrame(columns | {"mean": mean.ravel(), "low": low.ravel(), "high": high.ravel()})


def _draws(log: LogDraws, learner: Maximiser) -> tuple[Ints, Floats]:
    """Give the rows of the log that are shown, and draws of the weights in each."""
    settings = {key: x.reshape(-1, *x.shape[2:]) for key, x in log.posterior.items()}
    theta, declared = settings.pop("theta"), settings_of(learner)
    d, spread = log.demonstration.arms.d, _prior_spread(log, theta)
    source = RoundsChain(log.demonstration, learner, spread)
    theta = np.pad(theta, ((0, 0), (0, source.d - theta.shape[1])))
    # Unknown settings mostly stretch θ, so each draw is first brought to the median unit.
    units = np.array(
        [source.unit({k: x[i] for k, x in settings.items()}) for i in range(len(theta))]
    )
    stretch = (units / np.median(units))[:, None]
    values = {
        key: float(np.median(x / stretch[:, 0] if declared[key].scales else x))
        for key, x in settings.items()
    }
    theta, propagation = theta / stretch, Propagation(source)
    prior = Gaussian(theta.mean(axis=0), np.diag(np.append(spread[:d], np.ones(source.d - d))))
    settled = propagation.settle(values, prior, None, TOLERANCE)
    numbers = log.demonstration.step_log.round_numbers[: source.rounds]
    shown = np.linspace(0, source.rounds - 1, ROUNDS_SHOWN + 1)[1:].round().astype(int)
    rows, rng, found = np.unique(np.searchsorted(numbers, numbers[shown])), stream(0, "beliefs"), []
    for moments in propagation.estimates(values, settled, rows):
        (of_theta, joint), (_, of_w), (mean_theta, mean_w) = (
            np.split(part, 2, axis=-1) for part in (*np.split(moments[:-1], 2), moments[-1])
        )
        slope = np.linalg.lstsq(of_theta, joint)[0]
        variances, axes = np.linalg.eigh(of_w - joint.T @ slope)
        noise = rng.normal(size=theta.shape) @ (axes * np.sqrt(variances.clip(0))).T
        found.append(stretch * (mean_w + (theta - mean_theta) @ slope + noise))
    return rows, np.array(found)


def _prior_spread(log: LogDraws, theta: Floats) -> Floats:
    """Give that of θ's prior. A recorded log's has an unknown scale, which is about that of θ."""
    seen = log.demonstration
    if not seen.recorded and "theta" in log.prior:
        return Spread.of(log.prior["theta"].reshape(-1, theta.shape[1])).spread
    spread = gaussian_summary(theta_prior(seen.prior, seen.arms.d)).spreads
    return spread * np.median(np.sqrt(((theta[:, : len(spread)] / spread) ** 2).mean(axis=1)))

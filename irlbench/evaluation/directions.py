"""What choices alone can say of θ: its part that tells offers apart, and that part's direction."""

from typing import NamedTuple

import numpy as np

from irlbench.core import Demonstration, Estimate, InputError
from irlbench.core.arrays import Floats
from irlbench.core.checks import check_between
from irlbench.core.estimate import scale_statements

ROUNDS_SAMPLED = 20_000


class Summary(NamedTuple):
    """An entry for each feature. Without draws, there is no interval."""

    mean: Floats
    low: Floats | None
    high: Floats | None


class Directions(NamedTuple):
    """`difference` is θ less what moves all of a round's offers alike, and `direction` has its norm 1.

    With a model for each arm, the difference is each arm's θ less the mean over the arms. Unless
    `scale_known`, the log tells nothing of its length.
    """

    features: tuple[str, ...]
    difference: Summary
    direction: Summary
    scale_known: bool


def directions(demonstration: Demonstration, estimate: Estimate, level: float = 0.9) -> Directions:
    """The posterior means, with equal-tailed intervals."""
    check_between("level", level, 0, 1)
    if estimate.theta is None:
        raise InputError(f"this estimate has no θ ({estimate.status}: {estimate.detail})")
    posterior, projector = estimate.posterior, contrast(demonstration)
    draws = (estimate.theta[None] if posterior is None else posterior.theta) @ projector

    def summary(values: Floats) -> Summary:
        if posterior is None:
            return Summary(values[0], None, None)
        return Summary(
            values.mean(axis=0), *np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        )

    direction = summary(unit(draws))
    rests_on = (
        scale_statements(demonstration, estimate)
        if estimate.rests_on is None
        else estimate.rests_on
    )
    return Directions(
        demonstration.features,
        summary(draws),
        direction._replace(mean=unit(direction.mean)),
        bool(rests_on),
    )


def fitted_log(demonstration: Demonstration, estimate: Estimate) -> Demonstration:
    """The demonstration under the learner that the estimate rests on."""
    logs = {} if estimate.posterior is None else estimate.posterior.logs
    return next(iter(logs.values())).demonstration if len(logs) == 1 else demonstration


def contrast(demonstration: Demonstration) -> Floats:
    """The projection onto the differences between the offers of a round."""
    offers, d = demonstration.offers, demonstration.arms.d
    if offers is not None and offers.context:
        n_arms = offers.arms.shape[1]
        return np.kron(np.eye(n_arms) - 1 / n_arms, np.eye(d // n_arms))
    rows = leads(demonstration)
    sizes = np.linalg.norm(rows, axis=0)
    varies = sizes > 1e-12 * sizes.max()
    values, axes = np.linalg.eigh(
        (rows[:, varies] / sizes[varies]).T @ (rows[:, varies] / sizes[varies])
    )
    basis = np.linalg.qr(sizes[varies, None] * axes[:, values > 1e-10])[0]
    projector = np.zeros((d, d))
    projector[np.ix_(varies, varies)] = basis @ basis.T
    return projector


def leads(demonstration: Demonstration) -> Floats:
    """Offers less the mean of their round, one a row."""
    offers = demonstration.offers
    if offers is None:
        return demonstration.arms.vectors - demonstration.arms.vectors.mean(axis=0)
    every = slice(None, None, 1 + len(offers.arms) // ROUNDS_SAMPLED)
    vectors, offered = offers.vectors[every], offers.arms[every] >= 0
    return (vectors - vectors.mean(axis=1, keepdims=True, where=offered[..., None]))[offered]


def unit(vectors: Floats) -> Floats:
    """With the norm 1, unless it is 0."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1.0)


def direction_scores(
    demonstration: Demonstration, estimate: Estimate, theta: Floats
) -> dict[str, float]:
    """The direction's error, and the share of the features that each kind of interval covers."""
    found, projector = directions(demonstration, estimate), contrast(demonstration)
    seen, truth = np.diag(projector) > 1e-9, projector @ theta
    scores = {"direction_error": float(np.linalg.norm(found.direction.mean - unit(truth)))}
    for name, true in (("difference", truth), ("direction", unit(truth))):
        _, low, high = getattr(found, name)
        if low is not None and seen.any():
            scores[f"{name}_coverage_90"] = float(np.mean(((low <= true) & (true <= high))[seen]))
    if estimate.posterior is not None:
        draws = unit(estimate.posterior.theta @ projector)
        distances = abs(draws.mean(axis=0) - unit(truth)) / (draws.std(axis=0) + 1e-12)
        scores["direction_z"] = float(distances.max())
    return scores


def leads_with_direction(demonstration: Demonstration) -> bool:
    """Whether the log is of a kind that may leave θ's scale, or a part of θ, unknown."""
    learner = demonstration.learner
    return learner.maximises or not learner.fixing_scale(demonstration)

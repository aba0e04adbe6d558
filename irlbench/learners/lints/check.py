"""The model check for Thompson sampling, by betting against its own chances in each round.

Given the learner's estimate, a true pull is one more draw among its rivals: pulls drawn afresh
for the same round. So a bet that it differs from them is fair, and by Ville's inequality the
winnings ever reach 1/α with a chance of at most α.
"""

import numpy as np
from scipy.special import logsumexp

from irlbench.core import Assumptions, Demonstration, Mismatch, NoLikelihood
from irlbench.core.likelihood import CHECK_LEVEL
from irlbench.learners.lints.laplace import fit_thompson
from irlbench.learners.stepwise.learner import unchecked_rounds
from irlbench.models.priors import gaussian_summary, theta_prior

RIVALS = 200
# Rounds times arms; this many take some seconds.
MOST_SCORES = 5_000_000
STAKES = np.array([-1.0, -0.3, -0.1, 0.1, 0.3, 1.0])
# What is left of an arm's surplus after a round, and a floor under the chance that scales it.
MEMORY, LEAST_CHANCE = 0.5, 0.02


def check_thompson(
    demonstration: Demonstration, assumed: Assumptions, rng: np.random.Generator
) -> tuple[str, ...]:
    """The estimates are one draw from their posterior, so this is a posterior predictive check."""
    prior = gaussian_summary(theta_prior(assumed.prior, demonstration.arms.d))
    fit, vectors = fit_thompson(demonstration, prior, rng), demonstration.arms.vectors
    if not fit.settled:
        raise NoLikelihood("the mode of its likelihood was not found")
    estimates, scales = fit.draw_estimates(rng), fit.points.perturbations()
    surplus, winnings = np.zeros(len(vectors)), np.zeros(())
    checked = fit.points.arm[: MOST_SCORES // len(vectors)]
    for index, arm in enumerate(checked):
        shakes = rng.normal(size=(RIVALS, vectors.shape[1])) @ scales[index].T
        pulls = np.append(arm, ((estimates[index] + shakes) @ vectors.T).argmax(axis=1))
        chances = np.bincount(pulls, minlength=len(vectors)) / len(pulls)
        # One bet is on rare arms or common ones; the other on arms lately pulled beyond their chance.
        traits = np.log(chances[pulls]), (surplus / np.sqrt(chances + LEAST_CHANCE))[pulls]
        bets = STAKES[:, None, None] * np.array(traits)
        winnings = winnings + bets[..., 0] - np.log(np.exp(bets).mean(axis=2))
        if logsumexp(winnings) > np.log(winnings.size / CHECK_LEVEL):
            raise Mismatch(
                f"the pulls up to round {index + 1} do not follow the chances that "
                f"{demonstration.learner.name} gives each arm (posterior predictive p < {CHECK_LEVEL})"
            )
        surplus = MEMORY * surplus - chances
        surplus[arm] += 1
    return unchecked_rounds(demonstration.step_log, len(checked))

"""A trimmed likelihood for eliminations with recording errors or rounded features.

A fit that forgives outliers finds the arms whose recorded fate it cannot explain. They are set
aside, with any that lie within the features' own error of a threshold, and the rest stay hard.
"""

from contextlib import suppress
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from irlbench.core import (
    Assumptions,
    Demonstration,
    Effort,
    Estimate,
    Gaussian,
    Mismatch,
    Unsupported,
)
from irlbench.core.arrays import Array, Floats
from irlbench.inference.averaging import averaged
from irlbench.inference.checks.phases import wrong_total
from irlbench.inference.estimates import Budget
from irlbench.inference.plain_model import PlainModel
from irlbench.inference.priors import gaussian_summary
from irlbench.learners.elimination.family import criterion_of
from irlbench.learners.phased_elimination.rule import PAPER_THRESHOLD, EliminationRule, accuracy
from irlbench.learners.phased_elimination.schedule import first_off_schedule
from irlbench.likelihoods.eliminations.likelihood import likelihood_of
from irlbench.likelihoods.eliminations.phases import Eliminations, gather_eliminations

# The sigmoids narrow through these shares of ε.
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.03, 0.015, 0.007)
ERROR_RATE = 0.003
MAX_ITERATIONS = 300
# Arms this close to a threshold, as a share of ε, are left out, since the fit may have leant on them.
TOO_CLOSE = 0.02
MOST_DECIMALS = 6
DISAGREE = "disagree with the best fit: too many for recording errors"
# The spread of the logarithm of an unknown threshold around the paper's, in the search for outliers.
THRESHOLD_SPREAD = 0.5


def trimmed_posterior(
    demonstration: Demonstration,
    assumed: Assumptions,
    budget: Budget,
    most_suspect: float,
    rng: np.random.Generator,
) -> Estimate:
    """Raises `Mismatch` if over the share `most_suspect` of the arms disagree with the rest.

    Under another rule than `gap`, true records would seem wrong. So where the log is to decide the
    rule, every rule is tried on the whole log first.
    """
    log, learner = demonstration.phase_log, demonstration.learner
    log.require_eliminations()
    if learner.variants(demonstration):
        with suppress(Mismatch):
            found = averaged(
                demonstration, assumed._replace(tolerates_errors=False), budget, Effort(), rng
            )
            if found.status == "ok":
                return found.noting("no row had to be set aside")
    if criterion_of(demonstration)[:3] != ("gap", "phase", 0.0):
        raise Unsupported(
            "can set rows aside only under the rule `gap`, with each phase fitted alone"
        )
    # Only the totals are checked, since one wrong survivor makes a true design look poor.
    if isinstance(learner, EliminationRule) and (
        phase := first_off_schedule(log, demonstration.arms, learner)
    ):
        raise Mismatch(wrong_total(demonstration, learner, phase))
    return _trimmed(PlainModel.of(demonstration, assumed), budget, most_suspect, rng)


def _trimmed(
    model: PlainModel, budget: Budget, most_suspect: float, rng: np.random.Generator
) -> Estimate:
    demonstration, eliminations = model.demonstration, gather_eliminations(model.demonstration)[0]
    log, ids, phases = (
        demonstration.phase_log,
        demonstration.arms.ids,
        range(len(eliminations.kept)),
    )
    prior = gaussian_summary(model.prior)
    theta, room, epsilon = _robust_fit(eliminations, prior)
    # Rounding moves a gap by two uniform errors along θ; allow three standard deviations.
    steps = np.array([_rounding_step(column) for column in demonstration.arms.vectors.T])
    blur = 3 * np.linalg.norm(steps * theta) / np.sqrt(6)
    margin = np.maximum(TOO_CLOSE * epsilon, blur)[:, None]
    wrong, doubtful = (room < -margin).any(axis=0), (room < margin).any(axis=0)
    if wrong.sum() > max(1, most_suspect * len(ids)) or doubtful.all():
        raise Mismatch(f"{wrong.sum()} of {len(ids)} arms {DISAGREE}")
    # Recording errors are as rare in a late phase, which has few arms and decides θ's last digits.
    counts = np.bincount((room < -margin).argmax(axis=0)[wrong], minlength=len(phases))
    for phase, count, size in zip(phases, counts, np.isfinite(room).sum(axis=1), strict=True):
        if count > max(1, most_suspect * size):
            raise Mismatch(f"{count} of the {size} arms of phase {phase + 1} {DISAGREE}")
    # A trusted arm takes the place of each one that is left out, which keeps the arrays' shapes.
    columns = np.where(doubtful, doubtful.argmin(), np.arange(len(ids)))
    trimmed = eliminations.of_arms(columns)

    fell = log.survived.sum(axis=0) + 1
    suspects = [
        f"arm {ids[arm]}: "
        + (f"eliminated in phase {fell[arm]}" if fell[arm] <= log.phases else "never eliminated")
        for arm in np.flatnonzero(wrong)
    ]
    suspects += [
        f"{place}: eliminated, but seen again later"
        for place in demonstration.notes.get("repaired", "").split(", ")
        if place
    ]
    note = f"approximate: sets aside {len(suspects)} suspect rows"
    note += f" and {(doubtful & ~wrong).sum()} arms too near a threshold"
    if suspects:
        shown = suspects if len(suspects) <= 3 else [*suspects[:3], "…"]
        note += f" ({'; '.join(shown)})"
    found = model.posterior(likelihood_of(trimmed, prior, note, True), budget, rng)
    return replace(found, route="exact", suspects=tuple(suspects))


def _rounding_step(vectors: Floats) -> float:
    """The last decimal place of a feature. Whole numbers and halves are taken as exact."""
    for decimals in range(MOST_DECIMALS + 1):
        scaled = vectors * 10**decimals
        if scaled.round().any() and np.allclose(scaled, scaled.round(), rtol=0, atol=1e-6):
            return 0.0 if np.allclose(2 * vectors, (2 * vectors).round()) else 10.0**-decimals
    return 0.0


def _robust_fit(eliminations: Eliminations, prior: Gaussian) -> tuple[Floats, ...]:
    """θ, how far each arm is on the recorded side of each phase's threshold, and half the thresholds."""
    units = eliminations.units
    if not eliminations.has_thresholds:
        paper = PAPER_THRESHOLD * accuracy(1 + np.arange(len(eliminations.kept)))
        eliminations = eliminations._replace(thresholds=paper)
    # In ordinary units, a large feature's prior is so wide that it would stall the search.
    ordinary = Gaussian(
        prior.mean * np.minimum(units, 1), prior.factor * np.minimum(units, 1)[:, None]
    )
    eliminations = eliminations._replace(units=np.ones(len(units)))
    joint = eliminations.unconstrained(ordinary)
    free, data = (
        joint.factor.shape[1] - eliminations.error.size,
        jax.device_put((eliminations, joint)),
    )
    # θ is pinned far more tightly than its prior, and steps must be in proportion.
    scale = np.where(np.arange(joint.factor.shape[1]) < free, 0.02, 1.0)
    point = np.zeros(len(scale))
    point[:free] = np.linalg.lstsq(
        joint.factor[: len(eliminations.arms), :free],
        _first_guess(eliminations) - joint.mean[: len(eliminations.arms)],
    )[0]
    for width in WIDTHS:

        def objective(x: Floats, width: float = width) -> tuple[float, Floats]:
            value, gradient = _loss(x * scale, data, width)
            return float(value), np.asarray(gradient) * scale

        point = (
            scale
            * minimize(
                objective,
                point / scale,
                jac=True,
                method="BFGS",
                options={"maxiter": MAX_ITERATIONS, "gtol": 0.03},
            ).x
        )
    theta, room, thresholds = map(np.asarray, _room(point, data))
    return theta / units, room, thresholds / 2


def _first_guess(eliminations: Eliminations) -> Floats:
    """Regress each arm's likely gap on its features."""
    gaps = 1.5 * eliminations.thresholds[0] * 0.5 ** eliminations.kept.sum(axis=0)
    return np.linalg.lstsq(np.column_stack([eliminations.arms.T, np.ones(len(gaps))]), -gaps)[0][
        :-1
    ]


def _room(point: Array, data: tuple[Eliminations, Gaussian]) -> tuple[Array, ...]:
    eliminations, joint = data
    theta, values = jnp.split(joint.mean + joint.factor @ point, [len(eliminations.arms)])
    z, thresholds = values.reshape(eliminations.error.shape), eliminations.thresholds
    if not eliminations.has_thresholds:
        thresholds = thresholds * jnp.exp(THRESHOLD_SPREAD * z[:, -1])
    # Outside a phase's span the fit is filled in by θ, so that a wrongly kept arm scores sensibly.
    fits = theta + jnp.einsum("lij,lj->li", eliminations.axes, z - theta @ eliminations.axes)
    scores = fits @ eliminations.arms
    gaps = scores.max(axis=1, keepdims=True) - scores - thresholds[:, None]
    dropped = eliminations.gone & (jnp.cumsum(eliminations.gone, axis=0) == 1)
    return theta, jnp.where(eliminations.kept, -gaps, jnp.where(dropped, gaps, jnp.inf)), thresholds


@jax.jit
@jax.value_and_grad
def _loss(point: Array, data: tuple[Eliminations, Gaussian], width: float) -> jax.Array:
    _, room, thresholds = _room(point, data)
    seen = jnp.isfinite(room)
    agreement = jax.nn.log_sigmoid(jnp.where(seen, room, 0) / (width * thresholds[:, None] / 2))
    return (
        point @ point / 2
        - jnp.logaddexp(agreement.sum(axis=0, where=seen), np.log(ERROR_RATE)).sum()
    )

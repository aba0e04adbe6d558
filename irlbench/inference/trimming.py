"""A trimmed likelihood for eliminations with recording errors or rounded features.

A fit that forgives outliers finds the arms whose recorded fate it cannot explain. They are set
aside, with any that lie within the features' own error of a threshold, and the rest stay hard. So are
whole phases whose pulls are faulty.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from irlbench.core import Assumptions, Demonstration, Estimate, Gaussian, Mismatch
from irlbench.core.arrays import Array, Floats
from irlbench.inference.checks.phases import is_poor
from irlbench.inference.estimates import UNLIKELY, Budget
from irlbench.inference.plain_model import PlainModel
from irlbench.inference.priors import gaussian_summary
from irlbench.learners.phased_elimination.rule import EliminationRule, elimination_rule
from irlbench.likelihoods.eliminations.likelihood import likelihood_of
from irlbench.likelihoods.eliminations.phases import Eliminations, gather_eliminations

# The sigmoids narrow through these shares of ε.
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.03, 0.015, 0.007)
ERROR_RATE = 0.003
MAX_ITERATIONS = 300
# Arms this close to a threshold, as a share of ε, are left out, since the fit may have leant on them.
TOO_CLOSE = 0.02
MOST_DECIMALS = 6
# Any two phases are in step with some schedule.
LEAST_PHASES = 3
DISAGREE = "disagree with the best fit: too many for recording errors"
# A phase is set aside if the logarithm of its share of the schedule's pulls is off by this much.
OFF_SCHEDULE = 0.1


def trimmed_posterior(
    demonstration: Demonstration,
    assumed: Assumptions,
    budget: Budget,
    most_suspect: float,
    rng: np.random.Generator,
) -> Estimate:
    """Raises `Mismatch` if over the share `most_suspect` of the arms disagree with the rest."""
    log = demonstration.phase_log
    log.require_eliminations()
    model, (first, end) = PlainModel.of(demonstration, assumed), _sound_phases(demonstration)
    for start in range(first, end):
        found = _of_phases(model, range(start, end), budget, most_suspect, rng)
        # The earliest phases, with the fewest pulls, are the first to suffer from a learner's shortcuts.
        if UNLIKELY.code not in found.caveats or start + 2 >= end:
            break
    if (start, end) == (0, log.finished_phases):
        return found
    if 2 * (end - start) < log.finished_phases or end - start < LEAST_PHASES:
        raise Mismatch(
            f"only {end - start} of {log.finished_phases} phases in a row follow the schedule and "
            "agree: too few for recording errors"
        )
    text = (
        f"θ rests on phases {start + 1} to {end} alone, since the others do not follow the schedule "
        "or disagree with these"
    )
    return found.noting(text)


def _sound_phases(demonstration: Demonstration) -> tuple[int, int]:
    """The longest run of phases, from 0, whose pulls are a good design and in step with the rest."""
    log, arms, rule = demonstration.phase_log, demonstration.arms, elimination_rule(demonstration)
    phases = range(log.finished_phases)
    # δ may have been fitted to faulty counts, and matters little here.
    usual = replace(rule, delta=EliminationRule.delta)
    shares = np.array([log.pulls[x].sum() / usual.budget(x + 1, len(arms), arms.d) for x in phases])
    runs: list[list[int]] = []
    for phase in phases:
        # With no sure list of survivors, those that are pulled later stand for them.
        active = (log.pulls[phase:].sum(axis=0) > 0) | (phase == 0)
        in_step = abs(np.log(shares[phase] / shares[-2:].max())) < OFF_SCHEDULE
        if in_step and not is_poor(rule, phase + 1, arms.ordinary, active, log.pulls[phase]):
            if not runs or runs[-1][1] < phase:
                runs.append([phase, phase])
            runs[-1][1] = phase + 1
    if not runs:
        raise Mismatch("no finished phase has pulls that are near a G-optimal design on its arms")
    first, end = max(reversed(runs), key=lambda run: run[1] - run[0])
    return first, end


def _of_phases(
    model: PlainModel, phases: range, budget: Budget, most_suspect: float, rng: np.random.Generator
) -> Estimate:
    demonstration, own = model.demonstration, slice(phases.start, phases.stop)
    log, whole = demonstration.phase_log, gather_eliminations(demonstration)[0]
    rows = np.flatnonzero(log.active[phases.start])
    ids = [demonstration.arms.ids[row] for row in rows]
    eliminations = whole._replace(
        arms=whole.arms[:, rows],
        **{key: getattr(whole, key)[own] for key in ("axes", "error", "epsilon")},
        **{key: getattr(whole, key)[own][:, rows] for key in ("kept", "gone")},
    )
    prior = gaussian_summary(model.prior)
    theta, room = _robust_fit(eliminations, prior)
    # Rounding moves a gap by two uniform errors along θ; allow three standard deviations.
    steps = np.array([_rounding_step(column) for column in demonstration.arms.vectors.T])
    blur = 3 * np.linalg.norm(steps * theta) / np.sqrt(6)
    margin = np.maximum(TOO_CLOSE * eliminations.epsilon, blur)[:, None]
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
    trimmed = eliminations._replace(
        **{key: getattr(eliminations, key)[:, columns] for key in ("arms", "kept", "gone")}
    )

    fell = log.survived.sum(axis=0)[rows] + 1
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


def _robust_fit(eliminations: Eliminations, prior: Gaussian) -> tuple[Floats, Floats]:
    """θ, and how far each arm is on the recorded side of each phase's threshold."""
    units = eliminations.units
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
    theta, room = _room(point, data)
    return np.asarray(theta) / units, np.asarray(room)


def _first_guess(eliminations: Eliminations) -> Floats:
    """Regress each arm's likely gap on its features."""
    gaps = 3 * eliminations.epsilon[0] * 0.5 ** eliminations.kept.sum(axis=0)
    return np.linalg.lstsq(np.column_stack([eliminations.arms.T, np.ones(len(gaps))]), -gaps)[0][
        :-1
    ]


def _room(point: Array, data: tuple[Eliminations, Gaussian]) -> tuple[Array, jax.Array]:
    eliminations, joint = data
    values = (joint.mean + joint.factor @ point).reshape(-1, len(eliminations.arms))
    theta, z = values[0], values[1:]
    # Outside a phase's span the fit is filled in by θ, so that a wrongly kept arm scores sensibly.
    fits = theta + jnp.einsum("lij,lj->li", eliminations.axes, z - theta @ eliminations.axes)
    scores = fits @ eliminations.arms
    gaps = scores.max(axis=1, keepdims=True) - scores - 2 * eliminations.epsilon[:, None]
    dropped = eliminations.gone & (jnp.cumsum(eliminations.gone, axis=0) == 1)
    return theta, jnp.where(eliminations.kept, -gaps, jnp.where(dropped, gaps, jnp.inf))


@jax.jit
@jax.value_and_grad
def _loss(point: Array, data: tuple[Eliminations, Gaussian], width: float) -> jax.Array:
    room = _room(point, data)[1]
    seen = jnp.isfinite(room)
    agreement = jax.nn.log_sigmoid(jnp.where(seen, room, 0) / (width * data[0].epsilon[:, None]))
    return (
        point @ point / 2
        - jnp.logaddexp(agreement.sum(axis=0, where=seen), np.log(ERROR_RATE)).sum()
    )

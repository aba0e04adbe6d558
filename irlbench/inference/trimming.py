"""A trimmed likelihood for eliminations with recording errors or rounded features.

A fit that forgives outliers finds the arms whose recorded fate it cannot explain. They are set
aside, with any that lie within the features' own error of a threshold, and the rest stay hard.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from irlbench.core import Demonstration, Estimate, Mismatch
from irlbench.core.arrays import Floats
from irlbench.inference.chains import elimination_posterior
from irlbench.inference.evidence import Evidence, gather_evidence
from irlbench.inference.guide import Gaussian, joint_prior
from irlbench.inference.priors import gaussian_summary, theta_prior
from irlbench.inference.sampling import SamplerSettings

# The sigmoids narrow through these shares of ε.
WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.03, 0.015, 0.007)
ERROR_RATE = 0.003
MAX_ITERATIONS = 300
# Arms this close to a threshold, as a share of ε, are left out, since the fit may have leant on them.
TOO_CLOSE = 0.02
MOST_DECIMALS = 6


def trimmed_posterior(
    demonstration: Demonstration,
    settings: SamplerSettings,
    most_suspect: float,
    rng: np.random.Generator,
) -> Estimate:
    log, ids = demonstration.phase_log, demonstration.arms.ids
    log.require_eliminations()
    evidence, _ = gather_evidence(demonstration)
    theta, room = _robust_fit(
        evidence, theta_prior(settings.prior, demonstration.arms.d), demonstration.noise_sd
    )
    # Rounding moves a gap by two uniform errors along θ; allow three standard deviations.
    blur = 3 * _rounding_step(demonstration.arms.vectors) * np.linalg.norm(theta) / np.sqrt(6)
    margin = np.maximum(TOO_CLOSE * evidence.epsilon, blur)[:, None]
    wrong, doubtful = (room < -margin).any(axis=0), (room < margin).any(axis=0)
    if wrong.sum() > max(1, most_suspect * len(ids)) or doubtful.all():
        raise Mismatch(
            f"{wrong.sum()} of {len(ids)} arms disagree with the best fit: too many for recording errors"
        )
    # A trusted arm takes the place of each one that is left out, which keeps the arrays' shapes.
    columns = np.where(doubtful, doubtful.argmin(), np.arange(len(ids)))
    trimmed = evidence._replace(
        **{key: getattr(evidence, key)[:, columns] for key in ("arms", "kept", "gone")}
    )
    found = elimination_posterior(demonstration, settings, rng, trimmed)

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
    note += f" ({'; '.join(suspects[:3])}{'; …' * (len(suspects) > 3)})" * bool(suspects)
    return replace(found, approximate=True, detail=note, suspects=tuple(suspects)).noting(
        found.detail
    )


def _rounding_step(vectors: Floats) -> float:
    """The last decimal place of the features. Whole numbers and halves are taken as exact."""
    for decimals in range(MOST_DECIMALS + 1):
        scaled = vectors * 10**decimals
        if np.allclose(scaled, scaled.round(), rtol=0, atol=1e-6):
            return 0.0 if np.allclose(2 * vectors, (2 * vectors).round()) else 10.0**-decimals
    return 0.0


def _robust_fit(evidence: Evidence, prior: Any, noise_sd: float) -> tuple[Floats, Floats]:
    """θ, and how far each arm is on the recorded side of each phase's threshold."""
    joint = joint_prior(
        evidence._replace(oracle=None), Gaussian(*gaussian_summary(prior)), noise_sd
    )
    free, data = joint.factor.shape[1] - evidence.error.size, jax.device_put((evidence, joint))
    # θ is pinned far more tightly than its prior, and steps must be in proportion.
    scale = np.where(np.arange(joint.factor.shape[1]) < free, 0.02, 1.0)
    point = np.zeros(len(scale))
    point[:free] = np.linalg.lstsq(
        joint.factor[: len(evidence.arms), :free],
        _first_guess(evidence) - joint.mean[: len(evidence.arms)],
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
    return np.asarray(theta), np.asarray(room)


def _first_guess(evidence: Evidence) -> Floats:
    """Regress each arm's likely gap on its features."""
    gaps = 3 * 0.5 ** (1 + evidence.kept.sum(axis=0))
    return np.linalg.lstsq(np.column_stack([evidence.arms.T, np.ones(len(gaps))]), -gaps)[0][:-1]


def _room(point: Any, data: Any) -> tuple[Any, Any]:
    evidence, joint = data
    values = (joint.mean + joint.factor @ point).reshape(-1, len(evidence.arms))
    theta, z = values[0], values[1:]
    # Outside a phase's span the fit is filled in by θ, so that a wrongly kept arm scores sensibly.
    fits = theta + jnp.einsum("lij,lj->li", evidence.axes, z - theta @ evidence.axes)
    scores = fits @ evidence.arms
    gaps = scores.max(axis=1, keepdims=True) - scores - 2 * evidence.epsilon[:, None]
    dropped = evidence.gone & (jnp.cumsum(evidence.gone, axis=0) == 1)
    return theta, jnp.where(evidence.kept, -gaps, jnp.where(dropped, gaps, jnp.inf))


@jax.jit
@jax.value_and_grad
def _loss(point: Any, data: Any, width: Any) -> Any:
    room = _room(point, data)[1]
    seen = jnp.isfinite(room)
    agreement = jax.nn.log_sigmoid(jnp.where(seen, room, 0) / (width * data[0].epsilon[:, None]))
    return (
        point @ point / 2
        - jnp.logaddexp(agreement.sum(axis=0, where=seen), np.log(ERROR_RATE)).sum()
    )

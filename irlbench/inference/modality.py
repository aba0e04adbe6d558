"""Whether a prior has several modes, between which chains may never cross."""

import jax
import numpy as np
from numpyro.distributions import Distribution, Independent, MixtureGeneral, MixtureSameFamily

from irlbench.core import Estimate
from irlbench.core.caveats import Caveat
from irlbench.inference.priors import sample_prior
from irlbench.inference.shell import Shell
from irlbench.inference.unknown_scale import UnknownScale

DRAWS, POINTS = 1000, 12
# A valley is this deep, in log density, and cuts off this share of the prior.
DEPTH, SHARE = 1.5, 0.004
SEVERAL_MODES = (
    "the prior of {} has several modes, and the sampler may have missed one or weighed them wrongly; "
    "fit under each mode's own prior"
)


def with_modes_checked(estimate: Estimate, site: str, prior: Distribution) -> Estimate:
    """Mark the estimate as unconverged if this prior has several modes, which R̂ could not show."""
    if estimate.posterior is None or not _has_modes(prior):
        return estimate
    return estimate.unconverged(Caveat("several_modes", SEVERAL_MODES.format(site)))


def _has_modes(prior: Distribution) -> bool:
    """Whether a valley parts some draws of the prior from its highest one."""
    if not _may_have_modes(prior):
        return False
    if isinstance(prior, Independent):
        return _has_modes(prior.base_dist)
    draws = sample_prior(prior, np.random.default_rng(0), DRAWS)
    heights = np.asarray(prior.log_prob(draws)).reshape(DRAWS, -1)
    # Each independent entry has its own peak, and its own valleys.
    events = draws.reshape(*heights.shape, -1)
    peaks = events[heights.argmax(axis=0), np.arange(heights.shape[1])]
    shares = np.linspace(0, 1, POINTS + 2)[1:-1, None, None, None]
    paths = (events + shares * (peaks - events)).reshape(POINTS, *draws.shape)
    along = np.nan_to_num(jax.vmap(prior.log_prob)(paths), nan=-np.inf).reshape(
        POINTS, *heights.shape
    )
    cut_off = along.min(axis=0) < heights - DEPTH
    return bool(cut_off.mean(axis=0).max() >= SHARE)


def _may_have_modes(prior: Distribution) -> bool:
    """Of NumPyro's own, only a mixture is worth the test."""
    if isinstance(prior, UnknownScale | Shell):
        return False
    if isinstance(prior, MixtureGeneral | MixtureSameFamily) or not type(
        prior
    ).__module__.startswith("numpyro."):
        return True
    base = getattr(prior, "base_dist", None)
    return base is not None and _may_have_modes(base)

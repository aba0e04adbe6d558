"""What expectation propagation and the filter need of a log: its chain, for any settings."""

from collections.abc import Mapping
from typing import NamedTuple

from irlbench.core.arrays import Array, Floats, Scalar
from irlbench.likelihoods.chain.arrays import Chain

# The unknown by which the spread of θ's prior is multiplied.
PRIOR_SCALE = "prior_scale"
# The one by which a rough bonus is.
BONUS_FACTOR = "bonus_factor"


class Linearisation(NamedTuple):
    """Where a chain that is not linear is made so: at some values of `theta`, one a row.

    Adaptive steps also need each pull's chance, where the log does not give it. A drift is measured
    against θ's prior, whose spread is multiplied by the `prior_scale`.
    """

    theta: Array
    chances: Floats | None = None
    prior_scale: float = 1.0


class ChainSource:
    """It has so many `rounds`, of which the learner chose `choice_count`, and d entries of θ.

    A choice needs so many `passes` over its leads, and costs the filter so many multiplications.
    """

    rounds: int
    choice_count: int
    d: int
    feature_sizes: Floats
    filter_cost: float
    passes: int = 1
    is_linear: bool = True
    # The sites' covariance is too narrow, since offers recur or since a choice may have explored.
    has_narrow_sites: bool = True
    # The offers' bonuses differ mostly by the errors of stand-ins. Taken at their word, they would
    # seem to matter little to the choices, and so θ would seem long and its direction sure.
    has_rough_bonus: bool = False

    def chain(self, values: Mapping[str, Scalar], at: Linearisation) -> Chain:
        """Make the chain for these values of the unknown settings, in NumPy unless JAX traces them.

        With a value `blur`, each lead is off by that share of the round's confidence width, at random.
        With a value `slips`, that share of the choices is noise.
        """
        raise NotImplementedError

    def unit(self, values: Mapping[str, Scalar]) -> Scalar:
        """Give the setting against which the choices measure θ's length, or else 1."""
        return 1.0

"""The features: what θ multiplies. Whether each arm has a model of its own is the log's to say."""

from dataclasses import dataclass

from irlbench.core import Offers
from irlbench.core.offers import INTERCEPT
from irlbench.core.settings import setting


@dataclass(frozen=True)
class Features:
    """An intercept that the features do not name takes spare entries after those of θ."""

    intercept: bool = setting("A constant feature, named `intercept`.", kind=bool)

    def spare_entries(self, names: tuple[str, ...], offers: Offers | None) -> int:
        """Count the intercepts that these features lack. With a model for each arm, each has one."""
        context = () if offers is None else offers.context
        if not self.intercept or INTERCEPT in (*names, *context):
            return 0
        return offers.arms.shape[1] if offers is not None and context else 1

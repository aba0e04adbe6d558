"""Is the Gaussian likelihood calibrated when the noise is not Gaussian?"""

from irlbench.experiments.calibration import findings

__all__ = ["findings"]

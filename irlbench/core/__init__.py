"""What an estimator is given and what it returns. Imports nothing else of irlbench."""

from irlbench.core.arms import Arms, Oracle
from irlbench.core.demonstration import Demonstration, Learner, Play
from irlbench.core.errors import InputError, Mismatch, NoLikelihood, Unsupported
from irlbench.core.estimate import Estimate, Estimator, Posterior
from irlbench.core.gaussian import Gaussian
from irlbench.core.likelihood import Assumptions, Effort, Likelihood
from irlbench.core.logs import PhaseLog, StepLog
from irlbench.core.offers import Offers

__all__ = [
    "Arms",
    "Assumptions",
    "Demonstration",
    "Effort",
    "Estimate",
    "Estimator",
    "Gaussian",
    "InputError",
    "Learner",
    "Likelihood",
    "Mismatch",
    "NoLikelihood",
    "Offers",
    "Oracle",
    "PhaseLog",
    "Play",
    "Posterior",
    "StepLog",
    "Unsupported",
]

"""What an estimator is given and what it returns. Imports nothing else of irlbench."""

from irlbench.core.demonstration import Arms, Demonstration, Learner, Oracle, Play
from irlbench.core.errors import InputError, Mismatch, Unsupported
from irlbench.core.estimate import Estimate, Estimator, Posterior
from irlbench.core.logs import PhaseLog, StepLog

__all__ = [
    "Arms",
    "Demonstration",
    "Estimate",
    "Estimator",
    "InputError",
    "Learner",
    "Mismatch",
    "Oracle",
    "PhaseLog",
    "Play",
    "Posterior",
    "StepLog",
    "Unsupported",
]

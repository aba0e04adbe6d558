"""Linear Thompson sampling (Agrawal and Goyal 2013): pull the best arm for a perturbed estimate."""

from irlbench.learners.lints.learner import LinTS

__all__ = ["LinTS"]

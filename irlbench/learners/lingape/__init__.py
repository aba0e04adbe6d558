"""LinGapE (Xu, Honda and Sugiyama 2018): pull what best tells the leader from its challenger."""

from irlbench.learners.lingape.learner import LinGapE

__all__ = ["LinGapE"]

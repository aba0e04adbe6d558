"""Phased elimination on G-optimal designs, as in Algorithms 1 and 3 of Guha et al."""

from irlbench.learners.phased_elimination.learner import PhasedElimination

__all__ = ["PhasedElimination"]

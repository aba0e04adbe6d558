"""Instances, rewards and runs of a learner: the only place where θ is made."""

"""Samplers and solvers for densities with hard walls. They know no learner and no model."""

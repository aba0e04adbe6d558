"""Learners: their parts, their simulators and their names. None of them knows about inference."""

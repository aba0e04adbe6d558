"""Scores, answers drawn from a posterior, and checks of its calibration."""

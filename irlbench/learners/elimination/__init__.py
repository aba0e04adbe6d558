"""Learners that work in phases, and drop arms after each."""

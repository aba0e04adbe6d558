"""Learners that decide round by round: their base classes and their two simulators."""

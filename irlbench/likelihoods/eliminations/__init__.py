"""The exact likelihood of a log of phased elimination."""

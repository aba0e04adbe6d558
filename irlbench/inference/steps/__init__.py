"""Posteriors for the learners that decide round by round."""

"""The named studies. Each reads stored results, and its grid is under `conf/experiment`."""

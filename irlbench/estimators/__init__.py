"""The estimators under study: the exact posterior, and the paper's."""

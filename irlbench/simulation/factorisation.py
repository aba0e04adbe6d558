"""Alternating least squares on the observed entries of a sparse matrix."""

import numpy as np
from scipy.sparse import csr_array

from irlbench.core.arrays import Floats


def factorise(
    ratings: csr_array, d: int, ridge: float, sweeps: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Row and column factors. Each factor's penalty is `ridge` times its number of ratings."""
    by_column = ratings.T.tocsr()
    columns = rng.normal(scale=d**-0.5, size=(ratings.shape[1], d))
    for _ in range(sweeps):
        rows = _best_factors(ratings, columns, ridge)
        columns = _best_factors(by_column, rows, ridge)
    return _best_factors(ratings, columns, ridge), columns


def _best_factors(ratings: csr_array, others: Floats, ridge: float) -> Floats:
    d = others.shape[1]
    observed = csr_array((np.ones(ratings.nnz), ratings.indices, ratings.indptr), ratings.shape)
    products = (others[:, :, None] * others[:, None, :]).reshape(len(others), d * d)
    penalty = ridge * np.maximum(np.diff(ratings.indptr), 1)
    grams = (observed @ products).reshape(-1, d, d) + penalty[:, None, None] * np.eye(d)
    return np.linalg.solve(grams, (ratings @ others)[..., None])[..., 0]

"""The cheapest way to measure the difference between two arms."""

from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from irlbench.core.arrays import Floats, frozen

# The table has an entry for every three arms.
MAX_ARMS = 100
PAIRS_AT_ONCE = 200


def pair_weights(vectors: Floats) -> Floats:
    """|w| for each pair (i, j), where w has the least ℓ1 norm with Σ w_a x_a = x_i − x_j."""
    return _pair_weights(np.asarray(vectors, dtype=np.float64).tobytes(), len(vectors))


@lru_cache(maxsize=4)
def _pair_weights(content: bytes, n_arms: int) -> Floats:
    vectors = np.frombuffer(content).reshape(n_arms, -1)
    vectors = vectors / (np.abs(vectors).max() or 1.0)
    weights = np.zeros((n_arms, n_arms, n_arms))
    pairs = np.column_stack(np.triu_indices(n_arms, 1))
    for start in range(0, len(pairs), PAIRS_AT_ONCE):
        first, second = pairs[start : start + PAIRS_AT_ONCE].T
        blocks = sparse.kron(
            sparse.eye_array(len(first)), np.hstack([vectors.T, -vectors.T]), "csc"
        )
        targets = (vectors[first] - vectors[second]).ravel()
        found = linprog(np.ones(blocks.shape[1]), A_eq=blocks, b_eq=targets, method="highs-ds")
        if not found.success:
            raise RuntimeError(f"the linear programme for the shares failed: {found.message}")
        sizes = found.x.reshape(len(first), 2, n_arms).sum(axis=1)
        weights[first, second] = weights[second, first] = np.where(sizes > 1e-12, sizes, 0.0)
    return frozen(weights, np.float64)

"""Linear algebra for the sweeps, which may make no array.

A Gaussian, or a factor of one, is an array of n + 1 rows: a symmetric matrix, and then a vector.
It holds (covariance, mean) for moments, (τ, ν) for the site exp(νᵀz − zᵀτz/2), and (C, g) for an
*update*: the negative Hessian and the gradient, in the mean, of a factor's log expectation. An update
takes the moments (M, m) to (M − M C M, m + M g).
"""

import math
from typing import NamedTuple

import numpy as np

from irlbench.core.arrays import Floats
from irlbench.samplers.native import blas_product, inner

# Which of a product's two matrices is transposed.
NEITHER, LEFT, RIGHT = np.int64(0), np.int64(1), np.int64(2)
# From this many multiplications on, a call of BLAS pays.
BLAS_SIZE = 8000


@inner
def product(out: Floats, kept: float, scale: float, a: Floats, b: Floats, transposed: int) -> None:
    """Set `out` to kept · out + scale · a b, where `kept` is 0 or 1."""
    rows, columns = out.shape
    size = a.shape[0] if transposed == LEFT else a.shape[1]
    if rows * columns * size >= BLAS_SIZE:
        blas_product(out, kept, scale, a, b, transposed == LEFT, transposed == RIGHT)
        return
    for i in range(rows):
        if transposed == RIGHT:
            for j in range(columns):
                total = 0.0
                for k in range(size):
                    total += a[i, k] * b[j, k]
                out[i, j] = scale * total + (out[i, j] if kept else 0.0)
            continue
        if not kept:
            for j in range(columns):
                out[i, j] = 0.0
        for k in range(size):
            factor = scale * (a[k, i] if transposed == LEFT else a[i, k])
            if factor != 0:
                for j in range(columns):
                    out[i, j] += factor * b[k, j]


@inner
def clear(out: Floats) -> None:
    """Fill with zeros."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.0


@inner
def combine(out: Floats, kept: float, scale: float, other: Floats) -> None:
    """Set `out` to kept · out + scale · other."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = (kept * out[i, j] if kept else 0.0) + scale * other[i, j]


class LowRank(NamedTuple):
    """The map v ← v + rightᵀ (left · v + e), where e has the moments `added`. `half` is scratch space."""

    left: Floats  # (q, n)
    right: Floats  # (q, n)
    added: Floats  # (q + 1, q)
    half: Floats  # (q, n)

    @classmethod
    def zeros(cls, rank: int, size: int) -> "LowRank":
        left, right, half = np.zeros((3, rank, size))
        return cls(left, right, np.zeros((rank + 1, rank)), half)


@inner
def transform(gaussian: Floats, left: Floats, right: Floats, added: Floats, half: Floats) -> None:
    """Apply a `LowRank` map. That leaves the moments of left · v + e in `added`."""
    rank, size = left.shape
    matrix, vector = gaussian[:size], gaussian[size:]
    product(half, 0.0, 1.0, left, matrix, NEITHER)
    product(added[:rank], 1.0, 1.0, half, left, RIGHT)
    product(added[rank:], 1.0, 1.0, vector, left, RIGHT)
    product(half, 1.0, 0.5, added[:rank], right, NEITHER)
    product(matrix, 1.0, 1.0, right, half, LEFT)
    product(matrix, 1.0, 1.0, half, right, LEFT)
    product(vector, 1.0, 1.0, added[rank:], right, NEITHER)


@inner
def convert(out: Floats, given: Floats, moments: Floats, sign: float, system: Floats) -> float:
    """Turn a site into its update of these moments, and return the log of its expectation.

    With s = `sign` = 1, C = (I + sτM)⁻¹τ and g = (I + sτM)⁻¹(ν − sτm). With s = −1, the same formulas
    turn an update into its site. Both hold if M is singular. `system` has r rows and 2r + 1 columns.
    """
    size = out.shape[1]
    last, linear = 2 * size, 0.0
    for i in range(size):
        system[i, last] = given[size, i]
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += given[i, k] * moments[j, k]
            system[i, j] = (i == j) + sign * total
            system[i, size + j] = given[i, j]
            system[i, last] -= sign * given[i, j] * moments[size, j]
        out[size, i] = system[i, last]
        linear += (given[size, i] + system[i, last]) * moments[size, i]
    determinant = 1.0
    log_determinant = 0.0
    for i in range(size):  # Gauss–Jordan elimination
        pivot = i
        for k in range(i + 1, size):
            if abs(system[k, i]) > abs(system[pivot, i]):
                pivot = k
        scale = system[pivot, i]
        determinant *= scale if pivot == i else -scale
        if not 1e-100 < abs(determinant) < 1e100:
            log_determinant += math.log(abs(determinant))
            determinant /= abs(determinant)
        for j in range(i, last + 1):
            value = system[pivot, j] / scale
            system[pivot, j] = system[i, j]
            system[i, j] = value
        for k in range(size):
            factor = system[k, i] if k != i else 0.0
            for j in range(i, last + 1):
                system[k, j] -= factor * system[i, j]
    for i in range(size):
        for j in range(size):
            out[i, j] = (system[i, size + j] + system[j, size + i]) / 2
            linear += out[size, i] * moments[i, j] * system[j, last]
    for i in range(size):
        out[size, i] = system[i, last]
    return (linear - log_determinant - math.log(determinant)) / 2

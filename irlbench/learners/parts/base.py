"""What all the parts share: how one is declared, and what a policy is shown."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

from irlbench.core.arrays import Array, Scalar
from irlbench.core.settings import setting

# Values tie if they differ by less than this share of the greatest, or of 1 if that is more.
TIE_TOLERANCE = 1e-10
# Beyond this many entries, a library's matrix product is the faster.
FUSED_SIZE = 128
Kind = TypeVar("Kind", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field, setting))
def part(kind: Kind) -> Kind:
    """Make a frozen dataclass that compiled code takes as an argument.

    Its numbers are data, so a new value compiles nothing. Its words and flags are compiled in.
    """
    made: Any = dataclass(frozen=True)(kind)
    fixed = [x.name for x in fields(made) if x.type in (str, bool) or x.metadata.get("static")]
    data = [x.name for x in fields(made) if x.name not in fixed]
    jax.tree_util.register_dataclass(made, data, fixed)
    return kind


class Setup(NamedTuple):
    """The K offers of a round, and what stays fixed during a run."""

    vectors: Array  # (K, d)
    noise_sd: Scalar
    # Whether each slot was pulled in the forced rounds.
    was_forced: "Array | None" = None
    # Anything that a rule works out beforehand.
    table: "Array | None" = None


class Gram(NamedTuple):
    """A = λI + Σ x xᵀ. The pulls so far determine it, so an observer knows it too."""

    inverse: Array  # (d, d)
    log_det: Array  # of A / λ
    counts: Array  # (K,), of each slot's pulls
    # Σ x xᵀ itself, which only a memory that forgets has to keep.
    squares: "Array | None" = None


def dot(matrix: Array, vector: Array) -> jax.Array:
    """Multiply in a way that XLA fuses with its neighbours, which at this size beats a library call."""
    return jnp.sum(matrix * vector, axis=-1)


def squared_norms(vectors: Array, inverse: Array) -> jax.Array:
    """Give ‖x‖² in the metric `inverse`, for each row."""
    if vectors.size > FUSED_SIZE:
        return jnp.maximum(dot(vectors @ inverse, vectors), 0.0)
    return jnp.maximum((vectors[:, :, None] * inverse * vectors[:, None, :]).sum(axis=(1, 2)), 0.0)

"""Array types, and arrays that cannot be changed."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

if TYPE_CHECKING:
    import jax

# Always float64 here, which NumPy's own annotations of linear algebra cannot promise.
Floats = NDArray[Any]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# Made with NumPy, and traced by JAX once it is the argument of a compiled function.
Array: TypeAlias = "NDArray[Any] | jax.Array"
Scalar: TypeAlias = "float | Array"


def frozen(values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """A read-only copy, or a view of one. It lies in `bytes`, so its write flag cannot be set again."""
    array = np.asarray(values, dtype=dtype)
    if array.flags.c_contiguous and isinstance(getattr(array.base, "base", None), bytes):
        return array.view()
    return np.frombuffer(array.tobytes(), dtype=array.dtype).reshape(array.shape)


def array_hash(arrays: Iterable[Any]) -> str:
    """Hash the shapes, types and values of arrays, any of which may be None."""
    digest = hashlib.sha256()
    for array in arrays:
        values = np.ascontiguousarray(() if array is None else array)
        digest.update(repr((array is None, values.shape, values.dtype)).encode())
        digest.update(values.data)
    return digest.hexdigest()


def padded(array: ArrayLike, shape: tuple[int, ...], value: object = 0) -> NDArray[Any]:
    """The array, extended with `value` along its first axes to these lengths."""
    array = np.asarray(array)
    result = np.full((*shape, *array.shape[len(shape) :]), value, dtype=array.dtype)
    result[tuple(slice(length) for length in array.shape)] = array
    return result

"""Loops that Numba compiles once, for data of any shape, and keeps on disk."""

import ctypes
import inspect
import pickle
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import get_cython_function_address, intrinsic

from irlbench.core.arrays import Floats
from irlbench.core.folders import cache_folder, source_hash
from irlbench.core.streams import fingerprint

# Sums may be reordered, and infinities still count.
ARITHMETIC = {"reassoc", "contract", "nsz"}
# Without the runtime, no array can be made, and none is reference-counted: that halves the time.
OPTIONS = {"fastmath": ARITHMETIC, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def inner(function: Callable[..., Any]) -> Any:
    """For compiled callers alone, which spares compiling a way in from Python."""
    return numba.njit(function, no_cpython_wrapper=True, **OPTIONS)


def native(function: Callable[..., Any]) -> Any:
    """Compiled at its first call from Python, and kept with all that it calls."""
    compiled = numba.njit(function, **OPTIONS)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_own_folder(function))
    # Where nothing can be written, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = usual
    return compiled


def _own_folder(function: Callable[..., Any]) -> Path:
    """Numba reuses its files' names for other code and other processors, so each gets a folder."""
    sources = [Path(__file__), *Path(inspect.getfile(function)).parent.glob("*.py")]
    processor = numba.config.CPU_NAME or llvm.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()
    key = [source_hash(sources), numba.__version__, np.__version__, processor, features]
    return cache_folder("numba") / fingerprint(key)[:16]


@numba.njit(no_cpython_wrapper=True, **OPTIONS | {"_nrt": True})
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """By BLAS, whose wrapper needs the runtime."""
    np.dot(left, right, product)


llvm.add_symbol("irlbench_dgemm", get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))


@intrinsic
def blas_product(
    _: Any, out: Any, kept: Any, scale: Any, a: Any, b: Any, a_transposed: Any, b_transposed: Any
) -> Any:
    """Set `out` to kept · out + scale · a b by BLAS. `np.dot` can neither add nor do without the runtime."""
    arguments = out, kept, scale, a, b, a_transposed, b_transposed

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a, b = (
            context.make_array(arguments[i])(context, builder, values[i]) for i in (0, 3, 4)
        )

        def length(array: Any, axis: int) -> Any:
            return builder.trunc(builder.extract_value(array.shape, axis), cgutils.int32_t)

        def letter(flag: Any) -> Any:
            return builder.select(flag, cgutils.int8_t(ord("T")), cgutils.int8_t(ord("N")))

        # BLAS stores by columns, so it is asked for the transposed product.
        size = builder.select(values[5], length(a, 0), length(a, 1))
        given = [
            letter(values[6]),
            letter(values[5]),
            length(out, 1),
            length(out, 0),
            size,
            values[2],
        ]
        given += [b.data, length(b, 1), a.data, length(a, 1), values[1], out.data, length(out, 1)]
        pointers = [
            x if x.type.is_pointer else cgutils.alloca_once_value(builder, x) for x in given
        ]
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in pointers])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "irlbench_dgemm"), pointers
        )

    return numba.void(*arguments), emit


@contextmanager
def calling_back(answer: Callable[[int], None]) -> Iterator[Callable[[int], int]]:
    """`answer`, as compiled code can call it. That returns 1 after an error, which is raised here later."""
    errors: list[BaseException] = []

    # A plain function would meet a Ctrl-C before its `try`, and ctypes would swallow that.
    def serve() -> Generator[int, int, None]:
        try:
            while True:
                answer((yield 0))
        except (Exception, KeyboardInterrupt) as error:
            errors.append(error)
            yield 1

    server = serve()
    next(server)
    yield CALLBACK(server.send)
    if errors:
        raise errors[0]


class _Cache(FunctionCache):
    """Numba's own fails on a damaged entry or a full disk."""

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)

"""Arrow works without Python's lock, so threads speed it up."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

THREADS = 4


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map in order, and only a few items ahead, so that a caller may stop early."""
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(min(THREADS, pa.cpu_count())) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


def cast(column: Any, kind: Any) -> Any:
    """Convert a column of text, or give None if some cell is not plainly of that type."""
    try:
        column[:1].cast(kind)
        if len(column) < 100_000 or column.num_chunks == 1:
            return column.cast(kind)
        return pa.chunked_array(list(in_threads(lambda x: x.cast(kind), column.chunks)), kind)
    except pa.ArrowInvalid:
        return None

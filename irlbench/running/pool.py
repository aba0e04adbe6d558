"""Perform tasks in this process or in several."""

import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from irlbench.core.folders import cache_folder
from irlbench.running.tasks import Task, perform, record_failure

# A worker spends some seconds on imports, which fewer tasks than this do not repay.
TASKS_PER_WORKER = 4
# A worker that has had nothing to do for this long ends, as it must if its parent was killed.
IDLE_SECONDS = 5


def prepare_process() -> None:
    """One thread, and compiled kernels kept on disk. JAX reads these when it is imported."""
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("jax")))


def perform_all(tasks: Sequence[Task], workers: int | None, done: Callable[[], None]) -> None:
    """With `workers` None, use every core that has enough to do."""
    prepare_process()
    workers = min(workers or min(cpu_count(), len(tasks) // TASKS_PER_WORKER), len(tasks))
    if workers <= 1:
        for task in tasks:
            perform(task)
            done()
        return
    pool = ProcessPoolExecutor(
        workers,
        timeout=IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        futures = {pool.submit(perform, task): task for task in tasks}
        for future in as_completed(futures):
            try:
                future.result()
            except BrokenProcessPool as error:
                record_failure(futures[future], error)
            done()
    finally:
        # Records are written whole, so a worker can be stopped at any point.
        pool.shutdown(kill_workers=True)

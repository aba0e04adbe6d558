"""Perform tasks in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from irlbench.core.folders import cache_folder
from irlbench.running.tasks import Task, perform, record_failure

# A worker spends some seconds on imports, which fewer tasks than this do not repay.
TASKS_PER_WORKER = 4


def prepare_process() -> None:
    """One thread, and compiled kernels kept on disk. JAX reads these when it is imported."""
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("jax")))


def perform_all(tasks: Sequence[Task], workers: int | None, done: Callable[[], None]) -> None:
    """With `workers` None, use every core that has enough to do."""
    prepare_process()
    workers = min(workers or min(_cores(), len(tasks) // TASKS_PER_WORKER), len(tasks))
    if workers <= 1:
        for task in tasks:
            perform(task)
            done()
        return
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    with ProcessPoolExecutor(workers, context, _start_worker) as pool:
        try:
            futures = {pool.submit(perform, task): task for task in tasks}
            for future in as_completed(futures):
                try:
                    future.result()
                except BrokenProcessPool as error:
                    record_failure(futures[future], error)
                done()
        except BaseException:
            # Records are written whole, so a worker can be stopped at any point.
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.kill()
            raise


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)

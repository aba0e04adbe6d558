"""Perform tasks in this process or in several."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from functools import partial
from typing import TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from irlbench.core.garbage import collect_seldom
from irlbench.running.kernel_cache import keep_kernels
from irlbench.running.tasks import Task, perform, record_failure

# A worker spends some seconds on imports, which fewer tasks than this do not repay.
TASKS_PER_WORKER = 4
# A task that keeps its posteriors takes several times as long.
KEPT_TASKS_PER_WORKER = 2
# A worker that has had nothing to do for this long ends, as it must if its parent was killed.
IDLE_SECONDS = 5

Item = TypeVar("Item")
# What is left unfinished, in order, and the error that stopped it.
Remainder = tuple[list[Item], BaseException | None]


def prepare_process() -> None:
    """One thread, and compiled kernels kept on disk. JAX reads these when it is imported."""
    os.environ.setdefault("PJRT_NPROC", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    keep_kernels()


def perform_all(tasks: Sequence[Task], workers: int | None, done: Callable[[], None]) -> None:
    """With `workers` None, use every core that has enough to do."""
    prepare_process()
    count = min(workers or min(cpu_count(), len(tasks) // TASKS_PER_WORKER), len(tasks))
    own: Iterator[Task] = iter(())
    if count <= 1:
        # This process has a head start, so it takes the largest share of a short run.
        kept = sum(task.keep for task in tasks)
        shares = workers or max(min(cpu_count(), kept // KEPT_TASKS_PER_WORKER), 1)
        own, count = iter(tasks[::shares]), shares - 1
        tasks = [task for number, task in enumerate(tasks) if number % shares]
    for task, error in despite_deaths(partial(_in_pool, count, own, done), list(tasks), count):
        record_failure(task, error)
        done()
    _perform_here(own, done)


def _perform_here(tasks: Iterator[Task], done: Callable[[], None]) -> None:
    for task in tasks:
        perform(task)
        done()


def despite_deaths(
    attempt: Callable[[list[Item]], Remainder[Item]], items: list[Item], workers: int
) -> list[tuple[Item, BaseException]]:
    """One dead worker ends a whole pool. So those that were at work are tried alone, and the rest again.

    Returns the items that also died alone.
    """
    dead = []
    for _ in range(len(items)):
        items = attempt(items)[0]
        for suspect in items[:workers]:
            left, error = attempt([suspect])
            if left and error is not None:
                dead.append((suspect, error))
        if not (items := items[workers:]):
            break
    return dead


def _in_pool(
    workers: int, own: Iterator[Task], done: Callable[[], None], tasks: list[Task]
) -> Remainder[Task]:
    """Meanwhile, this process performs what is left of its `own` tasks."""
    pool = ProcessPoolExecutor(
        min(workers, len(tasks)), timeout=IDLE_SECONDS, initializer=_start_worker
    )
    finished, death = set(), None
    try:
        futures = {
            pool.submit(_perform_in_worker, task): number for number, task in enumerate(tasks)
        }
        _perform_here(own, done)
        for future in as_completed(futures):
            try:
                future.result()
            except BrokenProcessPool as error:
                death = error
                continue
            finished.add(futures[future])
            done()
    finally:
        # Records are written whole, so a worker can be stopped at any point.
        pool.shutdown(kill_workers=True)
    return [task for number, task in enumerate(tasks) if number not in finished], death


def _perform_in_worker(task: Task) -> None:
    perform(task)
    # loky collects garbage every second, and would trace all that the first task imported each time.
    if not gc.get_freeze_count():
        gc.freeze()


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_seldom()
    prepare_process()

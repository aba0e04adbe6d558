"""A launcher's job: some tasks, which it reads from a file of its own."""

import logging
import pickle
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from irlbench.io.files import written_atomically
from irlbench.running.pool import prepare_process
from irlbench.running.tasks import Task, perform, record_failure


class _Stopped(BaseException):
    """Not an `Exception`, so that nothing takes it for the failure of one estimate."""


def write_share(path: Path, tasks: Sequence[Task]) -> None:
    """For `perform_share`."""
    with written_atomically(path) as temporary:
        temporary.write_bytes(pickle.dumps(list(tasks)))


def perform_share(path: Path) -> None:
    """The file is removed once all its tasks have their rows."""
    prepare_process()
    if not path.exists():  # it was done, and then its job was requeued
        return
    with _heeding_the_scheduler() as stops:
        for task in pickle.loads(path.read_bytes()):
            try:
                perform(task)
            except Exception as error:
                logging.getLogger("irlbench").exception(
                    "trial %d of cell %s failed", task.trial, task.key
                )
                record_failure(task, error)
            if stops:  # Python drops an exception that is raised during a garbage collection
                raise _Stopped
    path.unlink(missing_ok=True)


@contextmanager
def _heeding_the_scheduler() -> Iterator[list[BaseException]]:
    """submitit's handler of a timeout or a pre-emption ends a job by an exception, which must get out."""
    stops: list[BaseException] = []
    numbers = [x for x in signal.Signals if x.name in ("SIGUSR1", "SIGUSR2")]
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {x: own for x in numbers if in_main and callable(own := signal.getsignal(x))}

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[signal.Signals(number)](number, frame)
        except (Exception, SystemExit) as stop:
            stops.append(stop)
            raise _Stopped from stop

    for number in handlers:
        signal.signal(number, handle)
    try:
        yield stops
    except _Stopped:
        raise stops[0] from None
    finally:
        for number, own in handlers.items():
            signal.signal(number, own)

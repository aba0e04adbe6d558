"""What keeps a run from replacing other people's files, and from exposing its inputs."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from irlbench.core import InputError

# What a run may write beside its tables and figures. Hydra's launchers write the last two.
WRITTEN = (
    *("results.csv", "estimates.csv", "learners.csv", "beliefs.csv", "report.html", "irlbench.log"),
    *("records/*/*.json", "trials/[0-9]*/*", "cells/*/trials/*/*", "jobs/[0-9]*", "multirun.yaml"),
)
GROUP, OTHERS = stat.S_IRWXG, stat.S_IRWXO


def written_files(folder: Path) -> list[Path]:
    """List the files in a folder whose names a run may use."""
    return [path for pattern in WRITTEN for path in folder.glob(pattern)]


def foreign_file(path: Path) -> InputError:
    """Make the refusal for a file that is in the way."""
    return InputError(
        f"irlbench would replace {path}, which is an input or which it did not write. Move that "
        "file, or choose another folder with hydra.run.dir"
    )


def shut_out(inputs: Iterable[Path], folder: Path) -> int:
    """Give the umask under which files in `folder` are no more readable than any of the inputs."""
    mask, folder = 0, folder.resolve()
    for path in map(Path.resolve, inputs):
        # A folder that the outputs lie in too guards them as well.
        steps = [(x, 1) for x in path.parents if not folder.is_relative_to(x)]
        for step, needed in [(path, 4), *steps]:
            status = step.stat()
            is_public = status.st_mode & needed
            for_our_group = status.st_mode & needed << 3 and status.st_gid == folder.stat().st_gid
            mask |= 0 if is_public else OTHERS if for_our_group else GROUP | OTHERS
    return mask


def shut_out_by(path: Path) -> int:
    """Give the umask that shuts out whoever may not read this file."""
    mode = path.stat().st_mode
    return (0 if mode & stat.S_IRGRP else GROUP) | (0 if mode & stat.S_IROTH else OTHERS)


@contextmanager
def masked(mask: int) -> Iterator[None]:
    """Add to the process's umask for a while."""
    usual = os.umask(GROUP | OTHERS)
    os.umask(usual | mask)
    try:
        yield
    finally:
        os.umask(usual)

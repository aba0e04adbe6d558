"""Carry out a planned command, and show its results."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from irlbench.cli.advice import next_commands
from irlbench.cli.launching import launch, uses_launcher
from irlbench.cli.planning import Command
from irlbench.core.progress import listener
from irlbench.running.manifest import register
from irlbench.running.pool import perform_all
from irlbench.running.recomputing import recompute
from irlbench.running.tasks import Task, missing_tasks
from irlbench.store.folder import Store

RESUME = "Finished trials are stored. To resume, repeat the command with hydra.run.dir={}"


def execute(command: Command) -> bool:
    """Whether every estimate that this command asks for was made without a failure."""
    store = Store(command.folder)
    try:
        return _execute(command, store)
    except (OSError, KeyboardInterrupt) as stop:
        if store.holds_any():
            stop.add_note(RESUME.format(store.folder))
        raise


def _execute(command: Command, store: Store) -> bool:
    console = Console(stderr=True, markup=False, highlight=False)

    def perform(tasks: Sequence[Task]) -> None:
        console.print(f"Writing to {store.folder}; trials to compute: {len(tasks)}", soft_wrap=True)
        with store.as_private():
            if tasks and uses_launcher(command):
                launch(command, tasks)
            elif tasks:
                _perform_here(tasks, command.workers, console)

    if (
        command.plan.recompute
        and store.exists()
        and (loss := recompute(store, command.plan, perform))
    ):
        console.print(f"error: {loss}", soft_wrap=True)
        return False
    register(store, command.plan)
    perform(tasks := missing_tasks(store, command.plan.jobs))
    # Imported only now, so that the workers need not wait for Matplotlib.
    from irlbench.experiments.publish import publish
    from irlbench.report.terminal import show_results

    results, findings = publish(store)
    show_results(results, findings)
    for advice in next_commands(command.plan, results):
        console.print(advice, soft_wrap=True)
    return all(store.has(x.key, x.trial, label, kept=False) for x in tasks for label in x.methods)


def _perform_here(tasks: Sequence[Task], workers: int | None, console: Console) -> None:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, speed_estimate_period=600) as progress:
        bar = progress.add_task("trials", total=len(tasks))
        # Elsewhere than in a terminal, the bar shows only at the end.
        show = (
            (lambda text: progress.update(bar, description=text)) if console.is_terminal else None
        )
        token = listener.set(show)
        try:
            perform_all(
                tasks, workers, lambda: progress.update(bar, advance=1, description="trials")
            )
        finally:
            listener.reset(token)

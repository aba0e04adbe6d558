"""Carry out a planned command, and show its results."""

from itertools import chain

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from irlbench.cli.planning import Command
from irlbench.core.progress import listener
from irlbench.experiments import study
from irlbench.io.results import Results, load_results, write_results
from irlbench.io.store import Store
from irlbench.report.export import export
from irlbench.report.terminal import show_results
from irlbench.running.manifest import register
from irlbench.running.pool import perform_all
from irlbench.running.tasks import Task, merge, missing_tasks


def execute(command: Command) -> Results:
    store, console = Store(command.folder), Console(stderr=True, markup=False, highlight=False)
    register(store, command.plan)
    shares = missing_tasks(store, command.plan.jobs)
    tasks = merge(chain.from_iterable(shares))
    console.print(f"{len(tasks)} trials to compute in {store.folder}", soft_wrap=True)
    if tasks:
        _perform_here(tasks, command.workers, console)
    with store.locked():
        results = load_results(store)
        write_results(results)
        findings = study(results)
        export(findings, store.folder)
    show_results(results, findings)
    return results


def _perform_here(tasks: list[Task], workers: int | None, console: Console) -> None:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, speed_estimate_period=600) as progress:
        bar = progress.add_task("trials", total=len(tasks))
        token = listener.set(lambda message: progress.update(bar, description=message))
        try:
            perform_all(
                tasks, workers, lambda: progress.update(bar, advance=1, description="trials")
            )
        finally:
            listener.reset(token)

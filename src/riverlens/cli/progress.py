"""Progress on standard error."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from riverlens.cli.options import tell

LOG_EVERY_SECONDS = 30


def show_progress(results: Iterable[Any], total: int, label: str) -> Iterator[Any]:
    """A bar with the time left on a terminal. A log gets a plain line now and then."""
    console = Console(stderr=True)
    start = monotonic()
    if not console.is_interactive:
        told = start
        for done, result in enumerate(results, 1):
            yield result
            now = monotonic()
            if now - told >= LOG_EVERY_SECONDS and done < total:
                told = now
                tell(f"{label}: {done} of {total} done, {_time_left(now - start, done, total)}.")
        return
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), "{task.fields[left]}"
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, left="")
        for done, result in enumerate(results, 1):
            yield result
            bar.update(task, completed=done, left=_time_left(monotonic() - start, done, total))


def _time_left(seconds_so_far: float, done: int, total: int) -> str:
    seconds = seconds_so_far / done * (total - done)
    if seconds < 90:
        return f"about {max(seconds, 1):.0f} s left"
    if seconds < 90 * 60:
        return f"about {seconds / 60:.0f} min left"
    return f"about {seconds / 3600:.1f} h left"

"""Progress on standard error."""

from collections.abc import Callable, Sequence

from rich.console import Console
from rich.progress import track

from riverlens.tasks import Item, Result, Shared


def map_with_progress(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], label: str
) -> list[Result]:
    """A `TaskMap` with a bar and the time left, which a log file is spared."""
    console = Console(stderr=True)
    shown = track(items, label, console=console, transient=True, disable=not console.is_terminal)
    return [work(shared, item) for item in shown]

"""Progress on standard error."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.progress import track


def show_progress(results: Iterable[Any], total: int, label: str) -> Iterable[Any]:
    """A bar with the time left, which a log file is spared."""
    console = Console(stderr=True)
    quiet = not console.is_terminal
    return track(results, label, total, console=console, transient=True, disable=quiet)

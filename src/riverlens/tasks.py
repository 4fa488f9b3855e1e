"""How repeated work is handed out, so that the code that repeats it need not know where it runs."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class TaskMap(Protocol):
    """Gives `work(shared, item)` for each item, in order.

    `work` is a module-level function of its arguments alone. `shared` holds the large data, which
    travels once. `label` names the job to the person who waits for it.
    """

    def __call__(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> list[Result]: ...


def map_in_turn(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], label: str
) -> list[Result]:
    """The plainest `TaskMap`: here, silently, one item after another."""
    return [work(shared, item) for item in items]

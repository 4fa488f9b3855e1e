"""Tables by the name of their CSV file, as every step of a run gives them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import pandas as pd

from riverlens.clock import HOUR

Tables = dict[str, pd.DataFrame]


class DeferredTables(Mapping[str, pd.DataFrame]):
    """The tables that are `made`, and those of further steps, which run when one is missed.

    Each step is given the tables so far.
    """

    def __init__(self, made: Tables, steps: Sequence[Callable[[Tables], Tables]]) -> None:
        self.made = made
        self._steps = list(steps)

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._up_to(name)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._up_to(None))

    def __len__(self) -> int:
        return len(self._up_to(None))

    def __repr__(self) -> str:
        return f"<{len(self)} by name: {', '.join(self)}>"

    def _up_to(self, name: str | None) -> Tables:
        while self._steps and name not in self.made:
            self.made = self.made | self._steps[0](self.made)
            del self._steps[0]  # Only now, so that a step that was interrupted runs again.
        return self.made


def at_hand(tables: Mapping[str, pd.DataFrame]) -> Mapping[str, pd.DataFrame]:
    """Those that need no further work."""
    return tables.made if isinstance(tables, DeferredTables) else tables


def joined_tables(parts: Iterable[Tables]) -> Tables:
    """Join the tables of each name end to end."""
    pieces: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            pieces.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in pieces.items()}


def with_leads(tables: dict[pd.Timedelta, pd.DataFrame]) -> pd.DataFrame:
    """One table from one for each lead."""
    by_hours = {lead / HOUR: table for lead, table in tables.items()}
    whole = pd.concat(by_hours, names=["lead_hours"])
    return whole.reset_index(level=0).reset_index(drop=True)

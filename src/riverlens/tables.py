"""Tables by the name of their CSV file, as every step of a run gives them."""

from collections.abc import Iterable

import pandas as pd

from riverlens.clock import HOUR

Tables = dict[str, pd.DataFrame]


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

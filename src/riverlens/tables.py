"""Tables by the name of their CSV file, as every step of a run gives them."""

from collections.abc import Iterable

import pandas as pd

Tables = dict[str, pd.DataFrame]


def joined_tables(parts: Iterable[Tables]) -> Tables:
    """Those of one name, end to end."""
    pieces: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, table in part.items():
            pieces.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in pieces.items()}

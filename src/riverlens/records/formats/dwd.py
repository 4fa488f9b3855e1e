"""The times in station files of the Deutscher Wetterdienst's Climate Data Center."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.records.conventions import Conventions
from riverlens.records.formats import delimited
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.request import Request
from riverlens.records.tables.table import Content, Table, as_text
from riverlens.records.times.stamps import parse_stamps


def recognises(content: Content) -> bool:
    return bool(re.search(r"(?i)STATIONS_ID; *MESS_DATUM(?:_BEGINN)? *;", content.head[:200]))


def read(content: Content, request: Request) -> Table:
    table = delimited.read(content, request)
    if "MESS_DATUM_ENDE" in table.names[2:3] and "RS_01" in table.names:
        table = _each_minute(table)
    times = as_text(table.cells[min(1, len(table.columns) - 1)]).str.replace(":", "")
    digits = len(times.iloc[0])
    cells = table.cells.copy()
    cells[1] = times
    if digits == len("202104031350"):
        # Files of minutes are in Central European Time before 2000.
        zones = (times < "2000").map({True: "+01:00", False: "Z"}).astype(TEXT)
        cells[1] = times.str[:8] + "T" + times.str[8:] + zones
    conventions = Conventions(stamp="end" if digits > len("2021040313") else None)
    return replace(table, cells=cells, time_columns=(1,), conventions=conventions)


def _each_minute(table: Table) -> Table:
    """Older files of minutes give a dry spell, or a gap, as one row from its first to its last."""
    first, last = (parse_stamps(table.cells[n]).wall.astype("datetime64[m]") for n in (1, 2))
    rain = as_text(table.cells[table.names.index("RS_01")])
    is_spell = (last > first) & rain.str.fullmatch(r"0\.?0*").to_numpy()
    counts = np.where(is_spell, (last - first).astype(np.int64) + 1, 1)
    refuse_above(MOST_CELLS, int(counts.sum()) * len(table.columns), table.source, "cells")
    rows = np.repeat(table.every_row, counts)
    later = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    cells = table.cells.iloc[rows].copy()
    times = np.where(is_spell[rows], first[rows] + later, last[rows])
    cells[1] = pd.Series(times.astype(str), cells.index, TEXT).str.replace("[-T]", "", regex=True)
    return replace(table, cells=cells, values=tuple(range(4, len(table.columns) - 1)))

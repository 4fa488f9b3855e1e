"""What some publishers leave to their documentation. Their files are ordinary tables."""

from dataclasses import replace

from riverlens.records.table import Column, Table
from riverlens.records.times.stamps import shows_time_of_day

# The headings that give a daily set away, and what is known of its columns.
_DAILY_SETS = {
    ("date", "discharge_spec", "precipitation"): (  # CAMELS-GB
        Column("discharge_spec", ("streamflow",), "flow", unit="mm/d"),
        Column("discharge_vol", unit="m3/s"),
        Column("precipitation", unit="mm", kind="rain"),
        Column("temperature", unit="°C", kind="temperature"),
    ),
    ("date", "streamflow", "total_precipitation_sum"): (  # Caravan
        Column("streamflow", unit="mm/d", kind="flow"),
        Column("total_precipitation_sum", unit="mm", kind="rain"),
        Column("temperature_2m_mean", unit="°C", kind="temperature"),
    ),
}
_HYDSTRA_MEANS = (
    'Hydstra often stamps a mean at the start of its interval; if so, add stamp = "start"'
)


def describe(table: Table) -> Table:
    names = table.names
    if {"Mean", "Qual"} <= set(names):
        means = (
            replace(c, remark=_HYDSTRA_MEANS) if c.name == "Mean" else c for c in table.columns
        )
        return replace(table, columns=tuple(means))
    for headings, columns in _DAILY_SETS.items():
        if set(headings) <= set(names) and not shows_time_of_day(table.sample(names.index("date"))):
            return table.describe({column.name: column for column in columns})
    return table

"""Units that published sets leave to their documentation. Their files are ordinary tables."""

from riverlens.records.table import Column, Table

# The headings that give a set away, and what is known of its columns.
_SETS = {
    ("discharge_spec", "precipitation"): (  # CAMELS-GB
        Column("discharge_spec", ("streamflow",), "mm/d", "flow"),
        Column("discharge_vol", unit="m3/s"),
        Column("precipitation", unit="mm/d", kind="rain"),
        Column("temperature", unit="°C", kind="temperature"),
    ),
    ("streamflow", "total_precipitation_sum"): (  # Caravan
        Column("streamflow", unit="mm/d", kind="flow"),
        Column("total_precipitation_sum", unit="mm/d", kind="rain"),
        Column("temperature_2m_mean", unit="°C", kind="temperature"),
    ),
}


def describe(table: Table) -> Table:
    for headings, columns in _SETS.items():
        if set(headings) <= set(table.names):
            return table.describe({column.name: column for column in columns})
    return table

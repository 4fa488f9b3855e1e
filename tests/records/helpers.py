"""Short ways to write a file and read it back. Paths are relative to the working directory."""

from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.records import read_records
from riverlens.study import Study

NAN = np.nan
CASES = Path(__file__).parent / "cases"  # Publishers' layouts, with invented values.


def study_of(series, **top):
    """A study of the first series. A name gives the kind, and the file is a.csv, unless set."""
    tables = {
        name: {"kind": name.rstrip("0123456789_"), "file": "a.csv", **settings}
        for name, settings in series.items()
    }
    return Study.from_dict({**top, "target": {"series": next(iter(series))}, "series": tables})


def read(content=None, name="flow", *, step=None, zone="UTC", until=None, **settings):
    """The records of one series, from a.csv with this content."""
    if content is not None:
        Path("a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    study = study_of({name: settings}, timezone=zone, step=step)
    return read_records(study, until=until and utc(until))


def csv_of(start="2021-03-01", every="1h", **columns):
    count = len(next(iter(columns.values())))
    times = pd.date_range(start, periods=count, freq=every, name="time")
    return pd.DataFrame(columns, times).to_csv(lineterminator="\n")


def utc(text):
    return pd.Timestamp(text, tz="UTC")


def assert_values(records, expected, name=None):
    column = records.values[name or records.values.columns[0]]
    np.testing.assert_allclose(column.to_numpy(), expected, rtol=1e-9)


def reasons(records, action):
    return " | ".join(note.reason for note in records.notes if note.action == action)

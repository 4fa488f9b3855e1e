"""Reading a large, clean CSV, against pandas."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import Comparison, seconds
from riverlens.records import read_records
from riverlens.study import Study

ROWS = 5_000_000
MOST_TIME_AGAINST_PANDAS = 1.5


def write_record(path: Path, rows: int) -> None:
    """Flow and rain, every minute."""
    random = np.random.default_rng(0)
    columns = {
        "time": np.datetime64("2010-01-01T00:00:00") + 60 * np.arange(rows),
        "flow": (20 + 15 * np.sin(np.arange(rows) / 5000) + random.random(rows)).round(3),
        "rain": (0.2 * random.poisson(0.05, rows)).round(1),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def read_csv(rows: int = ROWS) -> list[Comparison]:
    series = {name: {"file": "record.csv", "kind": name} for name in ("flow", "rain")}
    with tempfile.TemporaryDirectory() as folder:
        write_record(path := Path(folder) / "record.csv", rows)
        study = Study.from_dict({"target": {"series": "flow"}, "series": series}, folder)
        peer = seconds(partial(pd.read_csv, path, parse_dates=["time"]), repeats=2)
        ours = seconds(partial(read_records, study), repeats=2)
    work = f"Read and check a CSV of {rows:,} rows"
    return [Comparison(work, f"pandas {pd.__version__}", peer, ours, 1 / MOST_TIME_AGAINST_PANDAS)]


CASES: dict[str, Callable[[], list[Comparison]]] = {"read-csv": read_csv}

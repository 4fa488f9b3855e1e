"""A run's tables as files: CSV, but Parquet for a hindcast of many leads or a large region."""

import datetime as dt
import io
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from riverlens.common.files import TEXT, csv_text, restore_text
from riverlens.numerics.threads import thread_map

# Each lead adds over a megabyte of text for every year of hours.
MOST_LEADS_AS_CSV = 12
_MOST_REGIONAL_ROWS_AS_CSV = 1_000_000
_ROWS_AT_ONCE = 25_000
_OF_TRACES = ("q05", "q50", "q95", "crps")


def table_file(name: str, table: pd.DataFrame) -> tuple[Path, bytes]:
    """A table's path in the run folder, and its content."""
    is_huge = "catchment" in table and len(table) > _MOST_REGIONAL_ROWS_AS_CSV
    if name == "hindcast" and (is_huge or table.lead_hours.nunique() > MOST_LEADS_AS_CSV):
        return Path("tables", f"{name}.parquet"), _parquet_bytes(table)
    return Path("tables", f"{name}.csv"), _csv_bytes(table)


def column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """Each column's type, which CSV lacks: a gauge named 01013500 must come back as text."""
    kinds = {"M": "time", "m": "duration", "O": "str"}
    return {str(name): kinds.get(dtype.kind, str(dtype)) for name, dtype in table.dtypes.items()}


def _csv_bytes(table: pd.DataFrame) -> bytes:
    """A table as CSV, made in pieces, since that takes several times the memory of its text."""
    if len(table) <= _ROWS_AT_ONCE:
        return csv_text(table).encode()
    header = csv_text(table.iloc[:0])

    def piece(first: int) -> bytes:
        return csv_text(table.iloc[first : first + _ROWS_AT_ONCE])[len(header) :].encode()

    return b"".join([header.encode(), *thread_map(piece, range(0, len(table), _ROWS_AT_ONCE))])


def _parquet_bytes(hindcast: pd.DataFrame) -> bytes:
    """A hindcast as Parquet. Quantiles and CRPS keep seven digits, which saves a third of it."""
    from pyarrow.parquet import write_table

    table = hindcast.astype(dict.fromkeys(hindcast.columns.intersection(_OF_TRACES), np.float32))
    # Readings stay plain, in pages that span many leads: each lead repeats them byte for byte.
    encodings = (
        dict.fromkeys(("issue_time", "valid_time"), "DELTA_BINARY_PACKED")
        | dict.fromkeys(("forecast", *_OF_TRACES), "BYTE_STREAM_SPLIT")
        | dict.fromkeys(("observed", "persistence"), "PLAIN")
    )
    # Newer versions of Arrow end a page after 20,000 rows, unless they are told otherwise.
    pages = (
        {"max_rows_per_page": 2**20}
        if "max_rows_per_page" in signature(write_table).parameters
        else {}
    )
    content = io.BytesIO()
    write_table(
        pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata(),
        content,
        compression="zstd",
        use_dictionary=[name for name in table if name not in encodings],
        column_encoding=encodings,
        data_page_size=2**23,
        **pages,
    )
    return content.getvalue()


def parse_parquet(content: bytes, kinds: dict[str, str], zone: dt.tzinfo) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(pa.BufferReader(content)).read().to_pandas()
    for key, kind in kinds.items():
        if kind == "time":
            table[key] = table[key].dt.tz_convert(zone)
        else:
            table[key] = table[key].astype(TEXT if kind == "str" else kind)
    return table


def parse_csv(content: bytes, kinds: dict[str, str], zone: dt.tzinfo) -> pd.DataFrame:
    if not kinds:
        return pd.DataFrame()
    texts = [key for key, kind in kinds.items() if kind in ("str", "time", "duration")]
    floats = [key for key, kind in kinds.items() if kind.lower().startswith("float")]
    types = dict.fromkeys(texts, pa.large_string()) | dict.fromkeys(floats, pa.float64())
    table = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(column_names=list(kinds), skip_rows_after_names=1),
        pyarrow.csv.ParseOptions(newlines_in_values=b'"' in content),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[""]),
    ).to_pandas()
    for key, kind in kinds.items():
        dtype = TEXT if key in texts else kind
        if table[key].dtype != dtype:
            table[key] = table[key].astype(dtype)
        if kind == "time":
            codes, distinct = pd.factorize(table[key], use_na_sentinel=False)
            times = pd.to_datetime(distinct, format="ISO8601", utc=True)
            table[key] = times.tz_convert(zone).take(codes)
        elif kind == "duration":
            table[key] = pd.to_timedelta(table[key])
        elif kind == "str":
            table[key] = restore_text(table[key])
    return table

"""A shortcut for large text tables that are clean: pandas reads them straight into their types.

Anything unexpected, anywhere in the file, sends it back to the reader that explains it.
"""

import csv
import re
from collections.abc import Sequence

import pandas as pd

from riverlens.files import EXACT_FLOATS, TEXT
from riverlens.records.header import Row
from riverlens.records.table import Content

SMALLEST_BYTES = 4_000_000

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?(?:Z|\+00:00)?")
_BLANKS = ("", "NA", "NaN", "nan")
# No zero in front and at most six digits, since ids must stay text.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,5})(?:\.\d+)?(?:[eE][-+]?\d+)?")


def read_cells(
    content: Content, rows: Sequence[Row], first: int, separator: str
) -> pd.DataFrame | None:
    """The cells from line `first` on (counted from 0), if they are all like the opening `rows`."""
    if content.path is None or len({len(row) for row in rows}) != 1:
        return None
    columns = list(enumerate(zip(*rows, strict=True)))
    times = [n for n, cells in columns if all(map(_TIME.fullmatch, cells))]
    numbers = [
        n for n, cells in columns if all(c in _BLANKS or _NUMBER.fullmatch(c) for c in cells)
    ]
    texts = [n for n, _ in columns if n not in times + numbers]
    if len(times) != 1 or not content.ends_with_newline():
        return None
    try:
        with content.path.open("rb") as file:
            for _ in range(first):  # pandas' own skiprows slows down every later row.
                file.readline()
            cells = pd.read_csv(
                file,
                sep=separator,
                header=None,
                skip_blank_lines=False,
                parse_dates=times,
                date_format="ISO8601",
                dtype=dict.fromkeys(numbers, "float64") | dict.fromkeys(texts, TEXT),
                **EXACT_FLOATS,
                keep_default_na=False,
                na_values=_BLANKS,
                # In a column of text, a quote left open would swallow rows unnoticed.
                quoting=csv.QUOTE_NONE if texts else csv.QUOTE_MINIMAL,
            )
    except ValueError:
        return None
    if cells[times[0]].dtype.kind != "M":
        return None
    return cells.set_axis(pd.RangeIndex(first + 1, first + 1 + len(cells)))

"""The issues of weather forecasts that the log keeps, which become an archive."""

import hashlib
import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError

_COLUMNS = ["member", "valid", "span", "value"]
_TABLE = (
    "CREATE TABLE IF NOT EXISTS issues (study TEXT, series TEXT, issued INTEGER, unit TEXT,"
    " digest TEXT, npz BLOB, UNIQUE (study, series, digest) ON CONFLICT IGNORE,"
    " UNIQUE (study, series, issued) ON CONFLICT REPLACE)"
)
# A forecast needs the issue in use, those that fill it up, and the waits between them. A replay
# needs those of its whole span.
FOR_A_FORECAST = 8
FOR_A_REPLAY = 500
EVERY_ISSUE = -1


def keep_issue(
    log: sqlite3.Connection, study: str, series: str, unit: str, rows: pd.DataFrame
) -> None:
    """The same numbers, downloaded again, are no new issue."""
    table = rows[_COLUMNS].to_numpy(float)
    packed = io.BytesIO()
    np.savez_compressed(packed, rows=table)
    key = study, series, int(rows.issued.iloc[0]), unit, hashlib.sha256(table.tobytes()).hexdigest()
    log.execute(_TABLE)
    log.execute("INSERT INTO issues VALUES (?, ?, ?, ?, ?, ?)", (*key, packed.getvalue()))


def kept_issues(
    path: Path, study: str, series: str, until: int | None, newest: int
) -> list[tuple[pd.DataFrame, str]]:
    """For each unit, the rows of so many of the `newest` that were issued by `until`."""
    if not path.is_file():
        return []
    found: dict[str, list[pd.DataFrame]] = {}
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as log:
            if not log.execute("SELECT 1 FROM sqlite_master WHERE name = 'issues'").fetchone():
                return []
            for issued, unit, packed in log.execute(
                "SELECT issued, unit, npz FROM issues WHERE study = ? AND series = ?"
                " AND issued <= ? ORDER BY issued DESC LIMIT ?",
                (study, series, 2**62 if until is None else until, newest),
            ):
                rows = pd.DataFrame(np.load(io.BytesIO(packed))["rows"], columns=_COLUMNS)
                rows = rows.astype(dict.fromkeys(_COLUMNS[:-1], np.int64)).assign(issued=issued)
                found.setdefault(unit, []).append(rows)
    except (sqlite3.Error, OSError, ValueError) as error:
        raise InputError(
            f"The weather forecasts in the log {path} cannot be read: {error}. Restore the file, "
            "or name another in [duty] log."
        ) from None
    return [(pd.concat(tables).astype({"member": str}), unit) for unit, tables in found.items()]

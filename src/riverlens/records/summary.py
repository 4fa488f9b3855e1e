"""Tidy tables about what was read. Their times are labels, as people see them."""

import numpy as np
import pandas as pd

from riverlens.records.bundle import Records
from riverlens.records.timeline import runs

MOST_STRETCHES = 200


def coverage(records: Records) -> pd.DataFrame:
    """For each series: `first`, `last`, and between them `share_present`, `gaps`, `longest_gap`."""
    index, step = records.values.index, records.clock.step
    rows = []
    for name, column in records.values.items():
        starts, stops = runs(column.notna().to_numpy())
        if not len(starts):
            rows.append((name, pd.NaT, pd.NaT, 0.0, 0, 0 * step))
            continue
        gaps = starts[1:] - stops[:-1]
        share = (stops - starts).sum() / (stops[-1] - starts[0])
        first, last = index[starts[0]], index[stops[-1] - 1]
        rows.append((name, first, last, share, len(gaps), gaps.max(initial=0) * step))
    names = ["series", "first", "last", "share_present", "gaps", "longest_gap"]
    return _labelled(pd.DataFrame(rows, columns=names), records, "first", "last")


def notes_table(records: Records) -> pd.DataFrame:
    """A row for each note: `series`, `action`, `reason`, `count`, `first`, `last`."""
    names = ["series", "action", "reason", "count", "first", "last"]
    table = pd.DataFrame([vars(note) for note in records.notes], columns=names)
    return _labelled(table, records, "first", "last")


def coverage_timeline(records: Records, most_stretches: int = MOST_STRETCHES) -> pd.DataFrame:
    """`series`, `start` and `end` of each covered stretch, bridging all but the longest gaps."""
    index = records.values.index
    parts = []
    for name, column in records.values.items():
        starts, stops = runs(column.notna().to_numpy())
        kept = np.sort(np.argsort(stops[:-1] - starts[1:], kind="stable")[: most_stretches - 1])
        starts, stops = np.r_[starts[:1], starts[1:][kept]], np.r_[stops[kept], stops[-1:]]
        parts.append(
            pd.DataFrame({"series": name, "start": index[starts], "end": index[stops - 1]})
        )
    return _labelled(pd.concat(parts, ignore_index=True), records, "start", "end")


def _labelled(table: pd.DataFrame, records: Records, *names: str) -> pd.DataFrame:
    for name in names:
        table[name] = records.clock.label(pd.DatetimeIndex(pd.to_datetime(table[name], utc=True)))
    return table

"""What the names of IMERG's files say, since its GeoTIFFs say nothing themselves."""

import datetime as dt
import re

import pandas as pd

from riverlens.records.conventions import Conventions

_NAME = re.compile(r"3IMERG\w*\.(\d{8})-S(\d{6})-E(\d{6})")
_DURATION = re.compile(r"\.(\d+)(min|hr|day)\.")
_MONTHLY = re.compile(r"3B-MO|\.1?month\.")
_NO_READING = (29999, 9999)  # The second is in older versions.


def named_interval(name: str) -> tuple[dt.datetime, dt.datetime] | None:
    """Its end and start in UTC. A longer total is named for its last half hour, and its length."""
    if not (found := _NAME.search(name)):
        return None
    start, last = (dt.datetime.fromisoformat(f"{found[1]}T{time}") for time in found.groups()[1:])
    end = last + dt.timedelta(seconds=1)
    if _MONTHLY.search(name):
        return start + pd.offsets.MonthBegin(), start.replace(day=1)
    if duration := _DURATION.search(name):
        start = end - pd.Timedelta(int(duration[1]), duration[2])
    return end, start


def raster_conventions(name: str) -> Conventions:
    """The unit is left open where the name does not tell a total from a rate."""
    if not _NAME.search(name):
        return Conventions()
    unit = None
    if not (_MONTHLY.search(name) or "Percent" in name or ".num" in name):
        is_total = ".accum." in name or _DURATION.search(name)
        unit = "0.1 mm/h" if ".rate." in name else "0.1 mm" if is_total else None
    return Conventions(unit=unit, missing=_NO_READING)

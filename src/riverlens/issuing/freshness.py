"""Whether the newest data are new, by the wall clock."""

import pandas as pd

from riverlens.clock import DAY, HOUR, MINUTE, Clock
from riverlens.study import Study

STALE = "the newest data are stale"


def wall_clock() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").floor("s")


def usual_limit(clock: Clock) -> pd.Timedelta:
    """Telemetry that has said nothing for this long has failed."""
    return max(3 * HOUR, 2 * clock.step)


def stale_limit(study: Study, clock: Clock) -> pd.Timedelta | None:
    """A study without live feeds is taken for an archive, which may end when it likes."""
    if (given := study.duty.stale_after) is not None:
        return None if isinstance(given, str) else given
    is_live = any(series.live or series.url for series in study.series.values())
    return usual_limit(clock) if is_live else None


def clock_tolerance(clock: Clock) -> pd.Timedelta:
    """How far ahead a stamp may lie: loggers' clocks drift, and a running step is stamped early."""
    return max(clock.step, 15 * MINUTE)


def age_words(age: pd.Timedelta) -> str:
    """A rough age: "40 min", "5 h", "12 days", "3 years"."""
    for size, unit in ((365.25 * DAY, "years"), (DAY, "days"), (HOUR, "h")):
        if age >= 2 * size:
            return f"{age // size} {unit}"
    return f"{age // MINUTE} min" if age != HOUR else "1 h"

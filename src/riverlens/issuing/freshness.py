"""What the present is, and whether data and forecasts belong to it."""

import pandas as pd

from riverlens.clock import DAY, HOUR, MINUTE, Clock
from riverlens.study import Study
from riverlens.study.duty import DutySettings

STALE = "the newest data are stale"
FEED_FAILED = "A live feed failed"
_DRIFT = 15 * MINUTE


def wall_clock() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").floor("s")


def usual_limit(clock: Clock) -> pd.Timedelta:
    """The silence after which telemetry counts as failed."""
    return max(3 * HOUR, 2 * clock.step)


def stale_limit(study: Study, clock: Clock) -> pd.Timedelta | None:
    """The age at which data get no forecast. An archive, which has no live feeds, has none."""
    if (given := study.duty.stale_after) is not None:
        return None if isinstance(given, str) else given
    is_live = any(series.live or series.url for series in study.series.values())
    return usual_limit(clock) if is_live else None


def clock_tolerance(clock: Clock) -> pd.Timedelta:
    """How far ahead a stamp may lie: loggers' clocks drift, and a running step is stamped early."""
    return max(clock.step, _DRIFT)


def is_stale(age: pd.Timedelta | None, duty: DutySettings, clock: Clock) -> bool:
    """Whether the newest data are too old to show the river now. A chosen time has no `age`."""
    limit = duty.stale_after if isinstance(duty.stale_after, pd.Timedelta) else usual_limit(clock)
    return age is not None and age > limit


def is_present(age: pd.Timedelta, study: Study, clock: Clock, *, is_chosen: bool) -> bool:
    """Whether a forecast of this age speaks of the present. Only such a one changes a warning.

    A scheduler such as Delft-FEWS chooses the time, and names the present with the running step.
    The newest data speak of it until a day after their last lead.
    """
    if is_chosen:
        return bool(-_DRIFT <= age < max(clock.step, HOUR))
    reach = max((usual_limit(clock), *study.target.leads)) + DAY
    return bool(age <= max(reach, stale_limit(study, clock) or reach))


def age_words(age: pd.Timedelta) -> str:
    """A rough age: "40 min", "5 h", "12 days", "3 years"."""
    for size, unit in ((365.25 * DAY, "years"), (DAY, "days"), (HOUR, "h")):
        if age >= 2 * size:
            return f"{age // size} {unit}"
    return f"{age // MINUTE} min" if age != HOUR else "1 h"

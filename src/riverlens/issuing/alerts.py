"""Which alert follows from a forecast and the alert before it."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from riverlens.issuing.forecast import Forecast, Notice

# A warning stands until its chance falls below this share of `warn_at`, so that it cannot flicker.
_KEEP_SHARE = 0.5


@dataclass(frozen=True)
class Alert:
    """One CAP message. `level` is the one that it warns of, and `replaces` cites an earlier one.

    `as_of` is the issue instant of the last forecast behind it. Times are ISO 8601 text.
    """

    identifier: str
    sender: str
    sent: str
    status: str
    type: Literal["Alert", "Update", "Cancel"]
    level: str | None
    replaces: str | None
    as_of: str
    has_forecast: bool

    @property
    def citation(self) -> str:
        return f"{self.sender},{self.identifier},{self.sent}"


def cap_time(time: pd.Timestamp) -> str:
    """CAP takes no Z and no fractions, and spells UTC as -00:00."""
    return time.isoformat(timespec="seconds").replace("+00:00", "-00:00")


def alert_status(notice: Notice) -> str:
    """A past time must never go out as a real alert."""
    status = notice.duty.cap.status
    return "Exercise" if status == "Actual" and not notice.is_current else status


def next_alert(notice: Notice, before: Alert | None, now: pd.Timestamp) -> Alert:
    """`before` itself, if nothing has changed since or it rests on newer data."""
    issued, standing = notice.clock.unlabel(notice.issue_time), before.level if before else None
    has_forecast = isinstance(notice, Forecast)
    level = _warned_level(notice, standing) if isinstance(notice, Forecast) else standing
    if before and before.has_forecast and has_forecast:
        then = pd.Timestamp(before.as_of)
        if then > issued or (then == issued and level == standing):
            return before
    sent = cap_time(now.tz_convert(issued.tz) if notice.is_current else issued)
    replaces = before.citation if before and standing is not None else None
    essence = repr((notice.title, notice.target.name, issued, sent, level, replaces, has_forecast))
    return Alert(
        identifier=f"riverlens-{hashlib.sha256(essence.encode()).hexdigest()[:20]}",
        sender=notice.duty.cap.sender,
        sent=sent,
        status=alert_status(notice),
        type="Alert" if standing is None else "Cancel" if level is None else "Update",
        level=level,
        replaces=replaces,
        as_of=cap_time(issued),
        has_forecast=has_forecast,
    )


def _warned_level(forecast: Forecast, standing: str | None) -> str | None:
    """The highest that is warned of. None is stood down while the river itself is not seen."""
    least = _KEEP_SHARE * forecast.duty.warn_at
    warned = [
        one.name
        for one in forecast.warnings
        if one.is_warned
        or (one.name == standing and (one.chance >= least or forecast.is_target_late))
    ]
    return warned[-1] if warned else None

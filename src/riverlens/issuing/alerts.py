"""Which alert follows from a forecast and the alerts before it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from riverlens.clock import HOUR
from riverlens.issuing.forecast import Forecast, NoForecast, Notice
from riverlens.issuing.freshness import usual_limit

# A warning stands until its chance falls below this share of `warn_at`, so that it cannot flicker.
_KEEP_SHARE = 0.5
_USUAL_HOLD = 6 * HOUR


@dataclass(frozen=True)
class Alert:
    """One CAP message. `level` is the one that it warns of, and `replaces` cites earlier ones.

    `as_of` is the issue instant of the last forecast behind it, and `content` a digest of that.
    The hold time of its level counts from `held_from`. Times are ISO 8601 text. The last three
    fields are empty in a log that release 0.2.0 wrote.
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
    expires: str = ""
    held_from: str = ""
    content: str = ""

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


def lifetime(notice: Forecast | NoForecast) -> pd.Timedelta:
    """A message must outlast the wait for the next forecast, however short the leads are."""
    horizon = notice.horizon if isinstance(notice, Forecast) else max(notice.leads)
    return max(horizon, usual_limit(notice.clock))


def next_alert(notice: Forecast | NoForecast, earlier: Sequence[Alert], now: pd.Timestamp) -> Alert:
    """The last of the `earlier` alerts itself, if nothing has changed or it rests on newer data."""
    issued, content = notice.clock.unlabel(notice.issue_time), _digest(notice)
    sent, before = now.tz_convert(issued.tz) if notice.is_current else issued, [None, *earlier][-1]
    in_force = _in_force(earlier, sent, lifetime(notice))
    has_forecast, standing = isinstance(notice, Forecast), before.level if before else None
    is_same_step = before is not None and pd.Timestamp(before.as_of) == issued
    if before and (in_force or before.type == "Cancel"):
        is_outdated = before.has_forecast and has_forecast and pd.Timestamp(before.as_of) > issued
        if is_outdated or (is_same_step and before.content == content):
            return before
    level, held_from = (
        standing,
        pd.Timestamp(before.held_from or before.as_of) if before else issued,
    )
    if isinstance(notice, Forecast):
        level, held_from = _warned_level(notice, standing, held_from, is_in_force=bool(in_force))
    is_first = standing is None and (level is not None or not is_same_step)
    replaces = None if is_first else " ".join(alert.citation for alert in in_force) or None
    is_over = standing is not None and level is None
    essence = repr((notice.title, notice.target.name, issued, sent, level, replaces, content))
    return Alert(
        identifier=f"riverlens-{hashlib.sha256(essence.encode()).hexdigest()[:20]}",
        sender=notice.duty.cap.sender,
        sent=cap_time(sent),
        status=alert_status(notice),
        type="Alert" if replaces is None else "Cancel" if is_over else "Update",
        level=level,
        replaces=replaces,
        as_of=cap_time(issued),
        has_forecast=has_forecast,
        expires=cap_time(sent + lifetime(notice)),
        held_from=cap_time(held_from),
        content=content,
    )


def _in_force(earlier: Sequence[Alert], now: pd.Timestamp, usual: pd.Timedelta) -> list[Alert]:
    """Those that have neither expired nor been cancelled."""
    found: list[Alert] = []
    for alert in earlier:
        expires = pd.Timestamp(alert.expires) if alert.expires else pd.Timestamp(alert.sent) + usual
        found = [] if alert.type == "Cancel" else [*found, alert] if expires > now else found
    return found


def _digest(notice: Forecast | NoForecast) -> str:
    """Of all that the data decide, and of nothing that only the wall clock changes."""
    said: tuple = ()
    if isinstance(notice, Forecast):
        numbers = [(one.value, one.quantiles) for one in notice.forecasts]
        said = numbers, notice.warnings, notice.inputs
    return hashlib.sha256(repr(said).encode()).hexdigest()[:20]


def _warned_level(
    forecast: Forecast, standing: str | None, held_from: pd.Timestamp, *, is_in_force: bool
) -> tuple[str | None, pd.Timestamp]:
    """The level to warn of, and when its hold time starts. It rises at once, and falls slowly."""
    clock, outlooks = forecast.clock, forecast.warnings
    issued, names = clock.unlabel(forecast.issue_time), [None, *(one.name for one in outlooks)]
    called = max((rank for rank, one in enumerate(outlooks, 1) if one.is_warned), default=0)
    rank = names.index(standing) if standing in names else 0
    if called >= rank:
        return names[called], issued
    own = outlooks[rank - 1]
    if own.chance >= _KEEP_SHARE * forecast.duty.warn_at:
        return standing, issued
    held_from = max(held_from, clock.unlabel(own.last_above) if own.last_above else held_from)
    hold = max(_USUAL_HOLD, clock.step) if forecast.duty.hold is None else forecast.duty.hold
    # A warning that has lapsed is not revived by a later rise, unless the river is not seen.
    is_unsettled = forecast.unsettled if is_in_force else not forecast.is_target_sound
    if issued - held_from < hold or is_unsettled:
        return standing, held_from
    return names[rank - 1 if is_in_force else called], issued

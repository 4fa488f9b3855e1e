"""What a forecast does to the warning in force, and the CAP message that follows from both."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from riverlens.issuing.forecast import Forecast, NoForecast, Notice
from riverlens.issuing.freshness import FEED_FAILED, is_stale
from riverlens.verification.in_force import warning_rules
from riverlens.warning_state import (
    KEEP_SHARE,
    Assessed,
    Decided,
    Level,
    Lost,
    Rules,
    Sign,
    WarningState,
    advance,
)

# A feed's file is empty for a moment whenever it is rotated.
_FEED_PATIENCE_SECONDS = 300

MessageType = Literal["Alert", "Update", "Cancel"]


@dataclass(frozen=True)
class Alert:
    """One CAP message. `level` is the one that it warns of, and times are ISO 8601 text.

    `as_of` is the issue instant of the last forecast behind it, and `content` a digest of that.
    `earlier` has the citation and the expiry of each message that was still in force.
    `wording` is a digest of words that a person has approved.
    """

    identifier: str
    sender: str
    sent: str
    status: str
    type: MessageType
    level: str | None
    as_of: str
    has_forecast: bool
    expires: str
    content: str = ""
    earlier: tuple[tuple[str, str], ...] = ()
    wording: str = ""

    @property
    def replaces(self) -> str | None:
        return None if self.type == "Alert" else " ".join(cited for cited, _ in self.earlier)

    def in_force(self, now: pd.Timestamp) -> tuple[tuple[str, str], ...]:
        """The citations of this message and the `earlier` ones, unless expired or cancelled."""
        if self.type == "Cancel":
            return ()
        every = *self.earlier, (f"{self.sender},{self.identifier},{self.sent}", self.expires)
        return tuple((cited, until) for cited, until in every if now.fromisoformat(until) > now)


@dataclass(frozen=True)
class Status:
    """A site's warning, and the newest CAP message about it."""

    warning: WarningState = field(default_factory=WarningState)
    alert: Alert | None = None


def cap_time(time: pd.Timestamp) -> str:
    """A time as CAP spells it: with no Z and no fractions, and with -00:00 for UTC."""
    return time.isoformat(timespec="seconds").replace("+00:00", "-00:00")


def issue_seconds(notice: Notice) -> int:
    return int(notice.clock.unlabel(notice.issue_time).timestamp())


def rules_of(notice: Forecast | NoForecast) -> Rules:
    horizon = notice.horizon if isinstance(notice, Forecast) else max(notice.leads)
    return warning_rules(notice.levels, notice.duty, notice.clock, horizon)


def next_status(
    before: Status, notice: Forecast | NoForecast, now: pd.Timestamp
) -> tuple[WarningState, Alert]:
    """The warning after a notice, and its alert, with nobody at the desk."""
    warning = next_warning(before.warning, notice, now, needs_approval=needs_approval(notice))
    return warning, next_alert(before.alert, notice, warning, now)


def needs_approval(notice: Notice) -> bool:
    """Whether a person must approve. A drill or another time reaches no public."""
    return bool(notice.duty.public) and notice.is_current


def present_of(notice: Notice, now: pd.Timestamp) -> pd.Timestamp:
    """The wall clock or, for a notice of another time, that time."""
    issued = notice.clock.unlabel(notice.issue_time)
    return now.tz_convert(issued.tz) if notice.is_current else issued


def next_warning(
    before: WarningState,
    notice: Forecast | NoForecast,
    now: pd.Timestamp,
    decision: Decided | None = None,
    *,
    needs_approval: bool,
) -> WarningState:
    """The warning after a notice, or after a decision that was taken on it."""
    wait = notice.duty.release_after
    rules = rules_of(notice)._replace(
        needs_approval=needs_approval,
        release_after=None if wait is None else int(wait.total_seconds()),
    )
    seconds = int(present_of(notice, now).timestamp())
    return advance(before, decision or _event(notice), rules, seconds)


def _event(notice: Forecast | NoForecast) -> Assessed | Lost:
    if isinstance(notice, NoForecast):
        return Lost(_FEED_PATIENCE_SECONDS if FEED_FAILED in notice.reason else 0)
    signs = tuple(
        Sign(
            Level(outlook.level, outlook.name),
            outlook.is_warned,
            outlook.chance >= KEEP_SHARE * notice.duty.warn_at,
            outlook.last_above and int(notice.clock.unlabel(outlook.last_above).timestamp()),
        )
        for outlook in notice.warnings
    )
    is_seen = notice.is_target_sound and not is_stale(notice.age, notice.duty, notice.clock)
    above = (
        Level(outlook.level, outlook.name)
        for outlook in notice.warnings
        if outlook.is_above and is_seen
    )
    is_in_doubt = bool(notice.unsettled) or not is_seen
    return Assessed(issue_seconds(notice), signs, is_in_doubt, is_seen, max(above, default=None))


def next_alert(
    before: Alert | None,
    notice: Forecast | NoForecast,
    warning: WarningState,
    now: pd.Timestamp,
    wording: str = "",
) -> Alert:
    """The message on a warning. It is the one `before`, unless there is something new to say."""
    issued = notice.clock.unlabel(notice.issue_time)
    content = content_digest(notice)
    now = present_of(notice, now)
    level = warning.level.name if warning.level else None
    status = _status(notice)
    earlier = before.in_force(now) if before and before.status == status else ()
    if before is None:
        kind: MessageType = "Alert"
    else:
        stands = bool(earlier) or before.type == "Cancel"
        says_the_same = (level, wording) == (before.level, before.wording)
        is_same_step = pd.Timestamp(before.as_of) == issued
        is_repeat = is_same_step and before.content == content
        if stands and says_the_same and (is_repeat or _knows_more(before, notice, warning)):
            return before
        if not earlier or (before.level is None and (level is not None or not is_same_step)):
            kind = "Alert"
        else:
            kind = "Cancel" if before.level is not None and level is None else "Update"
    essence = repr((notice.title, notice.target.name, issued, now, level, earlier, content))
    return Alert(
        identifier=f"riverlens-{hashlib.sha256(essence.encode()).hexdigest()[:20]}",
        sender=notice.duty.cap.sender,
        sent=cap_time(now),
        status=status,
        type=kind,
        level=level,
        as_of=cap_time(issued),
        has_forecast=isinstance(notice, Forecast),
        expires=cap_time(now + pd.Timedelta(seconds=rules_of(notice).lapse)),
        content=content,
        earlier=earlier,
        wording=wording,
    )


def _knows_more(sent: Alert, notice: Forecast | NoForecast, warning: WarningState) -> bool:
    """Whether a message rests on newer data than a notice, or outlasts a brief lack of data."""
    if isinstance(notice, NoForecast):
        return sent.has_forecast and warning.has_forecast
    return sent.has_forecast and issue_seconds(notice) < (warning.as_of or 0)


def _status(notice: Notice) -> str:
    """CAP's status. A drill or another time must never go out as a real alert."""
    status = notice.duty.cap.status
    return "Exercise" if status == "Actual" and not notice.is_current else status


def content_digest(notice: Forecast | NoForecast) -> str:
    """A digest of all that the data decide, and of nothing that only the wall clock changes."""
    said: tuple = ()
    if isinstance(notice, Forecast):
        numbers = [(lead.value, lead.quantiles) for lead in notice.forecasts]
        said = numbers, notice.warnings, notice.inputs
    return hashlib.sha256(repr(said).encode()).hexdigest()[:20]

"""The warning in force at one site, as a state machine. Times are instants in seconds.

Live use, replays and the report's scores all call `advance`, so they agree on what was in force.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

# A warning stands until its chance falls below this share of `warn_at`, so that it cannot flicker.
KEEP_SHARE = 0.5
_A_DAY = 86_400
_AN_HOUR = 3600
_NEVER = -(2**62)
# Staff are reminded this often of a draft that raises a warning.
_REMINDER = 1800


class Level(NamedTuple):
    """A warning level. Levels sort from the lowest up."""

    height: float
    name: str


class Rules(NamedTuple):
    """A site's levels, and how long a warning is held. After `lapse`, its message has expired.

    If a change `needs_approval`, only a rise that has waited for `release_after` goes without.
    """

    levels: tuple[Level, ...]
    hold: int
    lapse: int
    needs_approval: bool = False
    release_after: int | None = None

    def successor(self, level: Level | None) -> Level | None:
        """What a level has become through edits: the higher of its namesake and its equal.

        One that has neither stays as it was, and falls like any other.
        """
        if level is None:
            return None
        if level in self.levels:
            return level
        alike = (
            other
            for other in self.levels
            if other.name.casefold() == level.name.casefold() or other.height == level.height
        )
        return max(alike, default=level)


class Sign(NamedTuple):
    """What a forecast says of a level. It `is_near` while its chance is enough to keep it."""

    level: Level
    is_called: bool
    is_near: bool
    last_above: int | None


class Assessed(NamedTuple):
    """The event of a forecast. The river `is_seen` if its own gauge is sound and fresh.

    `passed` is the highest level that this gauge shows the river above.
    """

    issued: int
    signs: tuple[Sign, ...]
    is_in_doubt: bool
    is_seen: bool
    passed: Level | None = None

    @property
    def called(self) -> Level | None:
        return max((sign.level for sign in self.signs if sign.is_called), default=None)


class Lost(NamedTuple):
    """The event of no forecast. The loss counts once it has lasted for `patience`."""

    patience: int = 0


class Decided(NamedTuple):
    """The event of a person who puts a level in force, or none, or else `rejects` the draft."""

    level: Level | None
    rejects: bool = False


Event = Assessed | Lost | Decided


class Held(NamedTuple):
    """A level, or none, and the time from which its hold counts."""

    level: Level | None = None
    since: int = 0


class Overruled(NamedTuple):
    """The advice that a person went against, the level that the river had `passed`, and when."""

    advised: Level | None
    passed: Level | None
    time: int


@dataclass(frozen=True)
class WarningState:
    """What a site is warned of.

    Attributes
    ----------
    level, is_approved
        The warning in force, and whether it was released to the public.
    advised, undoubted
        The model's warning, and what that would be if doubt held nothing up.
    draft, reminders
        The advice that waits for a person, and how often that has been said again.
    overruled
        The last decision against the advice, while it stands.
    as_of, called, passed, is_in_doubt
        The issue time of the newest forecast, and what that says.
    lost_since, has_forecast
        When forecasts failed, and whether that has yet to count.
    doubted_since, questions
        Since when only doubt has kept the warning, and how often that has called for a person.
    rises
        How often the river has risen anew beneath this warning.
    """

    level: Level | None = None
    is_approved: bool = False
    advised: Held = field(default_factory=Held)
    undoubted: Held = field(default_factory=Held)
    draft: Held | None = None
    reminders: int = 0
    overruled: Overruled | None = None
    as_of: int | None = None
    called: Level | None = None
    passed: Level | None = None
    is_in_doubt: bool = False
    lost_since: int | None = None
    has_forecast: bool = True
    doubted_since: int | None = None
    questions: int = 0
    rises: int = 0

    @property
    def highest(self) -> Level | None:
        """The higher of the warning in force and the advice."""
        return _higher(self.level, self.advised.level)


def is_above(level: Level | None, other: Level | None) -> bool:
    return level is not None and (other is None or level > other)


def _higher(level: Level | None, other: Level | None) -> Level | None:
    return level if is_above(level, other) else other


def advance(state: WarningState, event: Event, rules: Rules, now: int) -> WarningState:
    """The state after an event. Advice rises at once, and falls slowly and never in doubt."""
    advised, undoubted = (
        Held(rules.successor(held.level), held.since) for held in (state.advised, state.undoubted)
    )
    state = replace(state, level=rules.successor(state.level), advised=advised, undoubted=undoubted)
    match event:
        case Assessed():
            state = _assessed(state, event, rules, now)
        case Lost():
            state = _lost(state, event, rules, now)
        case Decided():
            state = _decided(state, event, now)
    return _settled(state, rules, now)


def _assessed(state: WarningState, event: Assessed, rules: Rules, now: int) -> WarningState:
    as_of = event.issued if state.as_of is None else state.as_of
    advised = state.advised
    undoubted = state.undoubted
    if as_of > max(now, event.issued) and not event.is_in_doubt:
        # A wrong clock has left times in the future, which would hold the warning until then.
        as_of = event.issued
        advised, undoubted = (
            Held(held.level, min(held.since, now)) for held in (advised, undoubted)
        )
    is_outdated = event.issued < as_of
    has_lapsed = event.issued - as_of > rules.lapse
    is_in_doubt = event.is_in_doubt or is_outdated
    next_held = partial(_next_held, event=event, hold=rules.hold, has_lapsed=has_lapsed)
    after = replace(
        _unquestioned(state),
        advised=next_held(advised, may_fall=not is_in_doubt),
        undoubted=next_held(undoubted, may_fall=not is_outdated),
        as_of=max(as_of, event.issued),
        called=event.called,
        passed=event.passed,
        is_in_doubt=is_in_doubt,
        lost_since=None,
        has_forecast=True,
    )
    if after.highest is None or after.highest != state.highest:
        return after
    after = replace(after, rises=state.rises + is_above(after.undoubted.level, undoubted.level))
    if not is_in_doubt or (event.is_seen and not is_above(after.highest, event.called)):
        return after
    return _doubted(replace(after, doubted_since=state.doubted_since), rules, now)


def _lost(state: WarningState, event: Lost, rules: Rules, now: int) -> WarningState:
    since = min(now, now if state.lost_since is None else state.lost_since)
    is_recent = state.as_of is not None and now - state.as_of <= rules.lapse
    is_passing = state.has_forecast and is_recent and now - since < event.patience
    state = replace(state, called=None, passed=None, is_in_doubt=True)
    return _doubted(replace(state, lost_since=since, has_forecast=is_passing), rules, now)


def _decided(state: WarningState, event: Decided, now: int) -> WarningState:
    """The state after a decision, which ends advice that only a hold or a doubt kept above it."""
    level = state.level if event.rejects else event.level
    most = _higher(level, state.called)
    if is_above(state.advised.level, most):
        state = replace(state, advised=Held(most, now), undoubted=Held(most, now))
    is_against = event.rejects or level != state.advised.level
    return replace(
        _unquestioned(state),
        level=level,
        is_approved=state.is_approved or not event.rejects,
        overruled=Overruled(state.advised.level, state.passed, now) if is_against else None,
    )


def _settled(state: WarningState, rules: Rules, now: int) -> WarningState:
    """The advice comes into force, or waits as a draft. Only a person lowers what was approved."""
    advice = state.advised.level
    level = state.level
    if state.overruled and not _still_stands(state.overruled, state, rules, now):
        state = replace(state, overruled=None)
    is_unreleased = rules.needs_approval and level is not None and not state.is_approved
    is_lower = is_above(level, advice)
    is_withheld = state.overruled or (is_lower and state.is_in_doubt)
    if is_withheld or (advice == level and not is_unreleased):
        return replace(state, draft=None, reminders=0)
    if not (rules.needs_approval or (is_lower and state.is_approved)):
        return replace(state, level=advice, is_approved=False, draft=None, reminders=0)
    return _drafted(state, rules, now, is_lower=is_lower)


def _drafted(state: WarningState, rules: Rules, now: int, *, is_lower: bool) -> WarningState:
    """The advice waits for a person, unless it is a rise that has waited for `release_after`."""
    advice = state.advised.level
    is_same_way = state.draft and is_above(state.level, state.draft.level) == is_lower
    since = min(state.draft.since, now) if state.draft and is_same_way else now
    if not is_lower and rules.release_after is not None and now - since >= rules.release_after:
        return replace(state, level=advice, is_approved=True, draft=None, reminders=0)
    pause = max(rules.hold, _AN_HOUR) if is_lower else _REMINDER
    # On the clock's own beat, so that all of a basin's reminders come together.
    reminders = max(now // pause - (since + pause // 2) // pause, 0)
    return replace(state, draft=Held(advice, since), reminders=reminders)


def _still_stands(overruled: Overruled, state: WarningState, rules: Rules, now: int) -> bool:
    """A decision against the advice lasts for the hold, unless the advice or the river rises."""
    advised = _higher(rules.successor(overruled.advised), state.level)
    passed = _higher(rules.successor(overruled.passed), state.level)
    has_risen = is_above(state.advised.level, advised) or is_above(state.passed, passed)
    return not has_risen and abs(now - overruled.time) < max(rules.hold, _AN_HOUR)


def _unquestioned(state: WarningState) -> WarningState:
    return replace(state, doubted_since=None, questions=0, rises=0)


def _next_held(held: Held, event: Assessed, hold: int, *, may_fall: bool, has_lapsed: bool) -> Held:
    """A level falls to the next below it or, after a lapse, to the first still in danger."""
    called = event.called
    if held.level is None or not is_above(held.level, called):
        return Held(called, max(held.since, event.issued)) if called else Held()

    def in_danger_until(sign: Sign) -> int:
        return event.issued if sign.is_called or sign.is_near else sign.last_above or _NEVER

    since = max([held.since, *(in_danger_until(s) for s in event.signs if s.level >= held.level)])
    if not may_fall or event.issued - since < max(hold, 1):
        return Held(held.level, since)
    lower = (
        sign.level
        for sign in event.signs
        if sign.level < held.level
        and (not has_lapsed or event.issued - in_danger_until(sign) <= hold)
    )
    return Held(max(lower, default=None), event.issued)


def _doubted(state: WarningState, rules: Rules, now: int) -> WarningState:
    """A warning that cannot end by itself calls for a person each day."""
    if state.highest is None:
        return state
    since = min(now, now if state.doubted_since is None else state.doubted_since)
    questions = (now - since) // max(_A_DAY, 2 * rules.hold)
    return replace(state, doubted_since=since, questions=questions)

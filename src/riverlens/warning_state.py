"""The warning in force at one site, as a state machine. Times are instants in seconds.

Live use, replays and the report's scores all call `advance`, so they agree on what was in force.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

# A warning stands until its chance falls below this share of `warn_at`, so that it cannot flicker.
KEEP_SHARE = 0.5
_A_DAY = 86_400


class Level(NamedTuple):
    """A warning level. Levels sort from the lowest up."""

    height: float
    name: str


class Rules(NamedTuple):
    """A site's levels, and how long a warning is held. After `lapse`, its message has expired."""

    levels: tuple[Level, ...]
    hold: int
    lapse: int

    def successor(self, level: Level | None) -> Level | None:
        """What a level has become through edits: the higher of its namesake and its equal.

        One that has neither stays as it was, and falls like any other.
        """
        if level is None:
            return None
        name = level.name.casefold()
        alike = (one for one in self.levels if one.name.casefold() == name or one[0] == level[0])
        return level if level in self.levels else max(alike, default=level)


class Sign(NamedTuple):
    """What a forecast says of a level. It `is_near` while its chance is enough to keep it."""

    level: Level
    is_called: bool
    is_near: bool
    last_above: int | None


class Assessed(NamedTuple):
    """The event of a forecast. The river `is_seen` if its own gauge is sound and fresh."""

    issued: int
    signs: tuple[Sign, ...]
    is_in_doubt: bool
    is_seen: bool


class Lost(NamedTuple):
    """The event of no forecast. The loss counts once it has lasted for `patience`."""

    patience: int = 0


class Decided(NamedTuple):
    """The event of a person who sets the warning, or clears it."""

    level: Level | None
    by: str
    why: str


Event = Assessed | Lost | Decided


class Held(NamedTuple):
    """A level, or none, and the time from which its hold counts."""

    level: Level | None = None
    since: int = 0


@dataclass(frozen=True)
class WarningState:
    """What a site is warned of.

    Attributes
    ----------
    in_force, computed
        The warning, and what it would be if doubt held nothing up.
    as_of
        The issue time of the newest forecast.
    lost_since, has_forecast
        When forecasts failed, and whether that has yet to count.
    doubted_since, questions
        Since when only doubt has kept the warning, and how often that has called for a person.
    rises
        How often the river has risen anew beneath this warning.
    """

    in_force: Held = field(default_factory=Held)
    computed: Held = field(default_factory=Held)
    as_of: int | None = None
    lost_since: int | None = None
    has_forecast: bool = True
    doubted_since: int | None = None
    questions: int = 0
    rises: int = 0

    @property
    def level(self) -> Level | None:
        return self.in_force.level


def is_above(one: Level | None, other: Level | None) -> bool:
    return one is not None and (other is None or one > other)


def advance(state: WarningState, event: Event, rules: Rules, now: int) -> WarningState:
    """The state after an event. A warning rises at once, and falls slowly and never in doubt."""
    in_force, computed = (
        Held(rules.successor(held.level), held.since) for held in (state.in_force, state.computed)
    )
    state = replace(state, in_force=in_force, computed=computed)
    match event:
        case Assessed():
            return _assessed(state, event, rules, now)
        case Lost():
            since = min(now, now if state.lost_since is None else state.lost_since)
            is_recent = state.as_of is not None and now - state.as_of <= rules.lapse
            is_passing = state.has_forecast and is_recent and now - since < event.patience
            return _doubted(replace(state, lost_since=since, has_forecast=is_passing), rules, now)
        case Decided():
            held = Held(event.level, now)
            return WarningState(held, held, state.as_of, state.lost_since, state.has_forecast)


def _assessed(state: WarningState, event: Assessed, rules: Rules, now: int) -> WarningState:
    as_of = event.issued if state.as_of is None else state.as_of
    in_force, computed = state.in_force, state.computed
    if as_of > max(now, event.issued) and not event.is_in_doubt:
        # A wrong clock has left times in the future, which would hold the warning until then.
        as_of = event.issued
        in_force, computed = (Held(one.level, min(one.since, now)) for one in (in_force, computed))
    is_outdated, has_lapsed = event.issued < as_of, event.issued - as_of > rules.lapse
    is_in_doubt = event.is_in_doubt or is_outdated
    after = WarningState(
        _next_held(in_force, event, rules.hold, may_fall=not is_in_doubt, has_lapsed=has_lapsed),
        _next_held(computed, event, rules.hold, may_fall=not is_outdated, has_lapsed=has_lapsed),
        max(as_of, event.issued),
    )
    if after.level is None or after.level != state.level:
        return after
    has_risen = is_above(after.computed.level, computed.level)
    after = replace(after, rises=state.rises + has_risen)
    is_called = any(
        sign.is_called and not is_above(after.level, sign.level) for sign in event.signs
    )
    if not is_in_doubt or (is_called and event.is_seen):
        return after
    return _doubted(replace(after, doubted_since=state.doubted_since), rules, now)


def _next_held(held: Held, event: Assessed, hold: int, *, may_fall: bool, has_lapsed: bool) -> Held:
    """A level falls to the next below it or, after a lapse, to the first still in danger."""
    called = max((sign.level for sign in event.signs if sign.is_called), default=None)
    if held.level is None or not is_above(held.level, called):
        return Held(called, max(held.since, event.issued)) if called else Held()

    def in_danger_until(sign: Sign) -> int:
        return event.issued if sign.is_called or sign.is_near else sign.last_above or -(2**62)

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
    if state.level is None:
        return state
    since = min(now, now if state.doubted_since is None else state.doubted_since)
    questions = (now - since) // max(_A_DAY, 2 * rules.hold)
    return replace(state, doubted_since=since, questions=questions)

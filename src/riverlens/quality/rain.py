"""Tests of a rain gauge against the other rain gauges and the rivers."""

from dataclasses import replace

import numpy as np

from riverlens.clock import DAY, HOUR
from riverlens.numerics.windows import run_lengths, shifted, window_max, window_sum
from riverlens.quality.limits import Limits, quantile
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, State, Verdicts

# In heavy steps: a burst that is rejected unless borne out, with other gauges and without, and one
# that is not used till then.
_TO_REJECT, _TO_REJECT_ALONE, _WILD = 2.5, 4.0, 7.0
# A burst passes a heavy step by so many times the rain around it.
_OUT_OF_LINE = 4
# The share of a burst's usual response that a river must show, and of a wild burst's.
_RESPONSE_SHOWN, _WILD_RESPONSE_SHOWN = 1 / 8, 1 / 2
_PATIENCE = 6 * HOUR
_LEAST_REST_MM, _DRIZZLE_MM, _LEAST_REPEATS = 20.0, 1.0, 8
# With one witness, or none against it, a standstill must last so many times its limit.
_UNWITNESSED = 3
# The quantiles of what a sound gauge hardly passes, of storms among wet days, and of dry steps.
_RARE, _STORM, _SLOWEST = 0.99, 0.9, 0.95
# A river that speeds up after so many dry hours does so for reasons other than rain.
_LONGEST_LAG, _FEWEST_RISES = 12 * HOUR, 10
# A gauge whose daily rain follows the others less than this is not judged by them.
_LEAST_CORRELATION, _NEVER = 0.5, 1e9
_CHOKED = 3 * HOUR


def check_bursts(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """A depth far above its neighbours in time and space waits for something to bear it out."""
    depths, heavy = around.readings[name], around.limits[name].high
    others = np.fmax.reduce(around.other_rain(name))
    nearby = np.fmax(window_max(others, 3), shifted(window_max(depths, 2), 1))
    patience = around.steps(_PATIENCE, 2)
    for row in np.flatnonzero(depths > heavy + _OUT_OF_LINE * np.nan_to_num(nearby)).tolist():
        span = slice(row, row + patience + 1)
        excess = depths[row] - heavy
        is_wild = depths[row] > _WILD * heavy
        after = np.append(0, depths[span][1:])
        borne_out = np.fmax(others[span], after) > excess / _OUT_OF_LINE
        is_watched = has_neighbours = not np.isnan(others[span]).all()
        shown = excess * (_WILD_RESPONSE_SHOWN if is_wild else _RESPONSE_SHOWN)
        for river in around.rivers:
            heights, limits = around.heights(river), around.limits[river]
            before, earlier = heights[max(row - 1, 0)], heights[max(row - 2, 0)]
            trend = max(before - earlier, 0) * np.arange(1, len(after) + 1)
            needed = max(limits.noise, limits.response * shown)
            borne_out |= heights[span] - before - 2 * trend > needed
            is_watched |= not np.isnan(heights[span]).all()
        if borne_out[0]:
            continue
        decided = row + (int(borne_out.argmax()) if borne_out.any() else patience)
        verdicts.flag(slice(row, decided), Fault.BURST)
        if is_wild:
            verdicts.withhold(row, Fault.BURST, State.SUSPECT)
        if decided >= around.count:
            continue
        if borne_out.any() or not is_watched:
            verdicts.confirm(row, decided)
        elif depths[row] > heavy * (_TO_REJECT if has_neighbours else _TO_REJECT_ALONE):
            verdicts.reject(row, decided, Fault.BURST)


def _missed(name: str, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
    """What most other gauges caught in each step, and in the last day while this one was dry."""
    rows, witnesses = np.arange(around.count), around.reporting(name)
    lower_median = (witnesses - 1).clip(min=0) // 2
    caught = np.nan_to_num(np.sort(around.other_rain(name), axis=0)[lower_median, rows])
    # One wrong depth next door must not pass for a storm.
    caught = np.minimum(caught, np.where(witnesses > 1, np.inf, around.limits[name].high))
    dry = np.minimum(run_lengths(around.readings[name] == 0), around.steps(DAY, 3))
    total = np.cumsum(np.append(0, caught))
    return caught, (total[1:] - total[rows + 1 - dry]).round(6)


def learn_rest(name: str, around: Surroundings) -> Limits:
    """The gauge's limits, with those of how long it may stand still."""
    depths, limits = around.readings[name], around.limits[name]
    caught, missed = _missed(name, around)
    least = max(_LEAST_REST_MM, 1.5 * limits.high)
    rest = float(np.clip(2 * quantile(missed[caught > 0], _RARE), least, 1.5 * least))
    day = around.steps(DAY)
    daily, others = (window_sum(np.nan_to_num(each), day)[::day] for each in (depths, caught))
    is_open = daily.sum() > others.sum() / 3 and daily.std() and others.std()
    if is_open and np.corrcoef(daily, others)[0, 1] < _LEAST_CORRELATION:
        rest = _NEVER
    repeats = _repeats(name, around)
    last_wet = depths[(depths > 0) & (shifted(depths, -1) == 0)]
    return replace(
        limits,
        rest=rest,
        repeats=max(int(2 * quantile(repeats[repeats > 0], _RARE)), _LEAST_REPEATS),
        sudden=max(quantile(last_wet, _RARE), limits.high / 2),
    )


def _repeats(name: str, around: Surroundings) -> np.ndarray:
    depths = around.readings[name]
    return run_lengths((depths == shifted(depths, 1)) & (depths > _DRIZZLE_MM))


def check_standstill(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """Zeros in the midst of rain, and a depth that repeats, give way to the other gauges' mean."""
    depths, limits = around.readings[name], around.limits[name]
    caught, missed = _missed(name, around)
    verdicts.flag(missed > limits.rest, Fault.BLOCKED)
    # A storm may well catch one gauge and miss another.
    is_blocked = missed > limits.rest * np.where(around.reporting(name) > 1, 1, _UNWITNESSED)
    verdicts.withhold(is_blocked & (caught > 0), Fault.BLOCKED)

    others = around.mean_rain(name)
    repeats = _repeats(name, around)
    verdicts.flag(repeats >= limits.repeats, Fault.FROZEN)
    is_stuck = repeats >= limits.repeats * np.where(others == 0, 1, _UNWITNESSED)
    verdicts.withhold(is_stuck, Fault.FROZEN)

    # With no other gauge to ask, a downpour that stops dead may have choked the funnel.
    dry = run_lengths(depths == 0)
    last_wet = np.arange(around.count) - dry
    was_pouring = (last_wet >= 0) & (depths[last_wet] > limits.sudden)
    is_recent = (dry > 0) & (dry <= around.steps(_CHOKED)) & (around.clock.step < _CHOKED)
    verdicts.flag(was_pouring & is_recent & np.isnan(others), Fault.STOPPED)


def _speeding_up(river: str, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
    """The steps in which a river quickens with no cause upstream, and the dry steps until each."""
    rise, noise = around.rise(river, 1), around.limits[river].noise
    quickens = (rise > noise / 2) & (rise > shifted(rise, 1))
    quickens &= around.rise_of_others(river, around.steps(_LONGEST_LAG, 2)) < noise
    return quickens, run_lengths(around.rain == 0)


def learn_response(river: str, around: Surroundings) -> Limits:
    """The river's limits, with how far and how soon it answers rain."""
    day = around.steps(DAY, 2)
    heights = around.heights(river)
    depths = window_sum(np.nan_to_num(around.rain), day)
    rises = shifted(window_max(heights, 2 * day), -day) - shifted(heights, day)
    storms = depths > max(quantile(depths[depths > 0], _STORM), _DRIZZLE_MM)
    quickens, dry = _speeding_up(river, around)
    lag = int(quantile(dry[quickens], _SLOWEST)) + 1
    return replace(
        around.limits[river],
        response=quantile(rises[storms] / depths[storms], _STORM),
        lag=lag if quickens.sum() >= _FEWEST_RISES and lag <= around.steps(_LONGEST_LAG) else 0,
    )


def check_dry_rises(river: str, around: Surroundings, verdicts: dict[str, Verdicts]) -> None:
    """A river that quickens with no rain to show for it casts doubt on the only rain gauge."""
    if lag := around.limits[river].lag:
        quickens, dry = _speeding_up(river, around)
        since = run_lengths(~(quickens & (dry >= lag)))
        is_flagged = since < np.minimum(dry, around.steps(_LONGEST_LAG))
        # Two gauges are hardly blocked at once.
        is_flagged &= around.reporting() == 1
        for name in around.rain_gauges:
            verdicts[name].flag(is_flagged & (around.readings[name] == 0), Fault.BLOCKED)

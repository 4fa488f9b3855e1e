"""Tests of a rain gauge against the other rain gauges and the rivers."""

from dataclasses import replace

import numpy as np

from riverlens.clock import DAY, HOUR
from riverlens.numerics.windows import run_lengths, shifted, window_max, window_sum
from riverlens.quality.limits import Limits, quantile
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, State, Verdicts

# In heavy steps: a burst that is rejected unless borne out, and one that is not used till then.
_TO_REJECT, _WILD = 2.5, 7.0
_LEAST_REST_MM, _DRIZZLE_MM, _LEAST_REPEATS = 20.0, 1.0, 8
# A river that speeds up after so many dry hours does so for reasons other than rain.
_LONGEST_LAG = 12 * HOUR
# A gauge whose daily rain follows the others less than this is not judged by them.
_LEAST_CORRELATION, _NEVER = 0.5, 1e9
_CHOKED = 3 * HOUR


def check_bursts(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """A depth far above its neighbours in time and space waits for something to bear it out."""
    depths, heavy = around.readings[name], around.limits[name].high
    others = np.fmax.reduce([np.full(around.count, np.nan), *around.other_rain(name)])
    nearby = np.fmax(window_max(others, 3), shifted(window_max(depths, 2), 1))
    patience = around.steps(6 * HOUR, 2)
    for row in np.flatnonzero(depths > heavy + 4 * np.nan_to_num(nearby)).tolist():
        depth, span = depths[row], slice(row, row + patience + 1)
        is_wild = depth > _WILD * heavy
        after = np.append(0, depths[span][1:])
        borne_out = np.fmax(others[span], after) > (depth - heavy) / 4
        is_watched = has_neighbours = not np.isnan(others[span]).all()
        for river in around.rivers:
            heights, limits = around.heights(river), around.limits[river]
            before, earlier = heights[max(row - 1, 0)], heights[max(row - 2, 0)]
            trend = max(before - earlier, 0) * np.arange(1, len(heights[span]) + 1)
            needed = max(limits.noise, limits.response * (depth - heavy) / (2 if is_wild else 8))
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
        elif depth > _TO_REJECT * heavy * (1 if has_neighbours else 1.6):
            verdicts.reject(row, decided, Fault.BURST)


def _missed(name: str, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
    """What most other gauges caught in each step, and in the last day while this one was dry."""
    others = np.sort([np.full(around.count, np.nan), *around.other_rain(name)], axis=0)
    witnesses = around.reporting(name)
    middle = (witnesses - 1).clip(min=0) // 2
    caught = np.nan_to_num(others[middle, np.arange(around.count)])
    # One wrong depth next door must not pass for a storm.
    caught = np.minimum(caught, np.where(witnesses > 1, np.inf, around.limits[name].high))
    dry = np.minimum(run_lengths(around.readings[name] == 0), around.steps(DAY, 3))
    total, rows = np.cumsum(np.append(0, caught)), np.arange(1, around.count + 1)
    return caught, (total[rows] - total[rows - dry]).round(6)


def learn_rest(name: str, around: Surroundings) -> Limits:
    caught, missed = _missed(name, around)
    limits = around.limits[name]
    usual = quantile(missed[caught > 0], 0.99)
    least = max(_LEAST_REST_MM, 1.5 * limits.high)
    repeats = _repeats(name, around)
    longest = quantile(repeats[repeats > 0].astype(float), 0.99)
    rest = float(np.clip(2 * usual, least, 1.5 * least))
    depths, day = around.readings[name], around.steps(DAY)
    own, others = (window_sum(np.nan_to_num(each), day)[::day] for each in (depths, caught))
    is_open = own.sum() > others.sum() / 3
    if (
        is_open
        and own.std()
        and others.std()
        and np.corrcoef(own, others)[0, 1] < _LEAST_CORRELATION
    ):
        rest = _NEVER
    last = depths[(depths > 0) & (shifted(depths, -1) == 0)]
    sudden = max(quantile(last, 0.99), limits.high / 2)
    return replace(limits, rest=rest, repeats=max(int(2 * longest), _LEAST_REPEATS), sudden=sudden)


def _repeats(name: str, around: Surroundings) -> np.ndarray:
    depths = around.readings[name]
    return run_lengths((depths == shifted(depths, 1)) & (depths > _DRIZZLE_MM))


def check_standstill(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """Zeros in the midst of rain, and a depth that repeats, give way to the other gauges' mean."""
    limits, (caught, missed) = around.limits[name], _missed(name, around)
    verdicts.flag(missed > limits.rest, Fault.BLOCKED)
    # A storm may well catch one gauge and miss another.
    is_blocked = missed > limits.rest * np.where(around.reporting(name) > 1, 1, 3)
    verdicts.withhold(is_blocked & (caught > 0), Fault.BLOCKED)
    repeats = _repeats(name, around)
    verdicts.flag(is_stuck := repeats >= limits.repeats, Fault.FROZEN)
    depths, others = around.readings[name], around.mean_rain(name)
    verdicts.withhold(is_stuck & ((others == 0) | (repeats >= 3 * limits.repeats)), Fault.FROZEN)
    # With no other gauge to ask, a downpour that stops dead may have choked the funnel.
    dry = run_lengths(depths == 0)
    was_pouring = depths[np.arange(around.count) - dry] > limits.sudden
    is_recent = (dry > 0) & (dry <= around.clock.steps_to_cover(_CHOKED))
    is_choked = was_pouring & is_recent & np.isnan(others) & (dry <= np.arange(around.count))
    verdicts.flag(is_choked & (around.clock.step < _CHOKED), Fault.STOPPED)


def _speeding_up(river: str, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
    """The steps in which a river quickens with no cause upstream, and the dry steps until each."""
    rise, noise = around.rise(river, 1), around.limits[river].noise
    quickens = (rise > noise / 2) & (rise > shifted(rise, 1))
    quickens &= around.rise_of_others(river, around.steps(_LONGEST_LAG, 2)) < noise
    return quickens, run_lengths(around.rain == 0)


def learn_response(river: str, around: Surroundings) -> Limits:
    day, limits = around.steps(DAY, 2), around.limits[river]
    heights, depths = around.heights(river), window_sum(np.nan_to_num(around.rain), day)
    rises = shifted(window_max(heights, 2 * day), -day) - shifted(heights, day)
    storms = depths > max(quantile(depths[depths > 0], 0.9), 1)
    quickens, dry = _speeding_up(river, around)
    lag = int(quantile(dry[quickens], 0.95)) + 1
    return replace(
        limits,
        response=quantile(rises[storms] / depths[storms], 0.9),
        lag=lag if quickens.sum() >= 10 and lag <= around.steps(_LONGEST_LAG) else 0,
    )


def check_dry_rises(river: str, around: Surroundings, verdicts: dict[str, Verdicts]) -> None:
    """A river that quickens with no rain to show for it casts doubt on the only rain gauge."""
    if lag := around.limits[river].lag:
        quickens, dry = _speeding_up(river, around)
        since = run_lengths(~(quickens & (dry >= lag)))
        is_flagged = since < np.minimum(dry, around.steps(_LONGEST_LAG))
        # Two gauges are hardly blocked at once.
        is_flagged &= around.reporting() == 1
        for name in verdicts.keys() & around.rain_gauges:
            own = is_flagged & (around.readings[name] == 0)
            verdicts[name].flag(own, Fault.BLOCKED)

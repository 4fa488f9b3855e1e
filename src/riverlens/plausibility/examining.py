"""Ask each question of a study's records, and put the answers into words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO, duration_words, format_duration
from riverlens.common.words import amount_words, number_words
from riverlens.plausibility.balance import YEAR, Balance, rain_names, water_balance
from riverlens.plausibility.jumps import find_jumps
from riverlens.plausibility.ratings import rating_uses
from riverlens.plausibility.repeats import find_repeat
from riverlens.plausibility.timing import LEAST_LATE, Timing
from riverlens.records import Records
from riverlens.records.series.combining import ingredients
from riverlens.records.series.masking import greatest_rain
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

_WETTEST_YEARS = 15_000  # In mm a year. The wettest places average 12,000 to 13,000.
_VERY_WET, _VERY_DRY, _USUAL = 5000, 60, 900
_WET_FOR_WHOLE_NUMBERS = 3000  # Tenths of the 300 mm a year that most land exceeds.
_FAR_FROM_OTHERS = 5
_LEAST_COMPARED_MM = 100
_SHARES = (0.002, 2)  # Gauges in a valley may catch only half of what falls on its mountains.
_LONGEST_HARMLESS_PERIOD = 6 * HOUR
_LARGE_LOSS = 0.02


@dataclass(frozen=True)
class Finding:
    """`fault` follows the series' name in a sentence. It `stops` a run if scores would be false."""

    series: str
    fault: str
    advice: str
    stops: bool = False

    def __str__(self) -> str:
        return f"{self.series} {self.fault}. {self.advice}"


def examine(
    study: Study, records: Records, cleaned: pd.DataFrame | None = None
) -> tuple[list[Finding], list[Balance]]:
    """What cannot be right, worst first, and the water balance.

    `cleaned` has the values that quality control leaves. What it takes out stops no run.
    """
    cleaned = records.values if cleaned is None else cleaned
    gauges = [
        n for n in rain_names(study, records) if n in study.radar or not study.series[n].mean_of
    ]
    found = [finding for name in gauges for finding in _repeats(name, study, records)]
    unrepeated = set(gauges) - {finding.series for finding in found}
    balances = water_balance(study, records)
    amounts = {rain.series: rain for rain in balances if rain.series in unrepeated}
    found += _amounts(amounts, study, records, cleaned)
    if unsound := tuple(_with_dependants({finding.series for finding in found}, study)):
        balances = water_balance(study, records, unsound)
    found += _shares(balances, study, records)
    found += _clocks([name for name in gauges if name not in unsound], study, records)
    found += _jumps(study, records, cleaned)
    found += _ratings(study, records)
    used = [replace(f, stops=f.stops and _is_used(f.series, study)) for f in found]
    return sorted(used, key=lambda finding: not finding.stops), balances


def large_losses(records: Records) -> Iterator[str]:
    """A sentence for each series of which much was masked."""
    for name in records.values:
        notes = [note for note in records.notes if note.series == name and note.action == "masked"]
        masked = sum(note.count for note in notes)
        kept = records.kept.get(name, records.values[name].count())
        if masked and (share := masked / (masked + kept)) >= _LARGE_LOSS:
            reason = max(notes, key=lambda note: note.count).reason
            yield f'{100 * share:.0f} % of "{name}" was masked, most of it as: {reason}.'


def _with_dependants(names: set[str], study: Study) -> set[str]:
    more = {n for n, settings in study.series.items() if names & set(ingredients(settings))} - names
    return _with_dependants(names | more, study) if more else names


def _is_used(name: str, study: Study) -> bool:
    names = _with_dependants({name}, study)
    return any(n in study.radar or study.series[n].role == "input" for n in names)


def _table(name: str, study: Study) -> str:
    return f"[{'radar' if name in study.radar else 'series'}.{name}]"


def _repeats(name: str, study: Study, records: Records) -> Iterator[Finding]:
    rain, step = records.values[name], records.clock.step
    if name in study.radar or not (repeat := find_repeat(rain.to_numpy(), step)):
        return
    words, period = duration_words(repeat.period), format_duration(repeat.period)
    what = "day's" if repeat.period == DAY else f"{words} period's"
    lines = []
    fault = f"spreads each {what} total evenly over its steps"
    if repeat.is_total:
        lines.append(f'unit = "mm/{"d" if repeat.period == DAY else period}"')
        fault = f"repeats each {what} total at every step, which makes {rain.sum():,.0f} mm"
    if study.series[name].latency < repeat.period - step:
        lines.append(f'latency = "{period}"')
        fault += ", and shows rain before it has fallen"
    if lines:
        yield Finding(
            name,
            fault,
            f'Set {" and ".join(lines)} in [series.{name}], or leave it out with role = "probe".',
            stops=repeat.is_total or repeat.period > _LONGEST_HARMLESS_PERIOD,
        )


def _amounts(
    gauges: dict[str, Balance], study: Study, records: Records, cleaned: pd.DataFrame
) -> Iterator[Finding]:
    possible = {}
    for name, rain in gauges.items():
        most = min(
            greatest_rain(rain.duration / HOUR), _WETTEST_YEARS * max(rain.duration / YEAR, 2)
        )
        if rain.total <= most:
            possible[name] = rain
            continue
        yield Finding(
            name,
            f"has {rain.total:,.0f} mm in {rain.days}, more than has ever fallen",
            f'Correct {_table(name, study)}: a rate needs a line like unit = "mm/d", tenths need '
            'unit = "0.1 mm", and a running total needs cumulative = true.',
            stops=cleaned[name].sum() > most,
        )
    for name, rain in possible.items():
        others = records.values[[other for other in possible if other != name]]
        if name in study.series and _seems_in_tenths(rain, records.values[name]):
            yield Finding(
                name,
                f"has {rain.yearly:,.0f} mm a year in whole numbers, as if they were tenths",
                f'Set unit = "0.1 mm" in [series.{name}], or unit = "mm" if so much rain falls.',
                stops=study.series[name].unit is None,
            )
        elif fault := _odd_amount(rain, records.values[name], others):
            advice = f"Check the gauge, and the unit in {_table(name, study)}."
            yield Finding(name, fault, advice)


def _seems_in_tenths(rain: Balance, depths: pd.Series) -> bool:
    is_wet = rain.is_long and rain.yearly > _WET_FOR_WHOLE_NUMBERS
    return is_wet and bool((depths.dropna() % 1 == 0).all())


def _odd_amount(rain: Balance, depths: pd.Series, others: pd.DataFrame) -> str | None:
    """Words for a total that is far from the other gauges', or from most climates'."""
    ratios = []
    for _, other in others.items():
        mine, theirs = depths[other.notna()].sum(), other[depths.notna()].sum()
        if max(mine, theirs) >= _LEAST_COMPARED_MM:
            ratios.append((np.log(max(mine, 1) / max(theirs, 1)), mine, theirs))
    if ratios:
        ratio, mine, theirs = min(ratios, key=lambda each: abs(each[0]))
        # Of two gauges that disagree, the one further from a usual climate gets the blame.
        oddness = np.log(max(rain.yearly, 1) / _USUAL)
        is_blamed = len(ratios) > 1 or abs(oddness) > abs(oddness - ratio)
        if abs(ratio) > np.log(_FAR_FROM_OTHERS) and is_blamed:
            return f"caught {mine:,.0f} mm while the gauge most like it caught {theirs:,.0f} mm"
    if rain.duration >= YEAR and not _VERY_DRY <= rain.yearly <= _VERY_WET:
        return f"has {rain.yearly:,.0f} mm a year, which few places on Earth have"
    return None


def _shares(balances: list[Balance], study: Study, records: Records) -> Iterator[Finding]:
    for river in balances:
        if river.share is None or not river.is_long:
            continue
        # Snowmelt or a reservoir can carry last season's rain into a short record.
        slack = 1 if river.duration >= YEAR else 3
        if not _SHARES[0] / slack <= river.share <= _SHARES[1] * slack:
            area = study.series[river.series].area
            of_area = f"its area ({number_words(area)} km2), " if area else ""
            unit = records.units[river.series]
            yield Finding(
                river.series,
                f"carries {number_words(100 * river.share)} % of the rain",
                f'Check its unit ("{unit}"), {of_area}and the unit of the rain.',
            )


def _clocks(gauges: list[str], study: Study, records: Records) -> Iterator[Finding]:
    target = study.target.series
    if not gauges or study.series[target].kind not in RIVER_KINDS:
        return
    timing = Timing(records.values[target].to_numpy(), records.clock.step)
    rain = {name: records.values[name].to_numpy() for name in gauges}
    lateness = {name: timing.lateness(values) for name, values in rain.items()}
    punctual = [n for n, late in lateness.items() if late is not None and abs(late) <= HOUR]
    for name, late in lateness.items():
        if late is not None and late >= LEAST_LATE:
            fault = f"is stamped about {duration_words(late)} after {target} starts to rise"
            yield Finding(name, fault, _shift_advice(name, -late, study))
        elif punctual and (lead := timing.lead_over(rain[name], rain[punctual[0]])):
            fault = (
                f"has the storms of {punctual[0]} {duration_words(lead)} before it, which would "
                "show the model rain that has not yet fallen"
            )
            yield Finding(name, fault, _shift_advice(name, lead, study))


def _shift_advice(name: str, change: pd.Timedelta, study: Study) -> str:
    if name in study.radar:
        return f"Check timezone in [radar.{name}] and in [series.{study.target.series}]."
    total = (study.series[name].shift or ZERO) + change
    return (
        f'Set shift = "{format_duration(total)}" in [series.{name}], unless a wrong timezone or '
        "stamp, here or in the river's series, is the cause."
    )


def _jumps(study: Study, records: Records, cleaned: pd.DataFrame) -> Iterator[Finding]:
    for name, settings in study.series.items():
        if settings.kind not in RIVER_KINDS or settings.issue_column is not None:
            continue
        series = records.values[name]
        values = series.to_numpy()
        if not (jumps := find_jumps(values, settings.kind, records.clock)):
            continue
        first = jumps[0]
        fault = (
            f"jumps from {number_words(values[first.before], beside=values[first.after])} to "
            f"{amount_words(values[first.after], records.units[name])} at "
            f"{records.clock.words(series.index[first.after])} and stays there, as if its "
            f"{'datum or unit' if settings.kind == 'level' else 'unit'} had changed"
        )
        if len(jumps) > 1:
            last = records.clock.words(series.index[jumps[-1].after])
            fault += f" ({len(jumps)} such jumps, the last at {last})"
        advice = "Correct those rows, or read them as a fallback series with a unit of its own"
        divide = next((jump.divide for jump in jumps if jump.divide is not None), None)
        stops = False
        if divide is not None:
            valid = _larger_side(series, divide)
            advice += f", or mask them with valid = {valid} in [series.{name}]"
            # Scores would reward knowing on which side of the jump the river is.
            is_scored = name == study.target.series and settings.valid is None
            stops = is_scored and bool(cleaned[name].min() < divide < cleaned[name].max())
        yield Finding(name, fault, f"{advice}.", stops)


def _ratings(study: Study, records: Records) -> Iterator[Finding]:
    for use in rating_uses(study, records):
        if use.fault:
            advice = (
                "Check that both have one gauge and datum, and check level_unit, flow_unit and the "
                f"columns in [series.{use.series}.rating]."
            )
            yield Finding(
                use.series, use.fault, advice, use.is_wrong and use.series == study.target.series
            )


def _larger_side(series: pd.Series, divide: float) -> str:
    """The range of the part that has more readings."""
    limit = float(f"{divide:.5g}")
    if (series > divide).sum() >= (series < divide).sum():
        return f"[{limit:g}, 1e9]"
    return f"[{0 if series.min() >= 0 else -1e9:g}, {limit:g}]"

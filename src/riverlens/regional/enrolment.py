"""Which catchments a regional model can take, and on what terms, settled before it trains."""

import datetime as dt
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.common.words import number_words
from riverlens.dataset import Dataset
from riverlens.errors import InputError, blaming, suggest
from riverlens.models.kinds import build_dataset
from riverlens.records import Records
from riverlens.records.levels import is_depth
from riverlens.records.series.masking import LOW_CODES
from riverlens.regional.catchments import Catchment, Region
from riverlens.splits import resolve_test, within
from riverlens.study import Study
from riverlens.study.catchments import CatchmentSettings
from riverlens.study.split import TestPeriod

log = logging.getLogger(__name__)

# So many times the others' range beyond it, an attribute is more likely in another unit.
_FAR_BEYOND = 10
Role = Literal["fitted", "held out", "ungauged"]

# With fewer readings than this in a period, a catchment has none worth the name there.
LEAST_READINGS = 30


def require_alike(records: Records, first: Records, name: str, study: Study) -> None:
    """Another step or unit would give wrong values unnoticed."""
    if records.clock.step != first.clock.step:
        raise InputError(
            f"It has a step of {duration_words(records.clock.step)}, and {name} one of "
            f"{duration_words(first.clock.step)}. Set one step at the top of the study."
        )
    for series, unit in records.units.items():
        theirs = first.units.get(series)
        if study.series[series].role == "input" and unit and theirs and unit != theirs:
            raise InputError(
                f'It has "{series}" in {unit}, and {name} has it in {theirs}. '
                f'Write convert_to = "{theirs}" for it.'
            )


def require_known_units(own: Records, first: Records, extremes: pd.DataFrame, study: Study) -> None:
    """For the user's own catchment, where one side states no unit and nothing was converted.

    `extremes` has the lowest and the highest values of the folder's catchments.
    """
    for series, unit in own.units.items():
        theirs, values = first.units.get(series), own.values[series]
        if study.series[series].role != "input" or (unit and theirs) or not values.count():
            continue
        if series == study.target.series:
            if theirs:
                raise InputError(
                    f'It has "{series}" without a unit, and the others have it in {theirs}. '
                    'Give its own, like unit = "m3/s".'
                )
        elif series in extremes:
            low, mean, high = extremes[series].min(), values.mean(), extremes[series].max()
            if mean < low or mean > high:
                raise InputError(
                    f'Its "{series}" has a mean of {number_words(mean)}, and the others run from '
                    f"{number_words(low)} to {number_words(high)}. Give a unit both there and in "
                    f"[series.{series}], so that it can be converted."
                )


def warn_of_odd_attributes(attributes: pd.DataFrame, extras: Sequence[str]) -> None:
    others = attributes.drop(list(extras))
    low, high = others.min(), others.max()
    reach = (_FAR_BEYOND * (high - low)).where(high > low)
    for catchment in extras:
        own = attributes.loc[catchment]
        for name in own.index[(own < low - reach) | (own > high + reach)]:
            log.warning(
                '[catchments.extra.%s] has "%s" at %s, and the others from %s to %s. Check that '
                "it is in their unit.",
                catchment,
                name,
                *(number_words(values[name]) for values in (own, low, high)),
            )


@dataclass(frozen=True)
class Enrolled:
    """A catchment, whose study has the periods that its record allows."""

    catchment: Catchment
    role: Role
    tested: bool

    def build(self) -> Dataset:
        return build_dataset(self.catchment.study, self.catchment.records, tested=self.tested)


def check_region(region: Region) -> pd.DataFrame:
    """Refuse what can be seen to be wrong without reading a record, and give the attributes."""
    settings = region.settings
    with blaming(region.study.source):
        region.study.explain.check_catchments(region.ids)
    _check_held_out(region, settings)
    if not settings.attributes and len(region.ids) > 1 and not region.study.target.leads:
        log.warning(
            "[catchments] names no attributes, so the LSTM tells catchments apart by their weather "
            "alone. Name some, such as area, slope and soils."
        )
    return _checked_attributes(region, settings)


def _checked_attributes(region: Region, settings: CatchmentSettings) -> pd.DataFrame:
    given = region.attributes[list(dict.fromkeys(settings.attributes))]
    numbers = given.apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.mask(numbers.isin(LOW_CODES))
    if len(faults := np.argwhere(~np.isfinite(numbers.to_numpy()))):
        (row, column), others = faults[0], len(faults) - 1
        catchment, name, value = given.index[row], given.columns[column], given.iloc[row, column]
        is_absent = pd.isna(value) or value in LOW_CODES
        fault = "no value" if is_absent else f'"{value}", which is no number,'
        where = f"[catchments.extra.{catchment}] attributes"
        raise InputError(
            f'{region.study.source}: catchment "{catchment}" has {fault} for the attribute '
            f'"{name}", which the LSTM reads. Give it a number in '
            f"{where if catchment in settings.extra else 'the table of attributes'}, or leave "
            "the attribute or the catchment out of [catchments]."
            + f" Further values with such a fault: {others:,}."
            * bool(others)
        )
    warn_of_odd_attributes(numbers, list(settings.extra))
    return numbers


def _check_held_out(region: Region, settings: CatchmentSettings) -> None:
    for catchment in settings.hold_out if isinstance(settings.hold_out, tuple) else ():
        if catchment not in region.ids:
            raise InputError(
                f'{region.study.source}: [catchments] hold_out names "{catchment}", which is not '
                f"in the study. {suggest(catchment, region.ids)}"
            )


def held_out(settings: CatchmentSettings, gauged: Sequence[str], seed: int) -> list[str]:
    """A share is drawn at random from the gauged ones. The user's own were added to be learned."""
    if isinstance(share := settings.hold_out, tuple):
        return list(share)
    gauged = [catchment for catchment in gauged if catchment not in settings.extra]
    drawn = np.random.default_rng(seed).permutation(sorted(gauged))
    return [str(catchment) for catchment in drawn[: max(round(share * len(gauged)), 1)]]


def observed_days(catchment: Catchment) -> np.ndarray:
    """The day of each of the target's readings."""
    target = catchment.records.values[catchment.study.target.series]
    return catchment.records.clock.days(target.index)[target.notna()]


def common_test(study: Study, days: Iterable[np.ndarray]) -> TestPeriod:
    """One test period for all, since a neighbour that trained on it would know its floods."""
    pooled = np.sort(np.concatenate([np.empty(0, "datetime64[D]"), *days]))
    with blaming(study.source):
        if not len(pooled):
            raise InputError(f'No catchment has readings of "{study.target.series}" to learn from.')
        test = resolve_test(study.split.test, pooled)
        for key, period in (("test", test), ("validation", study.split.validation)):
            if period not in (None, "none") and not within(period, pooled).any():
                raise InputError(
                    f"[split] {key} holds no reading of any catchment. They run from {pooled[0]} "
                    f"to {pooled[-1]}: choose dates inside that."
                )
    return test


def enrol(catchment: Catchment, test: TestPeriod, is_held_out: bool) -> Enrolled:
    """Records differ in length, so a catchment may have nothing to show in one of the periods."""
    study, days = catchment.study, observed_days(catchment)
    every_day = catchment.records.clock.days(catchment.records.values.index)
    in_test = within(test, days)
    in_validation = within(study.split.validation, days) & ~in_test
    in_training = within(study.split.train or dt.date.min, days) & ~in_test & ~in_validation
    changes = {
        "test": test if within(test, every_day).any() else "none",
        "validation": study.split.validation if in_validation.sum() >= LEAST_READINGS else None,
    }
    study = study.model_copy(update={"split": study.split.model_copy(update=changes)})
    role: Role = "held out" if is_held_out else "fitted"
    if study.simulates_ungauged and in_training.sum() < LEAST_READINGS:
        role = "ungauged"
    if role != "fitted" and not is_depth(unit := catchment.records.units[study.target.series]):
        raise InputError(
            f'It is to be simulated without its own flow, which takes a depth, not "{unit}". Give '
            f"every catchment's [series.{study.target.series}] in mm/d, with that unit."
        )
    return Enrolled(replace(catchment, study=study), role, bool(in_test.sum() >= LEAST_READINGS))


def region_lines(study: Study, settings: CatchmentSettings) -> Iterator[str]:
    """What `riverlens check` says of many catchments."""
    region = Region(study, settings)
    yield from region.describe()
    if study.model.is_regional:
        count = len(check_region(region).columns)
        yield ""
        yield f"The LSTM reads {count} attributes, and every catchment has them all."

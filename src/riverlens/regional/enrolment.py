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
    """Refuse another step or unit than the first catchment's, which would go unnoticed."""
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


def require_known_units(
    records: Records, first: Records, extremes: pd.DataFrame, study: Study
) -> None:
    """Refuse a user's own series that seems in another unit, where one side states none.

    `extremes` has the lowest and the highest values of the folder's catchments.
    """
    for series, unit in records.units.items():
        theirs = first.units.get(series)
        values = records.values[series]
        if study.series[series].role != "input" or (unit and theirs) or not values.count():
            continue
        if series == study.target.series:
            if theirs:
                raise InputError(
                    f'It has "{series}" without a unit, and the others have it in {theirs}. '
                    'Give its own, like unit = "m3/s".'
                )
        elif series in extremes:
            low = extremes[series].min()
            mean = values.mean()
            high = extremes[series].max()
            if mean < low or mean > high:
                raise InputError(
                    f'Its "{series}" has a mean of {number_words(mean)}, and the others run from '
                    f"{number_words(low)} to {number_words(high)}. Give a unit both there and in "
                    f"[series.{series}], so that it can be converted."
                )


def warn_of_odd_attributes(attributes: pd.DataFrame, extras: Sequence[str]) -> None:
    others = attributes.drop(list(extras))
    low = others.min()
    high = others.max()
    reach = (_FAR_BEYOND * (high - low)).where(high > low)
    for catchment in extras:
        given = attributes.loc[catchment]
        for name in given.index[(given < low - reach) | (given > high + reach)]:
            log.warning(
                '[catchments.extra.%s] has "%s" at %s, and the others from %s to %s. Check that '
                "it is in their unit.",
                catchment,
                name,
                *(number_words(values[name]) for values in (given, low, high)),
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
    named = settings.hold_out if isinstance(settings.hold_out, tuple) else ()
    if unknown := [catchment for catchment in named if catchment not in region.ids]:
        raise InputError(
            f'{region.study.source}: [catchments] hold_out names "{unknown[0]}", which is not '
            f"in the study. {suggest(unknown[0], region.ids)}"
        )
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
    faults = np.argwhere(~np.isfinite(numbers.to_numpy()))
    if len(faults):
        row, column = faults[0]
        catchment = given.index[row]
        name = given.columns[column]
        value = given.iloc[row, column]
        further = (
            f" Further values with such a fault: {len(faults) - 1:,}." if faults[1:].size else ""
        )
        is_absent = pd.isna(value) or value in LOW_CODES
        fault = "no value" if is_absent else f'"{value}", which is no number,'
        where = f"[catchments.extra.{catchment}] attributes"
        raise InputError(
            f'{region.study.source}: catchment "{catchment}" has {fault} for the attribute '
            f'"{name}", which the LSTM reads. Give it a number in '
            f"{where if catchment in settings.extra else 'the table of attributes'}, or leave "
            f"the attribute or the catchment out of [catchments].{further}"
        )
    warn_of_odd_attributes(numbers, list(settings.extra))
    return numbers


def held_out(settings: CatchmentSettings, gauged: Sequence[str], seed: int) -> list[str]:
    """The catchments to hold out. A share is drawn from the gauged ones, but never the user's."""
    share = settings.hold_out
    if isinstance(share, tuple):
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
    """A catchment's role and periods. Its record may have nothing to show in one of them."""
    study = catchment.study
    days = observed_days(catchment)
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
    unit = catchment.records.units[study.target.series]
    if role != "fitted" and not is_depth(unit):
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

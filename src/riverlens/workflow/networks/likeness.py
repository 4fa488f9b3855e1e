"""Whether the catchments of a region speak in the same units. The networks know none."""

import logging
from collections.abc import Sequence

import pandas as pd

from riverlens.clock import duration_words
from riverlens.errors import InputError
from riverlens.records import Records
from riverlens.study import Study
from riverlens.words import number_words

log = logging.getLogger(__name__)

# So many times the others' range beyond it, an attribute is more likely in another unit.
_FAR_BEYOND = 10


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

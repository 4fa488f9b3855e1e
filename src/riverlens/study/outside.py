"""`forecast_of`: the series that are another model's forecasts of the target."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from riverlens.errors import InputError
from riverlens.study.series import RIVER_KINDS, SeriesSettings
from riverlens.study.target import TargetSettings


def with_outside_kinds(tables: Any) -> Any:
    """A study's tables, in which such a series has by default the kind of what it forecasts."""
    series = tables.get("series") if isinstance(tables, dict) else None
    if not isinstance(series, dict):
        return tables
    for name, given in series.items():
        with suppress(KeyError, TypeError):  # Validation then says what is wrong.
            completed = {"kind": tables["series"][given["forecast_of"]]["kind"]} | given
            tables = tables | {"series": tables["series"] | {name: completed}}
    return tables


def check_outside(
    series: Mapping[str, SeriesSettings], target: TargetSettings, *, has_catchments: bool
) -> None:
    kind = series[target.series].kind
    for name, settings in series.items():
        if settings.forecast_of is None:
            continue
        if settings.forecast_of != target.series or name == target.series:
            fault = f'must name the target, "{target.series}", from another series. Correct it'
        elif settings.issue_column is None:
            fault = 'needs issue times. Add issue_column = "HEADING"'
        elif settings.kind != kind or kind not in RIVER_KINDS:
            fault = f'needs the kind of the target, which must be a river. Here that is "{kind}"'
        elif has_catchments or not target.leads:
            fault = "is for a forecast of one river or a basin, with leads. Remove it"
        else:
            continue
        raise InputError(f"[series.{name}] forecast_of {fault}.")

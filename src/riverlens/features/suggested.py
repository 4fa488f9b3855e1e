"""Features at the lags that a study's correlograms suggest."""

from collections.abc import Iterator, Mapping

import pandas as pd

from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.lags import lag_analysis, suggested_lags
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS


def correlograms(study: Study, training: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """The lag analysis of a study's inputs, with the `suggested` lags marked.

    Blank all but the training period in `training` first.
    """
    kinds = {name: s.kind for name, s in study.every_series.items() if s.role == "input"}
    threshold = study.features.correlation_threshold
    table = lag_analysis(training, study.target.series, kinds, step, threshold=threshold)
    suggested = {(name, lag) for name, lags in suggested_lags(table).items() for lag in lags}
    return table.assign(
        suggested=[pair in suggested for pair in zip(table.series, _lags(table), strict=True)]
    )


def marked_lags(table: pd.DataFrame) -> dict[str, list[pd.Timedelta]]:
    """Each series' suggested lags, from the table of `correlograms`."""
    marked = table[table.suggested].drop_duplicates(["series", "lag_hours"])
    return {str(name): list(_lags(rows)) for name, rows in marked.groupby("series", sort=False)}


def suggested_features(
    study: Study,
    gauges: Mapping[str, Gauge],
    training: pd.DataFrame,
    step: pd.Timedelta,
    *,
    scaled: bool,
) -> Iterator[Feature]:
    for name, lags in marked_lags(correlograms(study, training, step)).items():
        is_weather = (
            study.every_series[name].kind not in RIVER_KINDS and name != study.target.series
        )
        if study.target.leads or is_weather:
            on_scale = scaled and gauges[name].kind in RIVER_KINDS
            yield from (Feature(alone(name), lag=lag, scaled=on_scale) for lag in lags)


def _lags(table: pd.DataFrame) -> pd.Series:
    return pd.to_timedelta(table.lag_hours, unit="h").dt.round("s")

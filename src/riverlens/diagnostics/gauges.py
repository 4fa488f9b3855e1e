"""Each gauge as a whole: its place, what the model loses without it, and its travel time."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.diagnostics.what_if import Episodes
from riverlens.features import Inputs
from riverlens.models.trees.explaining.sample import ExplainSample, eventful, record_of
from riverlens.postprocess.calibration import Fitted
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS
from riverlens.tables import Tables
from riverlens.threads import thread_map

MOST_GAUGES = 16
# Shares of the period, chosen so that no turn is likely to be a whole number of years.
_TURNS = (0.29, 0.61)
_PULSES = 40
_FEWEST_LAGS, _MOST_LAGS = 10, 48
# Below this share of the strongest response of its kind, a peak's place is noise.
_FAINT = 0.13
_LEAST_RISE = 0.5  # of the response's highest value, below which a bump is no peak
_KM_A_DEGREE = 111.2


class _Trials(NamedTuple):
    samples: list[ExplainSample]
    episodes: Episodes
    usual: list[np.ndarray]  # each scope's forecasts of the episodes as they were
    errors: list[float]  # and its mean squared error on its own rows


def gauge_tables(fitted: Fitted, shares: pd.Series) -> Tables:
    """For the series with the largest `shares`."""
    dataset = fitted.dataset
    record, samples = record_of(dataset), [ExplainSample.of(fitted, lead) for lead in dataset.leads]
    lags = min(np.clip(dataset.clock.steps_to_cover(DAY), _FEWEST_LAGS, _MOST_LAGS), record.history)
    # A pulse needs no observation, so it may fall anywhere in the record.
    rows = dataset.rows(np.ones(len(dataset.inputs), bool), dataset.leads[0])
    times = eventful(dataset, rows, dataset.leads[0], _PULSES)[0]
    leading = shares.nlargest(MOST_GAUGES).index
    names = [name for name in dataset.feature_set.gauges if name in leading]
    episodes = Episodes(record, times, lags - 1)
    usual = [sample.model.predict(episodes.usual) for sample in samples]
    trials = _Trials(
        samples, episodes, usual, [_error(sample, sample.inputs) for sample in samples]
    )
    losses = thread_map(partial(_loss, trials), names)
    tables = {"gauge_permutation": pd.concat(losses, ignore_index=True)}
    gauges, target = dataset.feature_set.gauges, dataset.feature_set.target
    water = [name for name in names if gauges[name].kind in (*RIVER_KINDS, "rain")]
    if responses := thread_map(partial(_response, trials), [n for n in water if n != target]):
        response = _with_strength(pd.concat(responses, ignore_index=True), fitted)
        tables["lag_response"] = response
        tables["travel_times"] = _travel_times(response, record.rain_gauges)
    return tables


def _error(sample: ExplainSample, inputs: Inputs) -> float:
    errors = sample.model.predict(inputs) - sample.dataset.observed(sample.lead)[sample.rows]
    return float(np.average(errors**2, weights=sample.weights))


def _loss(trials: _Trials, name: str) -> pd.DataFrame:
    """The error when the series comes from another time. The last known value stays."""
    rows = np.unique(np.concatenate([sample.rows for sample in trials.samples]))
    turned = [trials.episodes.record.displaced(name, rows, share) for share in _TURNS]
    losses = []
    for sample, usual in zip(trials.samples, trials.errors, strict=True):
        own = np.searchsorted(rows, sample.rows)
        shuffled = np.mean([_error(sample, inputs[own]) for inputs in turned])
        losses.append((sample.part, sample.lead / HOUR, name, usual**0.5, shuffled**0.5))
    return pd.DataFrame(losses, columns=["part", "lead_hours", "series", "rmse", "shuffled_rmse"])


def _response(trials: _Trials, name: str) -> pd.DataFrame:
    """The mean change of the forecast at each step after one reading is made larger."""
    episodes, record = trials.episodes, trials.episodes.record
    gauge = record.feature_set.gauges[name]
    if gauge.kind == "rain":
        wet = record.rain[record.rain > 0]
        pulse = float(wet.quantile(0.95)) if len(wet) else 1.0
    else:
        pulse = gauge.scale.span / 2
    changed, tables = episodes.adding({name: np.array([pulse])}), []
    for sample, usual in zip(trials.samples, trials.usual, strict=True):
        changes = sample.model.predict(changed) - usual
        response = pd.DataFrame(changes.reshape(len(episodes.times), -1)).mean().fillna(0)
        lags = response.index * (record.clock.step / HOUR)
        columns = {"lead_hours": sample.lead / HOUR, "series": name, "lag_hours": lags}
        columns |= {"travel_hours": lags + sample.lead / HOUR, "pulse": pulse, "response": response}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def _with_strength(response: pd.DataFrame, fitted: Fitted) -> pd.DataFrame:
    """`strength` is 1 for the largest response, at that lead, of any gauge of that kind."""
    kinds = response.series.map(lambda name: fitted.dataset.feature_set.gauges[name].kind)
    largest = response.response.abs().groupby([response.lead_hours, kinds]).transform("max")
    return response.assign(strength=(response.response / largest).fillna(0))


def _travel_times(response: pd.DataFrame, rain_gauges: list[str]) -> pd.DataFrame:
    """The time from a reading to the peak of the response, where the model shows one.

    The latest reading also hints at what is still to come, so the response often starts high and
    fades. A wave's arrival is the peak that rises most above the lags before it, at any lead.
    """
    by_lead = response.groupby(["series", "lead_hours"], sort=False).response
    table = response.assign(
        rise=response.response - by_lead.cummin().clip(lower=0),
        highest=by_lead.transform("max"),
        lowest=by_lead.transform("min"),
    )
    rows = []
    for name, own in table.groupby("series", sort=False):
        # A wave from upstream is added and later taken off again, but rain should mostly add.
        clear = own[own.highest > (own.lowest.abs() if name in rain_gauges else 0)]
        peaks = clear[clear.rise > _LEAST_RISE * clear.highest]
        if clear.empty or own.groupby("lead_hours").strength.max().mean() < _FAINT:
            rows.append((name, np.nan, "unclear", np.nan))
        elif peaks.empty:
            rows.append((name, np.nan, "latest reading", np.nan))
        else:
            peak = peaks.loc[peaks.rise.idxmax()]
            rows.append((name, peak.travel_hours, "peak", peak.lead_hours))
    return pd.DataFrame(rows, columns=["series", "travel_hours", "finding", "lead_hours"])


def station_tables(study: Study) -> Tables:
    """Distances are east and north of the target's gauge, or else of the first that has a place."""
    places = {name: (s.point.lat, s.point.lon) for name, s in study.series.items() if s.point}
    places |= study.explain.places
    if not places:
        return {}
    rows = [(name, *place) for name, place in places.items()]
    table = pd.DataFrame(rows, columns=["series", "latitude", "longitude"])
    latitude, longitude = places.get(study.target.series, rows[0][1:])
    degrees_east = (table.longitude - longitude + 180) % 360 - 180
    table["east_km"] = degrees_east * _KM_A_DEGREE * np.cos(np.radians(table.latitude.mean()))
    table["north_km"] = (table.latitude - latitude) * _KM_A_DEGREE
    return {"stations": table}

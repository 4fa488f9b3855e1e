"""Each gauge as a whole: its place, what the model loses without it, and its travel time."""

from functools import partial

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.tables import Tables
from riverlens.diagnostics.what_if import Episodes, WhatIfRecord
from riverlens.features import Inputs
from riverlens.models.base import ByLead, Model
from riverlens.numerics.threads import thread_map
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

MOST_GAUGES = 16
# Shares of the period, chosen so that no turn is likely to be a whole number of years.
_TURNS = (0.29, 0.61)
_PULSES = 40
_FEWEST_LAGS, _MOST_LAGS = 10, 48
# Below this share of the strongest response of its kind, a peak's place is noise.
_FAINT = 0.13
_LEAST_RISE = 0.5  # of the response's highest value, below which a bump is no peak
_SIGNIFICANT = 0.01
_KM_A_DEGREE = 111.2


def gauge_tables(record: WhatIfRecord, model: Model, shares: pd.Series) -> Tables:
    """Permutation losses and impulse responses, for the series with the largest `shares`."""
    dataset = record.dataset
    lags = min(np.clip(dataset.clock.steps_to_cover(DAY), _FEWEST_LAGS, _MOST_LAGS), record.history)
    # A pulse needs no observation, so it may fall anywhere in the record.
    rows = dataset.rows(np.ones(len(dataset.inputs), bool), dataset.leads[0])
    times = dataset.eventful(rows, dataset.leads[0], _PULSES)[0]
    leading = shares.nlargest(MOST_GAUGES).index
    names = [name for name in record.gauges if name in leading]
    episodes = Episodes(record, times, lags - 1)
    usual = model.predict(episodes.usual, dataset.leads)
    tables = {"gauge_permutation": _losses(record, model, names)}
    water = [name for name in names if record.gauges[name].kind in (*RIVER_KINDS, "rain")]
    respond = partial(_response, model, episodes, usual)
    if responses := thread_map(
        respond, [name for name in water if name != dataset.feature_set.target]
    ):
        response = _with_strength(pd.concat(responses, ignore_index=True), record)
        tables["lag_response"] = response
        times = _travel_times(response, record.rain_gauges)
        longest = round(response.travel_hours.max() * HOUR / dataset.clock.step)
        tables["travel_times"] = _against_chance(times, record, longest)
    return tables


def _losses(record: WhatIfRecord, model: Model, names: list[str]) -> pd.DataFrame:
    """The error when each series comes from another time. The last known value stays."""
    dataset = record.dataset
    samples = {lead: dataset.explained_sample(lead) for lead in dataset.leads}
    rows = np.unique(np.concatenate([sample for sample, _ in samples.values()]))

    def error(inputs: Inputs, lead: pd.Timedelta) -> float:
        sample, weights = samples[lead]
        forecast = model.predict(inputs[np.searchsorted(rows, sample)], [lead])[lead]
        return float(np.average((forecast - dataset.observed(lead)[sample]) ** 2, weights=weights))

    def shuffled(name: str) -> list[float]:
        turned = [record.displaced(name, rows, share) for share in _TURNS]
        return [float(np.mean([error(inputs, lead) for inputs in turned])) for lead in samples]

    usual = {lead: error(dataset.inputs[rows], lead) for lead in samples}
    losses = [
        (dataset.explained[0], lead / HOUR, name, usual[lead] ** 0.5, loss**0.5)
        for name, by_lead in zip(names, thread_map(shuffled, names), strict=True)
        for lead, loss in zip(samples, by_lead, strict=True)
    ]
    return pd.DataFrame(losses, columns=["part", "lead_hours", "series", "rmse", "shuffled_rmse"])


def _response(model: Model, episodes: Episodes, usual: ByLead, name: str) -> pd.DataFrame:
    """The mean change of the forecast at each step after one reading is made larger."""
    record = episodes.record
    gauge = record.gauges[name]
    if gauge.kind == "rain":
        wet = record.rain[record.rain > 0]
        pulse = float(wet.quantile(0.95)) if len(wet) else 1.0
    else:
        pulse = gauge.scale.span / 2
    changed = episodes.adding({name: np.array([pulse])})
    tables = []
    for lead, values in model.predict(changed, list(usual)).items():
        changes = values - usual[lead]
        response = pd.DataFrame(changes.reshape(len(episodes.times), -1)).mean().fillna(0)
        lags = response.index * (record.clock.step / HOUR)
        columns = {"lead_hours": lead / HOUR, "series": name, "lag_hours": lags}
        columns |= {"travel_hours": lags + lead / HOUR, "pulse": pulse, "response": response}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def _with_strength(response: pd.DataFrame, record: WhatIfRecord) -> pd.DataFrame:
    """The responses with a `strength` that is 1 for the largest of that lead and kind of gauge."""
    kinds = response.series.map(lambda name: record.gauges[name].kind)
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
    for name, curve in table.groupby("series", sort=False):
        # A wave from upstream is added and later taken off again, but rain should mostly add.
        clear = curve[curve.highest > (curve.lowest.abs() if name in rain_gauges else 0)]
        peaks = clear[clear.rise > _LEAST_RISE * clear.highest]
        if clear.empty or curve.groupby("lead_hours").strength.max().mean() < _FAINT:
            rows.append((name, np.nan, "unclear", np.nan))
        elif peaks.empty:
            rows.append((name, np.nan, "latest reading", np.nan))
        else:
            peak = peaks.loc[peaks.rise.idxmax()]
            rows.append((name, peak.travel_hours, "peak", peak.lead_hours))
    return pd.DataFrame(rows, columns=["series", "travel_hours", "finding", "lead_hours"])


def _against_chance(times: pd.DataFrame, record: WhatIfRecord, longest: int) -> pd.DataFrame:
    """The travel times, kept only where the record shows a link. A model answers to noise too."""

    def steps(name: str) -> pd.Series:
        values = record.values[name]
        return values if name in record.rain_gauges else values.diff()

    river = steps(record.feature_set.target)
    p_values = times.series.map(lambda name: link_p_value(steps(name), river, longest))
    by_chance = (p_values > _SIGNIFICANT) & (times.finding != "unclear")
    times.loc[by_chance, ["travel_hours", "lead_hours"]] = np.nan
    return times.assign(finding=times.finding.mask(by_chance, "chance"), p_value=p_values)


def link_p_value(cause: pd.Series, effect: pd.Series, longest: int) -> float:
    """How often a series, turned to another time, correlates as well at some lag up to `longest`.

    Turning keeps each series' own memory and daily cycle. The best of all lags is taken each time,
    since the model chose among them too. Signed roots keep one flood from deciding the test.
    """
    roots = (np.sign(series) * np.sqrt(series.abs()) for series in (cause, effect))
    first, second = (np.fft.rfft((root - root.mean()).fillna(0).to_numpy()) for root in roots)
    by_lag = pd.Series(np.fft.irfft(first.conj() * second, len(cause)))
    best = by_lag.rolling(longest + 1).max().shift(-longest).dropna().to_numpy()
    # Turns that overlap the true lags, or come just before them, share the link.
    turned = best[2 * longest + 1 : -longest or None]
    return float((1 + (turned >= best[:1]).sum()) / (1 + len(turned))) if len(turned) else 1.0


def station_tables(study: Study) -> Tables:
    """The gauges' places, also as km from the target's, or else from the first that has one."""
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

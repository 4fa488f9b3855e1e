"""A forecast as Delft-FEWS PI-XML time series."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.clock import ZERO
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.issuing.forecast import Forecast, NoForecast, Notice
from riverlens.records.stage import GaugeRating
from riverlens.study import Kind

MISSING = "NaN"
# FEWS' flags for a reliable value, a doubtful one and a missing one.
_RELIABLE, _DOUBTFUL, _ABSENT = "0", "3", "9"
_ENSEMBLE = "riverlens"
_PARAMETERS = {"flow": "Q.fcst", "level": "H.fcst"}

Event = dict[str, str]


def fews_xml(*notices: Forecast | NoForecast) -> str:
    """Each forecast, its quantiles, each level's chance and its traces.

    With no forecast, missing values.
    """
    # PI-XML has one fixed offset, so a change of the clocks within the horizon does not show.
    offset = notices[0].clock.unlabel(notices[0].issue_time).utcoffset()
    root = Element("TimeSeries", xmlns="http://www.wldelft.nl/fews/PI", version="1.23")
    add(root, "timeZone", str(offset.total_seconds() / 3600))
    for notice in notices:
        issued = notice.clock.unlabel(notice.issue_time).tz_convert(dt.timezone(offset))
        if isinstance(notice, NoForecast):
            absent = {"value": MISSING, "flag": _ABSENT, "comment": notice.words}
            _add_series(root, notice, issued, dict.fromkeys(notice.leads, absent), [], False)
        else:
            for qualifiers, is_chance, events in _series(notice):
                _add_series(root, notice, issued, events, qualifiers, is_chance)
            if notice.target.rating:
                rated = _across_rating(notice, notice.target.rating)
                for qualifiers, is_chance, events in _series(rated):
                    _add_series(root, rated, issued, events, qualifiers, is_chance)
            for member, events in _traces(notice):
                _add_series(root, notice, issued, events, [*_marks(notice), "trace"], False, member)
    return xml_text(root)


def _across_rating(forecast: Forecast, rating: GaugeRating) -> Forecast:
    """The values and quantiles as the other quantity, under its usual parameter."""
    leads = tuple(
        replace(
            one,
            value=float(rating.across(one.value)),
            quantiles={level: float(rating.across(v)) for level, v in one.quantiles.items()},
        )
        for one in forecast.forecasts
    )
    kind: Kind = "level" if rating.gives == "stage" else "flow"
    fews = forecast.duty.fews.model_copy(update={"parameter_id": None})
    return replace(
        forecast,
        forecasts=leads,
        target=replace(forecast.target, kind=kind, unit=rating.unit),
        levels={},
        duty=forecast.duty.model_copy(update={"fews": fews}),
    )


def _marks(forecast: Forecast) -> list[str]:
    return ["scenario"] if forecast.scenario else []


def _flag(forecast: Forecast) -> str:
    return _RELIABLE if forecast.status == "ok" else _DOUBTFUL


def _traces(forecast: Forecast) -> Iterator[tuple[int, dict[pd.Timedelta, Event]]]:
    """Each trace's number, and its events at the leads."""
    leads = [one.lead for one in forecast.forecasts]
    at_leads = forecast.traces.loc[[one.valid_time for one in forecast.forecasts]]
    for number, values in at_leads.items():
        events = ({"value": repr(value), "flag": _flag(forecast)} for value in values.tolist())
        yield int(number), dict(zip(leads, events, strict=True))


def _series(forecast: Forecast) -> Iterator[tuple[list[str], bool, dict[pd.Timedelta, Event]]]:
    leads, marks, flag = forecast.forecasts, _marks(forecast), _flag(forecast)

    def events(
        values: Sequence[float], *, with_comments: bool = False
    ) -> dict[pd.Timedelta, Event]:
        return {
            one.lead: {"value": repr(value), "flag": flag}
            | (
                {"comment": " ! ".join([one.reason, *one.flags, *forecast.cautions])}
                if with_comments
                else {}
            )
            for one, value in zip(leads, values, strict=True)
        }

    yield marks, False, events([one.value for one in leads], with_comments=True)
    for level in leads[0].quantiles:
        yield (
            [*marks, f"q{100 * level:02.0f}"],
            False,
            events([one.quantiles[level] for one in leads]),
        )
    for name in forecast.levels:
        yield [*marks, name], True, events([one.exceedance[name] for one in leads])


def _add_series(
    root: Element,
    notice: Notice,
    issued: pd.Timestamp,
    events: dict[pd.Timedelta, Event],
    qualifiers: list[str],
    is_chance: bool,
    member: int | None = None,
) -> None:
    settings, target, leads = notice.duty.fews, notice.target, list(events)
    parameter = settings.parameter_id or _PARAMETERS.get(target.kind, f"{target.kind}.fcst")
    series = add(root, "series")
    header = add(series, "header")
    add_texts(
        header,
        type="accumulative" if target.kind == "rain" and not is_chance else "instantaneous",
        locationId=settings.location_id or target.name,
        parameterId=f"{parameter}.exceedance" if is_chance else parameter,
    )
    for qualifier in qualifiers:
        add(header, "qualifierId", qualifier)
    if member is not None:
        add_texts(header, ensembleId=_ENSEMBLE, ensembleMemberIndex=str(member))
    gaps = {later - earlier for earlier, later in zip([ZERO, *leads], leads, strict=False)}
    if len(gaps) == 1 and ZERO not in gaps:
        add(header, "timeStep", unit="second", multiplier=f"{gaps.pop().total_seconds():.0f}")
    else:
        add(header, "timeStep", unit="nonequidistant")
    for tag, lead in (("startDate", leads[0]), ("endDate", leads[-1]), ("forecastDate", ZERO)):
        add(header, tag, **_stamp(issued + lead))
    add_texts(
        header, missVal=MISSING, stationName=notice.title, units="-" if is_chance else notice.unit
    )
    for lead, event in events.items():
        add(series, "event", **_stamp(issued + lead), **event)


def _stamp(time: pd.Timestamp) -> dict[str, str]:
    return {"date": f"{time:%Y-%m-%d}", "time": f"{time:%H:%M:%S}"}

"""A forecast as Delft-FEWS PI-XML time series."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.clock import ZERO
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.issuing.forecast import Forecast, NoForecast

MISSING = "NaN"
# FEWS' flags for a reliable value, a doubtful one and a missing one.
_RELIABLE, _DOUBTFUL, _ABSENT = "0", "3", "9"
_ENSEMBLE = "riverlens"
_CHANCE = ".exceedance"
_PARAMETERS = {"flow": "Q.fcst", "level": "H.fcst"}


class _Series(NamedTuple):
    """One time series of a notice. `events` has the attributes of each lead's element."""

    parameter: str
    unit: str
    events: dict[pd.Timedelta, dict[str, str]]
    qualifiers: Iterable[str] = ()
    member: int | None = None


def fews_xml(*notices: Forecast | NoForecast) -> str:
    """Each forecast, its quantiles, each level's chance and its traces; or else missing values."""
    # PI-XML has one fixed offset, so a change of the clocks within the horizon does not show.
    offset = notices[0].clock.unlabel(notices[0].issue_time).utcoffset()
    root = Element("TimeSeries", xmlns="http://www.wldelft.nl/fews/PI", version="1.23")
    add(root, "timeZone", str(offset.total_seconds() / 3600))
    for notice in notices:
        issued = notice.clock.unlabel(notice.issue_time).tz_convert(dt.timezone(offset))
        for series in _all_series(notice):
            _add_series(add(root, "series"), notice, issued, series)
    return xml_text(root)


def _all_series(notice: Forecast | NoForecast) -> Iterator[_Series]:
    kind = notice.target.kind
    parameter = notice.duty.fews.parameter_id or _PARAMETERS.get(kind, f"{kind}.fcst")
    if isinstance(notice, NoForecast):
        absent = {"value": MISSING, "flag": _ABSENT, "comment": notice.words}
        yield _Series(parameter, notice.unit, dict.fromkeys(notice.leads, absent))
        return
    leads = notice.forecasts
    marks = ["scenario"] if notice.scenario else []
    flag = _RELIABLE if notice.status == "ok" else _DOUBTFUL

    def events(values: Iterable[float]) -> dict[pd.Timedelta, dict[str, str]]:
        pairs = zip(leads, values, strict=True)
        return {at.lead: {"value": repr(float(value)), "flag": flag} for at, value in pairs}

    def with_band(parameter: str, unit: str, convert: Callable) -> Iterator[_Series]:
        values = events(convert(at.value) for at in leads)
        for at in leads:
            values[at.lead]["comment"] = " ! ".join([at.reason, *at.flags, *notice.cautions])
        yield _Series(parameter, unit, values, marks)
        for level in leads[0].quantiles:
            quantile = events(convert(at.quantiles[level]) for at in leads)
            yield _Series(parameter, unit, quantile, [*marks, f"q{100 * level:02.0f}"])

    yield from with_band(parameter, notice.unit, float)
    for name in notice.levels:
        chances = events(at.exceedance[name] for at in leads)
        yield _Series(parameter + _CHANCE, "-", chances, [*marks, name])
    if rating := notice.target.rating:
        other = _PARAMETERS["level" if rating.gives == "stage" else "flow"]
        yield from with_band(other, rating.unit, rating.across)
    for member, trace in notice.traces.loc[[at.valid_time for at in leads]].items():
        yield _Series(parameter, notice.unit, events(trace), [*marks, "trace"], member)


def _add_series(
    element: Element, notice: Forecast | NoForecast, issued: pd.Timestamp, series: _Series
) -> None:
    is_depth = notice.target.kind == "rain" and not series.parameter.endswith(_CHANCE)
    header = add(element, "header")
    add_texts(
        header,
        type="accumulative" if is_depth else "instantaneous",
        locationId=notice.duty.fews.location_id or notice.target.name,
        parameterId=series.parameter,
    )
    for qualifier in series.qualifiers:
        add(header, "qualifierId", qualifier)
    if series.member is not None:
        add_texts(header, ensembleId=_ENSEMBLE, ensembleMemberIndex=str(series.member))
    leads = list(series.events)
    gaps = {later - earlier for earlier, later in pairwise([ZERO, *leads])}
    if len(gaps) == 1 and ZERO not in gaps:
        add(header, "timeStep", unit="second", multiplier=f"{gaps.pop().total_seconds():.0f}")
    else:
        add(header, "timeStep", unit="nonequidistant")
    for tag, lead in (("startDate", leads[0]), ("endDate", leads[-1]), ("forecastDate", ZERO)):
        add(header, tag, **_stamp(issued + lead))
    add_texts(header, missVal=MISSING, stationName=notice.title, units=series.unit)
    for lead, event in series.events.items():
        add(element, "event", **_stamp(issued + lead), **event)


def _stamp(time: pd.Timestamp) -> dict[str, str]:
    return {"date": f"{time:%Y-%m-%d}", "time": f"{time:%H:%M:%S}"}

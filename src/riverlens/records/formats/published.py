"""What some publishers leave to their documentation. Their files are ordinary tables."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from riverlens.records.conventions import Conventions
from riverlens.records.formats import fews, usgs
from riverlens.records.headings import plain
from riverlens.records.table import Column, Table, as_text
from riverlens.records.times.stamps import shows_time_of_day
from riverlens.study import Kind

_HOUR = 3600
_UNKNOWN = Column("")
# The Environment Agency stamps a day's value with the 09:00 at which that day begins.
_WATER_DAY = Conventions(timezone="UTC", stamp="start", period=24 * _HOUR, day_start=9 * _HOUR)


@dataclass(frozen=True)
class _Layout:
    """A table that is known by its `headings`. Other names need not be among its columns."""

    headings: str  # Parted by commas, like the other lists of names.
    columns: tuple[Column, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)
    time: str = ""
    values: str = ""
    keys: str = ""
    flags: str = ""
    parameters: Mapping[str, Callable[[str], Column]] = field(default_factory=dict)
    bad_flags: frozenset[str] = frozenset()
    doubtful_flags: frozenset[str] = frozenset()
    suits: Callable[[Table], bool] = lambda _: True


def _keys(names: str) -> list[str]:
    return [plain(name).replace(" ", "") for name in names.split(",") if name]


def _places(table: Table) -> dict[str, int]:
    """The first column under each heading, whatever its case, spaces and signs."""
    return {plain(name).replace(" ", ""): n for n, name in list(enumerate(table.names))[::-1]}


def _is_daily(table: Table) -> bool:
    return not shows_time_of_day(table.sample(_places(table)["date"]))


def _has_water_days(table: Table) -> bool:
    stamps = table.sample(_places(table)["datetime"])
    return "measure" not in _places(table) and all("09:00" in stamp[10:16] for stamp in stamps)


def _among(known: Mapping[str, Column]) -> Callable[[str], Column]:
    return lambda code: known.get(code, _UNKNOWN)


def _environment_agency(measure: str) -> Column:
    """A measure's id ends like "-flow-m-86400-m3s-qualified" or "-level-stage-i-15_min-mASD"."""
    if "environment.data.gov.uk" not in measure:
        return _UNKNOWN
    parts = re.search(r"-(flow|level|rainfall)-(?:\w*-)?(\w+)-(\d\w*)-(\w+)(?:-\w+)?$", measure)
    if not parts:
        return Column("", timezone="UTC")
    kinds: dict[str, Kind] = {"flow": "flow", "level": "level", "rainfall": "rain"}
    column = Column("", kind=kinds[parts[1]], unit=parts[4].replace("_", "/"), timezone="UTC")
    return column.over(_WATER_DAY) if parts[3] == "86400" and parts[2] != "i" else column


def _hubeau(quantity: str) -> Column:
    known = {"Q": Column("", kind="flow", unit="l/s"), "H": Column("", kind="level", unit="mm")}
    return replace(known.get(quantity[:1], _UNKNOWN), timezone="UTC")


_GHCN = {
    "PRCP": Column("", kind="rain", unit="0.1 mm"),
    "TAVG": Column("", kind="temperature", unit="0.1 °C"),
    **dict.fromkeys(("TMAX", "TMIN"), Column("", unit="0.1 °C")),
    **dict.fromkeys(("SNOW", "SNWD"), Column("", unit="mm")),
}
_CAMELS_GB = (
    Column("discharge_spec", ("streamflow",), "flow", unit="mm/d"),
    Column("discharge_vol", unit="m3/s"),
    *(Column(f"precipitation{end}", (), "rain", unit="mm") for end in ("", "_haduk")),
    *(Column(f"temperature{end}", (), "temperature", unit="°C") for end in ("", "_haduk")),
    Column("precipitation_cehgear", unit="mm"),  # It ends in 2019, as does the next.
    Column("temperature_chess", unit="°C"),
)
_LAYOUTS = (
    _Layout("date,discharge_spec,precipitation", _CAMELS_GB, suits=_is_daily),
    _Layout("date,discharge_spec,precipitation_haduk", _CAMELS_GB, suits=_is_daily),
    _Layout(  # Caravan
        "date,streamflow,total_precipitation_sum",
        (
            Column("streamflow", unit="mm/d", kind="flow"),
            Column("total_precipitation_sum", unit="mm", kind="rain"),
            Column("temperature_2m_mean", unit="°C", kind="temperature"),
        ),
        suits=_is_daily,
    ),
    _Layout(  # USGS's OGC API
        "parameter_code,time,value",
        time="time",
        values="value",
        keys="monitoring_location_id,parameter_code,statistic_id,time_series_id",
        flags="qualifier",
        parameters={"parameter_code": usgs.parameter},
        doubtful_flags=frozenset({"ice", "equip"}),
    ),
    _Layout(  # USGS's WaterServices, as JSON or WaterML 1
        "siteCode,variableCode,dateTime,value",
        time="dateTime",
        values="value",
        keys="siteCode,variableCode",
        parameters={"variableCode": usgs.parameter},
    ),
    _Layout("measure,dateTime,value", values="value", parameters={"measure": _environment_agency}),
    _Layout("measure,date,value", values="value", parameters={"measure": _environment_agency}),
    _Layout("dateTime,date,value,completeness", conventions=_WATER_DAY, suits=_has_water_days),
    *(
        _Layout(
            f"date_obs{end},resultat_obs{end}",
            time=f"date_obs{end}",
            values=f"resultat_obs{end}",
            keys=f"code_station,grandeur_hydro{end}",
            flags="libelle_qualification_obs,libelle_qualification",
            parameters={f"grandeur_hydro{end}": _hubeau},
        )
        for end in ("", "_elab")
    ),
    _Layout(  # PI-JSON
        "locationId,parameterId,date,time,value",
        conventions=Conventions(stamp="end"),
        values="value",
        bad_flags=fews.BAD_FLAGS,
        doubtful_flags=fews.DOUBTFUL_FLAGS,
    ),
    _Layout(  # KiWIS
        "Value,Quality Code", bad_flags=frozenset({"255"}), doubtful_flags=frozenset({"210"})
    ),
    _Layout(
        "station,year,month,element",
        parameters={"element": _among(_GHCN)},
        bad_flags=frozenset("dgiklmnorstwxz"),
    ),
    _Layout(  # The Bureau of Meteorology dates rain by the 9 am at which it was read.
        "Rainfall amount (millimetres),Period over which rainfall was measured (days)",
        (Column("Rainfall amount (millimetres)", (), "rain", stamp="end", day_start=9 * _HOUR),),
    ),
    _Layout(
        "NUM_POSTE,AAAAMMJJ,RR",
        (Column("RR", (), "rain", unit="mm", timezone="UTC", day_start=6 * _HOUR),),
    ),
    _Layout(
        "NUM_POSTE,AAAAMMJJHH,RR1",
        (Column("RR1", kind="rain", unit="mm"), Column("T", kind="temperature", unit="°C")),
        Conventions(timezone="UTC"),
    ),
    _Layout("STN,YYYYMMDD,RH", (Column("RH", (), "rain", unit="0.1 mm", zero=(-1,)),)),
    _Layout("STN,YYYYMMDD,HH", conventions=Conventions(timezone="UTC")),
    _Layout(
        "station,valid",
        (Column("p01i", ("rain",), unit="in"), Column("p01m", ("rain",), unit="mm")),
    ),
    _Layout(  # Hidroweb: doubtful, and gathered over days.
        "EstacaoCodigo,TipoMedicaoChuvas",
        (Column("Chuva", kind="rain", unit="mm"),),
        doubtful_flags=frozenset("34"),
    ),
)

# Hydstra's variable numbers. An agency may change them, so `unit` can overrule these.
_HYDSTRA = {
    "10": Column("", ("rain",), unit="mm"),
    "100": Column("", ("level",), unit="m"),
    "140": Column("", ("flow",), unit="m3/s"),
    "141": Column("", ("flow",), unit="ML/d"),
}
_HYDSTRA_MEANS = (
    'Hydstra often stamps a mean at the start of its interval; if so, add stamp = "start"'
)
_HYDSTRA_ACCUMULATED = "80"
_IMGW = (
    *map(Column, ("station", "name", "river", "year", "month of the water year", "day")),
    Column("level", kind="level", unit="cm", missing=(9999,)),
    Column("flow", kind="flow", unit="m3/s", missing=(99999.999,)),
    Column("water temperature", unit="°C", missing=(99.9,)),
    Column("month"),
)


def describe(table: Table) -> Table:
    places = _places(table)
    if "qual" in places:
        return _hydstra(table)
    if len(table.columns) == len(_IMGW) and not any(table.names):
        return _imgw(table)
    for layout in _LAYOUTS:
        if set(_keys(layout.headings)) <= set(places) and layout.suits(table):
            table = _apply(layout, table, places)
    return table


def _apply(layout: _Layout, table: Table, places: Mapping[str, int]) -> Table:
    def found(names: str) -> tuple[int, ...]:
        return tuple(places[name] for name in _keys(names) if name in places)

    columns = list(table.columns)
    for known in layout.columns:
        for n in found(known.name):
            columns[n] = columns[n].joined(known)
    facts = [(n, fact) for name, fact in layout.parameters.items() for n in found(name)]
    return replace(
        table,
        columns=tuple(columns),
        conventions=table.conventions.over(layout.conventions),
        time_columns=table.time_columns or found(layout.time),
        values=found(layout.values) or table.values,
        keys=found(layout.keys) or table.keys,
        flags=found(layout.flags) or table.flags,
        row_facts=tuple(dict((*table.row_facts, *facts)).items()),
        bad_flags=table.bad_flags | layout.bad_flags,
        doubtful_flags=table.doubtful_flags | layout.doubtful_flags,
    )


def _hydstra(table: Table) -> Table:
    columns = []
    for column in table.columns:
        numbers = (re.fullmatch(r"(\d{2,3})(?:\.\d\d)?", alias) for alias in column.aliases)
        known = next((_HYDSTRA.get(n[1], _UNKNOWN) for n in numbers if n), _UNKNOWN)
        remark = _HYDSTRA_MEANS if column.name == "Mean" else None
        columns.append(column.joined(replace(known, remark=remark)))
    doubtful = frozenset({_HYDSTRA_ACCUMULATED} if "Total" in table.names else ())
    return replace(table, columns=tuple(columns), doubtful_flags=doubtful)


def _imgw(table: Table) -> Table:
    """Poland's daily files have no headings, and count their years from November."""
    year, of_year, month = (
        pd.to_numeric(as_text(table.cells[n]), errors="coerce") for n in (3, 4, 9)
    )
    if ((of_year - month) % 12 == 2).mean() < 0.9:
        return table
    cells = table.cells.copy()
    cells[3] = as_text((year - (month >= 11)).astype(float))
    return replace(table, columns=_IMGW, cells=cells)

"""The real hourly records that benchmarks share, each as a table with its study."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from riverlens.study import Study

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# The unit of each record's river, and its first test day.
HOURLY = {
    "loddon": ("m3/s", "2022-10-11"),
    "acheron": ("m3/s", "2022-10-11"),
    "severn": ("mm/h", "2006-01-01"),
    "paute": ("l/s", "2006-07-01"),
    "hupsel": ("mm/h", "2012-10-01"),
    "dornbirn": ("m3/s", "2004-01-01"),
    "washita": ("mm/h", "2011-01-01"),
    "lambro": ("m", "2019-01-01"),
    "horte": ("m3/s", "2004-01-01"),
    "pontbren": ("l/s", "2008-01-01"),
    "yellow": ("m3/s", "2016-07-01"),
    "weisseritz": ("m3/s", "2000-12-01"),
    "dreisam": ("m", "2022-10-01"),
    "elz": ("m", "2022-10-01"),
}
ABROAD = ("severn", "paute", "hupsel", "dornbirn", "washita")
NEW = ("pontbren", "yellow", "weisseritz", "dreisam", "elz")
AREAS = {"paute": 1.0, "dornbirn": 113.0, "pontbren": 4.0, "yellow": 567.0, "weisseritz": 49.0}
RECORD_FLOOD = "2022-10-11"


@dataclass(frozen=True)
class River:
    """The first column of `table` is the target, and each name starts with its kind."""

    name: str
    table: pd.DataFrame
    unit: str
    test: str
    area: float | None = None

    @property
    def target(self) -> pd.Series:
        return self.table.iloc[:, 0]

    def study(
        self, leads: list[str], warnings: dict | None = None, *, with_area: bool = False, **tables
    ) -> Study:
        """To be run with `data=table`."""
        series = {}
        for name in self.table:
            kind = name.split("_")[0].replace("temp", "temperature")
            unit = {"rain": "mm", "temperature": "degC", "level": "m"}.get(kind, self.unit)
            series[name] = {"kind": kind, "unit": unit}
        if with_area and self.area:
            series[self.target.name]["area"] = self.area
        target = {"series": self.target.name, "leads": leads, "warnings": warnings or {}}
        whole = {"name": self.name, "target": target, "series": series}
        return Study.from_dict(whole | {"split": {"test": self.test}} | tables)


@cache
def _table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="time", parse_dates=True).asfreq("h")


def hourly_rivers() -> list[River]:
    return [
        River(name, _table(next(DATA.glob(f"hourly/{name}.*"))), unit, test, AREAS.get(name))
        for name, (unit, test) in HOURLY.items()
    ]


def network_rivers() -> list[River]:
    """The 38 river sites of the Goulburn and the Loddon, with their upstream and rain gauges."""
    flow, rain = (_table(DATA / "network" / f"{kind}.csv.gz") for kind in ("flow", "rain"))
    sites = pd.read_csv(DATA / "network" / "sites.csv", dtype=str, keep_default_na=False)
    rivers = []
    for site in sites[sites.dam == "False"].itertuples():
        upstream = flow[site.upstream.split()].add_prefix("flow_")
        columns = [
            flow[site.id].rename("flow"),
            upstream,
            rain[site.rain.split()].add_prefix("rain_"),
        ]
        area = float(site.area) if site.area else None
        rivers.append(River(site.id, pd.concat(columns, axis=1), "m3/s", RECORD_FLOOD, area))
    return rivers


def flash_rivers() -> list[River]:
    """The 13 flash-flood basins of Hunan, with levels upstream."""
    units = {"flow": "m3/s", "level": "m"}
    return [
        River(
            site.id,
            _table(DATA / "hunan" / f"{site.id}.csv.gz"),
            units[site.target],
            site.test,
            site.area,
        )
        for site in pd.read_csv(DATA / "hunan" / "sites.csv").itertuples()
    ]

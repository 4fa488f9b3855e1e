"""From a study's files to its series on one clock."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pandas as pd

from riverlens.clock import DAY, Clock, parse_zone
from riverlens.errors import InputError, suggest
from riverlens.records.bundle import Records
from riverlens.study import Study


def read_records(
    study: Study,
    *,
    data: Mapping[str, pd.Series] | pd.DataFrame | None = None,
    folder: str | Path | None = None,
    until: pd.Timestamp | None = None,
) -> Records:
    """Read every series of a study."""

    @cache
    def read(path: Path) -> pd.DataFrame:
        if folder is not None and (Path(folder) / path.name).exists():
            path = Path(folder) / path.name
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        table = pd.read_csv(path, index_col=0, float_precision="round_trip")
        return table.set_axis(pd.to_datetime(table.index, format="ISO8601"))

    found = {}
    for name, settings in study.series.items():
        if data is not None and name in data:
            found[name] = data[name]
            continue
        table, column = read(settings.file[0]), settings.column or name
        if column not in table:
            raise InputError(f'There is no column "{column}". {suggest(str(column), table)}')
        found[name] = table[column]
    stamps = found[study.target.series].index
    step = study.step or stamps.to_series().diff().mode()[0]
    dated = step >= DAY and bool((stamps == stamps.normalize()).all())
    clock = Clock(step, study.timezone, dated)
    zone = clock.zone if dated else parse_zone(study.timezone)
    for name, series in found.items():
        labels = series.index if series.index.tz else series.index.tz_localize(zone)
        found[name] = series.set_axis(clock.unlabel(labels)).loc[:until]
    values = pd.DataFrame(found).apply(pd.to_numeric).astype(float).asfreq(step)
    units = {n: "mm" if s.kind == "rain" else s.unit or "" for n, s in study.series.items()}
    return Records(values.rename_axis("time"), clock, units)

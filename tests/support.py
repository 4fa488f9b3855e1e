"""Small studies for tests that need a whole run."""

from functools import cache

import numpy as np
import pandas as pd

import riverlens as rl
from riverlens.models.kinds import build_dataset
from riverlens.records import read_records
from riverlens.simulator import simulate_catchment

UNITS = {"flow": "m3/s", "rain": "mm", "level": "m"}


@cache
def _simulated(years, seed):
    return simulate_catchment(years, seed)


def simulated_records(years=0.5, seed=0):
    return _simulated(years, seed).records.copy()


def hourly(start="2021-01-01 01:00", step="1h", **columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame(columns, pd.date_range(start, periods=length, freq=step, name="time"))


def showers(length, seed=0):
    random = np.random.default_rng(seed)
    return np.where(random.random(length) < 0.1, random.gamma(1, 4, length), 0).round(1)


def study_tables(records, leads=("3h",), **tables):
    """A quick study of these columns: the first is the target, and a name starts with its kind."""
    kinds = {name: name.split("_")[0].rstrip("0123456789") for name in records}
    quick = {
        "target": {"series": records.columns[0], "leads": list(leads)},
        "series": {
            name: {"file": "gauges.csv", "kind": kind, "unit": UNITS.get(kind)}
            for name, kind in kinds.items()
        },
        "split": {"folds": 2},
        "model": {"n_estimators": 8},
        "explain": {"rows": 100},
    }
    return merged(quick, tables)


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def quick_dataset(records, leads=("3h",), **tables):
    study = rl.Study.from_dict(study_tables(records, leads, **tables))
    return build_dataset(study, read_records(study, data=records))


def quick_run(records, leads=("3h",), **tables):
    return rl.run(rl.Study.from_dict(study_tables(records, leads, **tables)), data=records)


def write_study(folder, records, leads=("3h",), **tables):
    """Write gauges.csv and study.toml, and return the study's path."""
    folder.mkdir(parents=True, exist_ok=True)
    records.to_csv(folder / "gauges.csv")
    study = rl.Study.from_dict(study_tables(records, leads, **tables), folder)
    (folder / "study.toml").write_text(study.to_toml(folder.resolve()), encoding="utf-8")
    return folder / "study.toml"


def forecast_on_outlook(run, at, outlook, folder, depths):
    """The first lead, with these depths in outlook.csv and nonsense in every later issue."""
    depths = depths.where(outlook.issued <= at.tz_localize(None), 1e9)
    outlook.assign(mm=depths).to_csv(folder / "outlook.csv", index=False)
    return run.forecast(at=at).forecasts[0]

"""Inputs of every size. Each function fills a folder, and a study's gives the study's path."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit
from scipy.signal import lfilter

from riverlens import Study
from riverlens.common.files import csv_text
from riverlens.simulator import simulate_basin, simulate_catchment

_ROOT = Path(__file__).resolve().parents[1]
_DX = _ROOT.parent / "shared/data/radar/scans/dwd-dx-2008-06-02/recipe1_data.zip"
USUAL_YEARS = 3.4  # as long as the Loddon's record


def simulated(folder: Path, years: float) -> Path:
    return simulate_catchment(years).write(folder)


def loddon(folder: Path, **target: Any) -> Path:
    study = Study.load(_ROOT / "examples" / "loddon.toml").to_dict(folder)
    return _write(folder, study | {"target": study["target"] | target})


def twenty_gauges(folder: Path, years: float) -> Path:
    """Four simulated rivers meet above the target. There are 8 flow gauges and 12 of rain."""
    rivers = [simulate_catchment(years, seed) for seed in range(4)]
    target = sum(river.truth.flow.shift(2, fill_value=1) for river in rivers).round(3)
    parts = [
        river.records.drop(columns="rain_coast").add_suffix(f"_{number}")
        for number, river in enumerate(rivers)
    ]
    records = pd.concat([target.rename("flow"), *parts], axis="columns").drop(columns="flow_0")
    return _gauge_study(folder, records)


def quarter_hourly(folder: Path, years: float) -> Path:
    """The simulated river, four times as quick."""
    records = simulate_catchment(4 * years).records
    times = pd.date_range(end=records.index[-1], periods=len(records), freq="15min", name="time")
    return _gauge_study(folder, records.set_axis(times))


def _gauge_study(folder: Path, records: pd.DataFrame) -> Path:
    (folder / "gauges.csv").write_text(csv_text(records.reset_index()))
    kinds = {"flow": {"kind": "flow", "unit": "m3/s"}, "rain": {"kind": "rain", "unit": "mm"}}
    target = {"series": "flow", "leads": ["1h", "3h", "6h", "12h"]}
    target["warnings"] = {"minor": round(float(records.flow.quantile(0.99)))}
    series = {name: {"file": "gauges.csv"} | kinds[name[:4]] for name in records}
    return _write(folder, {"target": target, "series": series})


def basin(folder: Path, years: float, rivers: int = 1, **split: Any) -> Path:
    """Simulated rivers of five sites, side by side."""
    study: dict[str, Any] = {"series": {}, "sites": {}, "split": split}
    records = []
    for number in range(rivers):
        simulated, end = simulate_basin(years, number), f"_{number}"
        own = tomlkit.loads(simulated.write(folder).read_text()).unwrap()
        records.append(simulated.records.add_suffix(end))
        study["target"] = own["target"]
        study["series"] |= {name + end: series for name, series in own["series"].items()}
        for key, site in own["sites"].items():
            names = {"series": site["series"] + end, "inputs": [n + end for n in site["inputs"]]}
            study["sites"][key + end] = site | names | {"name": f"{site['name']} {number}"}
    (folder / "gauges.csv").write_text(csv_text(pd.concat(records, axis=1).reset_index()))
    return _write(folder, study)


def catchments(folder: Path, count: int, model: str) -> Path:
    """Twenty years of days for each: rain, warmth, and the flow that they make."""
    random, days = np.random.default_rng(0), pd.date_range("2000-01-01", "2019-12-31", name="date")
    ids = pd.Index([f"c{number:03}" for number in range(count)], name="gauge_id")
    drains = pd.Series(np.random.default_rng(1).uniform(0.05, 0.4, count), ids, name="drain")
    (folder / "set").mkdir()
    drains.to_csv(folder / "set" / "attributes.csv")
    for catchment, drain in drains.items():
        rain = random.gamma(0.7, 8, len(days)) * (random.random(len(days)) < 0.45)
        warmth = 12 - 8 * np.cos(2 * np.pi * days.day_of_year / 365.25).to_numpy()
        warmth += random.normal(0, 2, len(days))
        flow = lfilter([0, drain], [1, drain - 1], rain * (1 - warmth.clip(0, 25) / 30))
        flow *= random.lognormal(0, 0.05, len(days))
        table = pd.DataFrame({"rain": rain, "warmth": warmth, "streamflow": flow}, days)
        table.round(3).to_csv(folder / "set" / f"{catchment}.csv")
    study = {
        "catchments": {"folder": "set", "layout": "plain", "attributes": ["drain"]},
        "model": {"type": model},
        "target": {"series": "flow"},
        "series": {
            "flow": {"column": "streamflow", "kind": "flow", "unit": "mm/d"},
            "rain": {"kind": "rain", "unit": "mm"},
            "warmth": {"kind": "temperature", "unit": "degC"},
        },
    }
    return _write(folder, study)


def _write(folder: Path, study: dict[str, Any]) -> Path:
    (path := folder / "study.toml").write_text(tomlkit.dumps(study), encoding="utf-8")
    return path


def scans(folder: Path, count: int) -> None:
    """One real scan, stamped anew for every five minutes."""
    with zipfile.ZipFile(_DX) as archive:
        scan = archive.read("raa00-dx_10832-0806021700-tur---bin")
    for time in pd.date_range("2008-06-02", periods=count, freq="5min"):
        (folder / f"{time:%m%d%H%M}").write_bytes(f"DX{time:%d%H%M}".encode() + scan[8:])


def table(rows: int, columns: int = 35) -> tuple[np.ndarray, np.ndarray]:
    """Features, half of them mostly zero as rain is, and a target that a few of them explain."""
    random = np.random.default_rng(0)
    X = random.gamma(1, size=(rows, columns))
    X[:, 1::2] *= random.random((rows, columns // 2)) < 0.2
    return X, X[:, 0] * X[:, 1] + np.sqrt(X[:, :8]).sum(axis=1) + random.normal(0, 0.3, rows)

"""Skill with a weather model's real forecasts of rain and temperature, in a snowy catchment."""

import pandas as pd

import riverlens as rl
from benchmarks.rivers import DATA

LEADS = ["1d", "2d", "3d", "5d"]
# The errors of 0.3.0, and the share of them that is required.
RELEASED, MOST_OF_RELEASE = pd.Series([0.55, 0.62, 0.66, 0.60], [24.0, 48.0, 72.0, 120.0]), 0.95
HELD = 0.85, 0.95


def scores(*, with_forecasts: bool) -> pd.DataFrame:
    """Test RMSE over persistence's, and the share of readings in the 90 % band."""
    weather = {
        "rain": {"column": "rain", "kind": "rain"},
        "temp": {"column": "temp", "kind": "temperature", "unit": "degC"},
    }
    observed = weather | {"flow": {"kind": "flow", "unit": "mm"}}
    series = {name: own | {"file": "quebec.csv.gz"} for name, own in observed.items()}
    issues = {"file": "quebec_forecasts.csv.gz", "issue_column": "issued", "time_column": "time"}
    series |= {f"{name}_ahead": own | issues for name, own in weather.items() if with_forecasts}
    tables = {"target": {"series": "flow", "leads": LEADS}, "series": series}
    tables["split"] = {"test": "2015-01-01", "refit": False}
    test = rl.run(rl.Study.from_dict(tables, DATA / "weather")).hindcast.query("part == 'test'")
    test = test.dropna(subset=["observed", "forecast", "persistence"])
    test = test.eval("ours = (forecast - observed) ** 2\ntheirs = (persistence - observed) ** 2")
    test["held"] = test.observed.between(test.q05, test.q95)
    means = test.groupby("lead_hours")[["ours", "theirs", "held"]].mean()
    return means.eval("error = (ours / theirs) ** 0.5")[["error", "held"]]


def print_quebec() -> bool:
    found = scores(with_forecasts=True).assign(without=scores(with_forecasts=False).error)
    print(found.assign(released=RELEASED).round(3).to_string())
    return bool((found.error <= MOST_OF_RELEASE * RELEASED).all() & found.held.between(*HELD).all())

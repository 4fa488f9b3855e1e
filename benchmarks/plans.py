"""What a tide table and a dam's release add when they are known ahead.

The recorded release stands for the plan, so these are the scores of a plan that was always kept.
"""

import numpy as np
import pandas as pd

from benchmarks.rivers import DATA, River, network_rivers
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.postprocess.calibration import calibrate
from riverlens.records import read_records

LEADS = ["3h", "12h", "24h", "48h"]


def han() -> River:
    """Hourly, at Seoul, from 2017 to 2021."""
    files = (DATA / "raw" / "han" / f"data_{year}.csv.gz" for year in range(2017, 2022))
    table = pd.concat(pd.read_csv(file, index_col=0, parse_dates=True) for file in files)
    names = {"wl_1018680": "level", "tototf": "flow_paldang", "tide_level": "level_tide"}
    return River("han", table[list(names)].rename(columns=names).asfreq("h"), "cm", "2020-01-01")


def ratios(river: River, planned: list[str]) -> pd.Series:
    """Test RMSE over persistence's, by lead in hours."""
    study = river.study(LEADS, split={"test": river.test, "folds": 2, "refit": False})
    series = {
        name: one.model_copy(
            update={
                "known_ahead": name in planned,
                "unit": "m3/s" if one.kind == "flow" else one.unit,
            }
        )
        for name, one in study.series.items()
    }
    study = study.model_copy(update={"series": series})
    dataset, found = build_dataset(study, read_records(study, data=river.table)), {}
    fit = kind_of(study).fit(dataset, in_turn, None)
    hindcast = calibrate(fit, in_turn, for_duty=False).hindcast
    for lead in dataset.leads:
        rows = dataset.rows(dataset.holdout.validation, lead)
        forecasts = hindcast.forecasts[lead][rows], dataset.persistence[rows]
        found[lead / HOUR] = np.divide(
            *np.linalg.norm(forecasts - dataset.observed(lead)[rows], axis=1)
        )
    return pd.Series(found)


def print_plans() -> bool:
    trawool = next(river for river in network_rivers() if river.name == "405201")
    cases = {
        "Han at Seoul": (han(), {"tide": ["level_tide"], "both": ["level_tide", "flow_paldang"]}),
        "Goulburn at Trawool": (trawool, {"Eildon": ["flow_405203"]}),
    }
    met = True
    for name, (river, plans) in cases.items():
        table = pd.DataFrame({k: ratios(river, v) for k, v in ({"none": []} | plans).items()})
        print(f"{name}: test RMSE over persistence's\n{table.round(3).to_string()}", flush=True)
        met &= table.iloc[-1, -1] < table.iloc[-1, 0]
    return bool(met)

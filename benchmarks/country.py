"""A country: 1,000 simulated sites in 200 basins, fitted on a Dask cluster and served together."""

import math
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from riverlens.common.files import csv_text
from riverlens.simulator import simulate_basin

YEARS, LEADS = 0.1, ["6h"]
_BASINS_IN_A_ROW = 14
_STARTS = "Ash Birch Clay Dun Elm Fern Glen Haw Ivy Kirk Lin Moss Nor Oak Pen Red Sal Thorn Wyn Yar"
_ENDS = "burn water beck brook dale mere ley wick well combe"
RIVERS = [start + end for end, start in product(_ENDS.split(), _STARTS.split())]


def write_country(folder: Path, sites: int) -> Path:
    """Each basin has five sites, a file and its own weather. One in eight ends in a flood."""
    study: dict[str, Any] = {"name": "Simulated country", "series": {}, "sites": {}}
    study |= {"target": {"leads": LEADS}, "split": {"folds": 2, "refit": False}}
    for number, river in enumerate(RIVERS[: math.ceil(sites / 5)]):
        simulated, prefix = simulate_basin(YEARS, number), f"{river.lower()}_"
        tables = tomlkit.loads(simulated.write(folder).read_text()).unwrap()
        records = simulated.records
        if number % 8:  # The scripted last storm moves to the middle of the record.
            records = records.apply(np.roll, shift=len(records) // 2)
        (folder / f"{river}.csv").write_text(csv_text(records.add_prefix(prefix).reset_index()))
        for name, series in tables["series"].items():
            study["series"][prefix + name] = series | {"file": f"{river}.csv"}
        offset = np.multiply(divmod(number, _BASINS_IN_A_ROW), (0.5, 0.6))
        for key, site in tables["sites"].items():
            study["sites"][prefix + key] = site | {
                "name": f"{river} at {site['name']}",
                "series": prefix + site["series"],
                "inputs": [prefix + name for name in site["inputs"]],
                "place": (offset + site["place"]).round(2).tolist(),
            }
    study["sites"] = dict(islice(study["sites"].items(), sites))
    (folder / "gauges.csv").unlink()
    (path := folder / "study.toml").write_text(tomlkit.dumps(study), encoding="utf-8")
    return path

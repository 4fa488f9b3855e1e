"""What is pinned of a saved run: its forecasts in sound and in bad conditions, and its tables.

`python pinning.py FOLDER...` writes `pinned.json` into each. Do that once, with the release that
saved the runs, and never again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import riverlens as rl
from riverlens.records import read_records

# The hours for which a gauge has been silent: held, handed over, remembered and forgotten.
SILENCES = (3, 8, 30, 150)


def cases(run):
    """Each case's name, and the arguments of its forecast."""
    study, end = run.study, run.record_end
    values = read_records(study.model_copy(update={"radar": {}})).values
    yield "sound", {}
    yield "sound earlier", {"at": end - pd.Timedelta("2h")}
    yield "sound with rain", {"rain": "30mm in 2h"}
    yield "sound with a deluge", {"rain": "900mm in 3h"}
    for name in study.series:
        for hours in SILENCES:
            dead = values[name].mask(values.index > end - pd.Timedelta(hours=hours))
            yield f"{name} dead for {hours} h", {"at": end, "data": {name: dead}}


def issue(run, arguments):
    try:
        forecasts = run.forecast(**arguments).to_dict()["forecasts"]
    except (rl.InputError, rl.NoForecastError) as error:
        return type(error).__name__
    keys = ("value", "base", "contributions", "quantiles")
    return [{key: one[key] for key in keys} for one in forecasts]


def column_digest(column):
    """A sum that any changed, lost or moved value alters."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(str).fillna("").map(lambda text: sum(text.encode()))
    return float(np.nansum(column.to_numpy(float) * np.linspace(1, 2, len(column))))


def table_digests(run):
    return {
        name: {key: column_digest(column) for key, column in table.items()}
        for name, table in run.tables.items()
    }


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        run = rl.load(folder)
        pinned = {"tables": table_digests(run)}
        if isinstance(run, rl.Run):
            pinned["forecasts"] = {name: issue(run, arguments) for name, arguments in cases(run)}
        (folder / "pinned.json").write_text(json.dumps(pinned) + "\n", encoding="utf-8")

"""Save the runs of the newest format that every later release must open, and pin what they give.

Run `python tests/pinning.py` once, with the release that brings the format. A run's forecasts in
sound and in bad conditions, and digests of its tables, go into its `pinned.json`.
"""

import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from support import simulated_records, write_study

import riverlens as rl
from riverlens.records import read_records
from riverlens.simulator import simulate_basin
from riverlens.storage.manifest import FORMAT_VERSION

RELEASED = Path(__file__).parent / "storage" / "released"
# As little as still gives every table.
SMALL = {
    "split": {"folds": 2, "refit": False},
    "model": {"n_estimators": 2},
    "features": {
        "defaults": False,
        "add": [{"kind": "flow"}, {"kind": "rain", "take": "sum", "windows": ["6h"]}],
    },
    "explain": {"rows": 10, "effects": 1, "floods": 1, "moments": 3, "lime_samples": 100},
}
HOURS = 300
# The hours for which a gauge has been silent: held, handed over, remembered and forgotten.
SILENCES = (3, 8, 30, 150)


def cases(run):
    """Each case's name, and the arguments of its forecast."""
    study, end = run.study, run.record_end
    yield "sound", {}
    yield "sound earlier", {"at": end - pd.Timedelta("2h")}
    yield "sound with rain", {"rain": "30mm in 2h"}
    yield "sound with a deluge", {"rain": "900mm in 3h"}
    if run.feature_set.target_gauge.is_estimated:
        return
    values = read_records(study.model_copy(update={"radar": {}})).values
    for name in filter(values.__contains__, study.series):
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


def ensemble_study(folder):
    """The default model, with a learned rating, a rain forecast and another model's forecasts."""
    records = simulated_records()[["flow", "flow_upstream", "rain_forest"]][-HOURS:]
    records["level"] = (120 + (records.flow / 8) ** 0.45).round(3)
    issued = records.index[::3].repeat(6)
    valid = issued + pd.to_timedelta(np.arange(len(issued)) % 6 + 1, "h")
    series = {}
    for name, source, keys in (
        ("rain_forecast", "rain_forest", {"kind": "rain"}),
        ("agency", "flow", {"forecast_of": "flow"}),
    ):
        values = (0.8 * records[source].reindex(valid)).round(2).to_numpy()
        table = pd.DataFrame({"issued": issued, "valid": valid, "value": values})
        table.dropna().to_csv(folder / f"{name}.csv", index=False)
        series[name] = {"file": f"{name}.csv", "issue_column": "issued"} | keys
    target = {"stage": "level", "warnings": {"minor": 10}}
    return rl.Study.load(write_study(folder, records, series=series, target=target, **SMALL))


def estimator_study(folder):
    records = simulated_records()[["flow", "rain_forest"]][-HOURS:]
    study = rl.Study.load(write_study(folder, records, **SMALL)).to_dict(folder)
    return rl.Study.from_dict(
        study | {"model": {"type": "estimator", "estimator": "Ridge"}}, folder
    )


def basin_study(folder):
    """A creek, its lake, the town below that, and a site without a gauge."""
    tables = tomllib.loads(simulate_basin(0.1, dam=True).write(folder).read_text()) | SMALL
    tables["split"] = SMALL["split"] | {"test": 0.1}  # Transposition needs a month to learn from.
    tables["target"]["leads"] = ["3h"]
    sites = {key: tables["sites"][key] for key in ("stonecreek", "stonelake", "rivermouth")}
    sites["stonecreek"]["area"] = 120
    sites["ford"] = {"area": 140, "inputs": ["rain_alderbrook"]}
    return rl.Study.from_dict(tables | {"sites": sites}, folder)


# Only the kinds of run whose files differ from those of the format before.
STUDIES = {"ensemble": ensemble_study, "estimator": estimator_study, "basin": basin_study}


def pin(folder):
    run = rl.load(folder)
    pinned = {"tables": table_digests(run)}
    if isinstance(run, rl.Run):
        pinned["forecasts"] = {name: issue(run, arguments) for name, arguments in cases(run)}
    (folder / "pinned.json").write_text(json.dumps(pinned) + "\n", encoding="utf-8")


def save_and_pin(home):
    for kind, study_in in STUDIES.items():
        data = home / f"{kind}-data"
        data.mkdir(parents=True)  # It refuses runs that were saved before.
        study = study_in(data)
        (data / "study.toml").unlink()
        run = rl.run(study)
        assert not study.sites or set(run.runs) == set(study.sites), run.failures
        run.save(home / kind)
        for report in sorted((home / kind).rglob("report.html")):
            pin(report.parent)
            report.unlink()


if __name__ == "__main__":
    save_and_pin(Path(sys.argv[1]) if sys.argv[1:] else RELEASED / f"format-{FORMAT_VERSION}")

"""How closely an LSTM's best cell follows soil moisture, on the test years of Caravan."""

from pathlib import Path

import riverlens as rl
from riverlens.report.lstm.probes import estimates

STUDY = Path(__file__).parents[1] / "examples" / "caravan.toml"
REQUIRED = 0.85


def print_probes() -> bool:
    """The example study as it stands, but for the attributions, which no probe depends on."""
    study = rl.Study.load(STUDY)
    brief = study.explain.model_copy(update={"methods": ("saliency",), "days": 12})
    tables = rl.run(study.model_copy(update={"explain": brief})).tables
    rows = estimates(tables["probes"], tables["probe_controls"]).query("series == 'soil_moisture'")
    for column, title in (("correlation", "Monthly means"), ("anomaly_correlation", "Anomalies")):
        table = rows.pivot(index="catchment", columns="probe", values=column)[rows.probe.unique()]
        table.loc["median"] = table.median()
        print(f"{title}\n{table.round(3).to_string()}\n")
    best = rows.correlation[rows.probe == "best_cell"]
    met = len(best) == len(tables["catchments"]) and best.median() >= REQUIRED
    print(f"Best cell: median {best.median():.3f}, target {REQUIRED}" + "  MISSED" * (not met))
    return met

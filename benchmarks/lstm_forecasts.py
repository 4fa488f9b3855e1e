"""The LSTM's forecasts beside the hybrid's: test RMSE over persistence's, and band coverage."""

import numpy as np

import riverlens as rl
from benchmarks.examples import EXAMPLES

HOURLY, DAILY = ("loddon", "severn"), "27034"


def study_of(record: str, model: str) -> rl.Study:
    tables = rl.Study.load(EXAMPLES / f"{record if record in HOURLY else 'britain'}.toml")
    tables = tables.to_dict(EXAMPLES)
    if catchments := tables.pop("catchments", None):
        for series in tables["series"].values():
            series["file"] = f"{catchments['folder']}/{record}.csv"
    split = {"test": tables["split"]["test"], "refit": False}
    explain = {"days": 2} if model == "lstm" else {"rows": 100}
    changes = {"split": split, "model": {"type": model}, "explain": explain}
    return rl.Study.from_dict(tables | changes, EXAMPLES)


def print_row(record: str, run: rl.Run) -> bool:
    test = run.hindcast.query("part == 'test'")
    ratios = run.scores.query("part == 'test' and metric == 'rmse_ratio'").value
    held = test.observed.between(test.q05, test.q95).groupby(test.lead_hours).mean()
    print(
        f"{record:8}{run.study.model.type:8}RMSE ratio by lead {np.round(ratios.to_numpy(), 2)}, "
        f"mean {ratios.mean():.2f}; in the 90 % band {np.round(held.to_numpy(), 2)}",
        flush=True,
    )
    return bool((ratios < 1).all())


def print_forecasts() -> bool:
    """Whether both models beat persistence at every lead."""
    cases = [(record, model) for record in (*HOURLY, DAILY) for model in ("lstm", "hybrid")]
    beaten = [print_row(record, rl.run(study_of(record, model))) for record, model in cases]
    return all(beaten)

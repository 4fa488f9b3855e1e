"""The public functions, each called once in a fresh process that has imported the package."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

import riverlens as rl
from benchmarks.size_inputs import table
from benchmarks.usage import Usage, usage_during

_GRID = {"n_estimators": [25, 50], "max_depth": [4, 8, 16], "min_samples_split": [2, 10]}


def _each(calls: Mapping[str, Callable[[], object]]) -> dict[str, Usage]:
    return {name: usage_during(call) for name, call in calls.items()}


def of_a_run(
    study: Path, folder: Path, log: Path, span: tuple[str, str], copy: Path
) -> dict[str, Usage]:
    """In this order, so the first to need a library, a table or a model pays for loading it."""
    run = rl.load(folder)
    return _each(
        {
            "Study.load": lambda: rl.Study.load(study),
            "load": lambda: rl.load(folder),
            "run.forecast": run.forecast,
            "run.forecast, again": run.forecast,
            "run.explain": run.explain,
            "run.verify": lambda: run.verify(log),
            "replay": lambda: rl.replay(run, *span),
            "run.hindcast": lambda: run.hindcast,
            "run.findings": run.findings,
            "run.report": run.report,
            "run.save": lambda: run.save(copy),
            "compare": lambda: rl.compare({"one": run, "other": run}),
        }
    )


def on_a_frame(years: float) -> dict[str, Usage]:
    """After a small warm-up. SHAP values are of the last ten days, and the rest of every row."""
    _on_a_frame(0.5)
    return _on_a_frame(years)


def _on_a_frame(years: float) -> dict[str, Usage]:
    from riverlens.simulator import simulate_catchment

    frame, runs = simulate_catchment(years).records, []
    leads = ["1h", "3h", "6h", "12h"]
    return _each(
        {
            "fit": lambda: runs.append(rl.fit(frame, "flow", leads)),
            "run.predict": lambda: runs[0].predict(frame),
            "run.traces": lambda: runs[0].traces(frame),
            "run.features": lambda: runs[0].features(frame),
            "run.shap_values": lambda: runs[0].shap_values("6h", frame, start=frame.index[-240]),
            "run.to_xarray": lambda: runs[0].to_xarray(),
        }
    )


def of_a_basin(folder: Path, log: Path) -> dict[str, Usage]:
    """The second forecast finds the models loaded, as a refresh of the live page does."""
    basin = rl.load(folder)
    return _each(
        {
            "basin.forecast": basin.forecast,
            "basin.forecast, again": basin.forecast,
            "basin.explain": basin.explain,
            "basin.verify": lambda: basin.verify(log),
            "basin.hindcast": lambda: basin.hindcast,
            "basin.findings": basin.findings,
            "basin.report": basin.report,
        }
    )


def on_arrays(rows: int) -> dict[str, Usage]:
    """After a small warm-up. Local methods explain 1,000 rows or 24, and the others take all."""
    _on_arrays(50)
    return _on_arrays(rows)


def _on_arrays(rows: int) -> dict[str, Usage]:
    from riverlens import explain, tuning
    from riverlens.forest import ForestRegressor

    (X, y), few = table(rows), slice(24)
    forest = ForestRegressor(50, max_features=1 / 3, min_samples_leaf=5, random_state=0)
    return _each(
        {
            "ForestRegressor.fit": lambda: forest.fit(X, y),
            "ForestRegressor.predict": lambda: forest.predict(X),
            "shap_values": lambda: explain.shap_values(forest, X[:1000]),
            "impurity_importance": lambda: explain.impurity_importance(forest, X),
            "permutation_importance": lambda: explain.permutation_importance(forest, X, y),
            "tornado": lambda: explain.tornado(forest, X),
            "partial_dependence": lambda: explain.partial_dependence(forest, X),
            "joint_dependence": lambda: explain.joint_dependence(forest, X, (0, 1)),
            "accumulated_local_effects": lambda: explain.accumulated_local_effects(forest, X),
            "effect_thresholds": lambda: explain.effect_thresholds(X[:20, 0], y[:20]),
            "lime": lambda: explain.lime(forest, X[few], X),
            "lime_search": lambda: explain.lime_search(forest, X[few], X, bins=(2, 4), widths=[1]),
            "grid_search": lambda: tuning.grid_search(forest, X, y, _GRID),
            "backward_elimination": lambda: tuning.backward_elimination(forest, X, y, drop=0.5),
        }
    )


def on_a_record(years: float) -> dict[str, Usage]:
    """After a small warm-up."""
    _on_a_record(0.5)
    return _on_a_record(years)


def _on_a_record(years: float) -> dict[str, Usage]:
    from riverlens import events
    from riverlens.clock import Clock
    from riverlens.simulator import simulate_basin, simulate_catchment
    from riverlens.study.events import EventSettings

    flow, clock = simulate_catchment(years).records["flow"], Clock(pd.Timedelta("1h"))
    rule = events.learn_event_rule(flow, clock, EventSettings())
    floods = events.find_events(flow, rule)
    return _each(
        {
            "simulate_catchment": lambda: simulate_catchment(years),
            "simulate_basin": lambda: simulate_basin(years),
            "learn_event_rule": lambda: events.learn_event_rule(flow, clock, EventSettings()),
            "find_events": lambda: events.find_events(flow, rule),
            "flow_components": lambda: events.flow_components(flow, rule),
            "flood_phases": lambda: events.flood_phases(flow, floods),
            "event_scores": lambda: events.event_scores(flow, flow.shift(3), floods),
        }
    )

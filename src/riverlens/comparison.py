"""Runs side by side, on the rows that they share."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from riverlens.api import load
from riverlens.common.files import write_atomically, writing
from riverlens.common.tables import at_hand
from riverlens.common.words import list_words
from riverlens.errors import InputError
from riverlens.records.forecasts.given import Outside, read_forecasts
from riverlens.regional.result import RegionalRun
from riverlens.report.comparison import TITLE, SideBySide
from riverlens.report.lstm.wording import series_words
from riverlens.verification.comparing import (
    CLIMATOLOGY,
    PERSISTENCE,
    as_hindcast,
    comparison_floods,
    comparison_scores,
    shared_hindcast,
)
from riverlens.verification.floods import flood_level
from riverlens.workflow.display import Reported
from riverlens.workflow.result import Run

# A correlation, so that a gauge is known in another unit too, and the fault that is named is that.
_SAME_GAUGE = 0.995
_MOST_NAMED = 5
Given: TypeAlias = Run | RegionalRun | Outside


def of_one_catchment(
    runs: Mapping[str, Run | RegionalRun], catchment: str | None
) -> dict[str, Run]:
    """Replace each regional run by its run of that catchment, or of the one that is shared."""
    regions = {name: run for name, run in runs.items() if isinstance(run, RegionalRun)}
    rivers = {name: run for name, run in runs.items() if not isinstance(run, RegionalRun)}
    if catchment is not None and not regions:
        raise InputError(f'No run has catchments to choose "{catchment}" from. Leave it out.')
    if catchment is not None:
        ids = dict.fromkeys(regions, catchment)
    elif rivers:
        ids = {name: _with_same_gauge(name, run, rivers) for name, run in regions.items()}
    else:
        ids = dict.fromkeys(regions, _only_shared_id(regions))
    return {name: rivers[name] if name in rivers else regions[name][ids[name]] for name in runs}


def _only_shared_id(regions: Mapping[str, RegionalRun]) -> str:
    first, *others = regions.values()
    shared = [key for key in first.runs if all(key in other.runs for other in others)]
    if not shared:
        raise InputError(
            f"{list_words(list(regions))} have no catchment's id in common. Give the folder of one "
            "catchment from each, like RUN/catchments/ID."
        )
    if len(shared) > 1:
        raise InputError(f"The runs share {len(shared)} catchments. {_how_to_choose(shared)}")
    return shared[0]


def _with_same_gauge(name: str, region: RegionalRun, rivers: Mapping[str, Run]) -> str:
    river_name, river = next(iter(rivers.items()))
    if "hydrograph" not in river.tables:
        raise InputError(f"{river_name} has no observed flow to be judged by. Leave it out.")
    record = river.tables["hydrograph"].set_index("time").observed
    rows = region.hindcast
    rows = rows[rows.lead_hours == rows.groupby(region.part).lead_hours.transform("min")]
    pairs = rows[["observed"]].assign(river=record.reindex(rows.valid_time).to_numpy())
    likeness = pd.Series(
        {key: both.corr(min_periods=3).iloc[0, 1] for key, both in pairs.groupby(rows[region.part])}
    )
    alike = likeness[likeness >= max(_SAME_GAUGE, likeness.max() - 1e-9)]
    if len(alike) == 1:
        return str(alike.index[0])
    fault = "No catchment" if alike.empty else "More than one catchment"
    raise InputError(
        f"{fault} of {name} has the observations of {river_name} at the times that it judges. "
        + _how_to_choose(list(alike.index) or list(region.runs))
    )


def _how_to_choose(ids: list[str]) -> str:
    listed = ", ".join(ids[:_MOST_NAMED]) + (", ..." if len(ids) > _MOST_NAMED else "")
    return f'Name one with --catchment ID (in Python, catchment="ID"): {listed}'


class Comparison(SideBySide, Reported):
    """What `compare` gives. In each table, persistence is one more run.

    So is climatology, if it beats persistence at some lead.

    `hydrograph` is the first run's record. `revised` counts the rows that were left out because
    the runs disagree on what was observed. Three tables are those of the LSTMs among the runs:
    the seasonal steps of `influence` of each one's leading series, its `probes`, and their means.
    """

    def _repr_html_(self) -> str:
        return self._shown.opening(2)._repr_html_()

    def save(self, path: str | Path) -> Path:
        """Write the page to a .html file, or into a folder as comparison.html."""
        page = comparison_page(Path(path))
        write_atomically(page, self.report())
        return page


def comparison_page(path: Path) -> Path:
    """Where a page would go. Only an earlier comparison is replaced."""
    page = path if path.suffix.lower() in (".html", ".htm") else path / "comparison.html"
    with writing(page):
        if page.exists():
            with page.open(encoding="utf-8", errors="replace") as file:
                opening = file.read(1000)
            if f"<title>{TITLE}" not in opening:
                raise InputError(f"{page} is there already, and is no comparison. Choose another.")
    return page


def compare(
    runs: Sequence[Given] | Mapping[str, Given], *, catchment: str | None = None
) -> Comparison:
    """Score runs side by side, on the rows that all of them forecast out of sample.

    Parameters
    ----------
    runs
        Runs or their folders, as a list or by name. The others are measured against the first.
        Another model's forecasts come as a DataFrame or a file of `issue_time`, `valid_time` and
        `value`, as FEWS XML, or as a dictionary with the settings of a `[series.NAME]`.
    catchment
        The id to take from runs of many catchments. Default: the one that the runs share.

    Returns
    -------
    Comparison
        Their `scores`, `floods` and `hindcast`, and a page to `save`.
    """
    if not isinstance(runs, Sequence | Mapping) or isinstance(runs, str | RegionalRun) or not runs:
        raise InputError('Give the runs as a list, like compare(["one", "other"]).')
    named = dict(runs) if isinstance(runs, Mapping) else dict(zip(_names(runs), runs, strict=True))
    named = {_label(name): run for name, run in named.items()}
    ours = {name: _open(run) for name, run in named.items() if not _is_outside(run)}
    if not ours:
        raise InputError("None of these is a run, which brings the observations. Add one.")
    opened = of_one_catchment(ours, catchment)
    first = next(iter(opened.values()))
    _check_comparable(opened)
    hindcast, revised = shared_hindcast(
        {
            name: opened[name].hindcast if name in opened else _outside_hindcast(name, given, first)
            for name, given in named.items()
        }
    )
    target = first.feature_set.target_gauge
    events = first.events.assign(is_flood=first.events.peak > flood_level(first.tables["periods"]))
    return Comparison(
        target=target,
        clock=first.clock,
        hindcast=hindcast,
        scores=comparison_scores(hindcast, max(run.clock.step for run in opened.values())),
        floods=comparison_floods(hindcast, events, target.scale.floor),
        hydrograph=first.tables["hydrograph"],
        revised=revised,
        influence=_gathered(opened, "influence_seasons"),
        probes=_gathered(opened, "probes"),
        probe_means=_gathered(opened, "probe_means"),
    )


def _is_outside(given: Given) -> bool:
    if isinstance(given, str | Path):
        path = Path(given)  # A glob, or a file that is missing, has only its suffix to go by.
        return path.is_file() or (path.suffix.lower() in (".csv", ".xml") and not path.is_dir())
    return isinstance(given, pd.DataFrame | Mapping) and not isinstance(given, RegionalRun)


def _outside_hindcast(name: str, given: Any, run: Run) -> pd.DataFrame:
    target = run.feature_set.target_gauge
    forecasts = read_forecasts(name, given, target.kind, target.unit, run.clock)
    return as_hindcast(name, forecasts, run.hindcast)


def _open(run: Given) -> Run | RegionalRun:
    if not isinstance(run, Run | RegionalRun | str | Path):
        raise InputError(
            f"{run!r} is no run. Give what `run` returned, a run's folder or a table of forecasts."
        )
    return load(run) if isinstance(run, str | Path) else run


def _gathered(runs: Mapping[str, Run], name: str) -> pd.DataFrame:
    """A table of every run that has it, with the run's name and a `label` for each series."""
    parts = []
    for run_name, run in runs.items():
        if (table := at_hand(run.tables).get(name)) is not None:
            if name == "influence_seasons":
                table = table[table.series == run.tables["influence_summary"].series.iloc[0]]
            labels = table.series.map(partial(series_words, run.study))
            parts.append(table.assign(run=run_name, label=labels))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _label(name: str) -> str:
    return f"{name} (run)" if name in (PERSISTENCE, CLIMATOLOGY) else str(name)


def _names(runs: Sequence[Given]) -> list[str]:
    """A folder's name or a study's title, with more only where two would be alike."""

    def name(run: Given, is_long: bool) -> str:
        if isinstance(run, str | Path):
            return str(run) if is_long else Path(run).resolve().name
        if not isinstance(run, Run | RegionalRun):
            return "outside"
        return f"{run.study.title} ({run.study.model.type})" if is_long else run.study.title

    names = [name(run, False) for run in runs]
    if len(set(names)) < len(names):
        names = [name(run, True) for run in runs]
    return [f"{n}: {each}" if names.count(each) > 1 else each for n, each in enumerate(names, 1)]


def _check_comparable(runs: dict[str, Run]) -> None:
    for name, run in runs.items():
        if "simulation" in at_hand(run.tables):
            raise InputError(f"{name} was simulated as ungauged. Leave it out.")
    units = {name: run.feature_set.target_gauge.unit for name, run in runs.items()}
    if len(stated := [unit for unit in dict.fromkeys(units.values()) if unit]) > 1:
        listed = "; ".join(
            f"{name} is in {unit or 'no stated unit'}" for name, unit in units.items()
        )
        raise InputError(
            f'The runs differ in unit: {listed}. Add convert_to = "{stated[0]}" to the target\'s '
            "series in the other studies, and run those again."
        )

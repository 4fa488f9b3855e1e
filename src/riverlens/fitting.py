"""`riverlens.fit`: from a table of readings to a run, with no study file."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

from riverlens.common.tasks import LocalTasks
from riverlens.errors import InputError, suggest
from riverlens.models.kinds import KINDS, kind_of
from riverlens.radar.reading import read_study
from riverlens.records.frames import as_frame, given_copies, series_tables, zone_of
from riverlens.study import Study
from riverlens.study.estimators import ESTIMATORS, checked_estimator
from riverlens.study.fields import parse_durations
from riverlens.workflow.pipeline import run_on_records
from riverlens.workflow.result import Run

Duration = str | dt.timedelta


def fit(
    data: Any,
    target: str,
    leads: Duration | Sequence[Duration],
    *,
    test: float | str | dt.date | Sequence[str | dt.date] = 0.25,
    model: Any = "ensemble",
    kinds: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    area: float | None = None,
    warnings: Mapping[str, float | str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Fit a model and its traces. Scores, explanations and the report are made when asked for.

    Parameters
    ----------
    data
        A pandas DataFrame or an xarray Dataset, with a column for each series. Times without a
        zone are in UTC.
    target, leads
        The column to forecast, and how far ahead, like ["3h", "6h"]. With [], it is simulated.
    test
        The test period: its first date, [first, last], a final share, or "none".
    model
        A `[model] type` of a study, or any scikit-learn regressor.
    kinds, units
        By column, like {"q": "flow"} and {"q": "m3/s"}. Default: what its name or its `units`
        attribute says.
    area
        The catchment's area in km2.
    warnings
        Warning levels by name, like {"minor": 60}.
    settings
        Any other settings of a study, as nested dictionaries: {"split": {"folds": 3}}.

    Returns
    -------
    Run
        As `run` gives it.
    """
    frame = as_frame(data)
    named = {"kinds": kinds, "units": units, "warnings": warnings, "settings": settings}
    for argument, given in named.items():
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"{argument} must be a dictionary by name, not {given!r}.")
    series: dict[str, Any] = series_tables(frame, str(target), kinds or {}, units or {})
    series[str(target)] |= {} if area is None else {"area": area}
    tables = {
        "timezone": zone_of(frame),
        "target": {"series": str(target), "leads": _leads(leads), "warnings": dict(warnings or {})},
        "series": series,
        "split": {"test": test},
        "model": _model_table(model),
    }
    study = Study.from_dict(_overlaid(tables, settings or {}), source="fit")
    study = kind_of(study).resolve(study)
    values = frame.values[list(series)]
    try:
        records = read_study(study, data=values)
        given = given_copies(study, values)
        return run_on_records(study, records, given, LocalTasks(), defers=True)
    except InputError as error:
        if "[series." not in str(error):
            raise
        hint = 'In fit, a series\' keys go in settings={"series": {NAME: {KEY: VALUE}}}.'
        raise InputError(f"{error} {hint}") from None


def _leads(leads: Any) -> Any:
    """The leads as durations. A bare number is refused, since it could be hours or steps."""
    try:
        return parse_durations(leads if isinstance(leads, Duration | dict) else list(leads))
    except (InputError, TypeError):
        raise InputError(f'leads must be durations, like ["3h", "1d"], not {leads!r}.') from None


def _model_table(model: Any) -> dict[str, Any]:
    if not isinstance(model, str) or model in ESTIMATORS:
        return {"type": "estimator", "estimator": checked_estimator(model)}
    if model.lower() not in KINDS:
        raise InputError(f'model "{model}" is unknown. {suggest(model, [*KINDS, *ESTIMATORS])}')
    return {"type": model}


def _overlaid(tables: Any, more: Any) -> Any:
    if not (isinstance(tables, dict) and isinstance(more, Mapping)):
        return more
    return tables | {key: _overlaid(tables.get(key), value) for key, value in more.items()}

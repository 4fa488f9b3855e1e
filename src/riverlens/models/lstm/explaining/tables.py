"""The tables that come from an LSTM's attributions, which are made a few days at a time."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.common.words import list_words
from riverlens.dataset import Dataset
from riverlens.explain.agreement import as_shares
from riverlens.features import Inputs
from riverlens.models.base import IMPORTANCE_COLUMNS
from riverlens.models.lstm.explaining.influence import (
    agreement_table,
    seasonal_table,
    steps_of_influence,
    wetness_tables,
    yearly_rain,
)
from riverlens.models.lstm.explaining.integrated import Explained, integrated_gradients
from riverlens.models.lstm.explaining.sample import Budget, Period, nested_samples
from riverlens.models.lstm.model import Lstm
from riverlens.numerics.sampling import middles
from riverlens.study.attributions import ATTRIBUTIONS

log = logging.getLogger(__name__)

_MOST_VALUES = 2**19  # in the windows of one task
_MOST_LAG_BINS = 92
_MAP_METHOD, _MAP_DAYS, _MAP_SERIES = "input_x_gradient", 92, 3
_FEWEST_AT_A_LEAD = 12


@dataclass(frozen=True)
class AttributionInputs:
    """What all jobs share. `owners` is features by series: 1 where one is made from the other."""

    lstm: Lstm
    inputs: Inputs
    owners: np.ndarray
    share: float


class AttributionJob(NamedTuple):
    method: str
    rows: np.ndarray
    output: int
    seed: int
    keeps_lags: bool = False


@dataclass(frozen=True)
class AttributionSummary:
    """What is kept of a job's attributions.

    `steps` and `at_edge` are days by series, and `sizes` each feature's absolute sum. `lags` is
    days by series by `lag_bins`. `checks` has the integral's change, gap and points for each day.
    """

    steps: np.ndarray
    at_edge: np.ndarray
    sizes: np.ndarray
    lags: np.ndarray | None
    checks: np.ndarray | None


Done = Sequence[tuple[AttributionJob, AttributionSummary]]


def jobs_for(
    lstm: Lstm, method: str, rows: np.ndarray, output: int, seed: int
) -> list[AttributionJob]:
    """A method's tasks. Each spans the period, so that permutation swaps values among seasons."""
    fitting = _MOST_VALUES // (lstm.window * len(lstm.scaler.series))
    # With at most four, no job is left with the one day that cannot be permuted.
    count = -(-len(rows) // max(min(ATTRIBUTIONS[method].days_a_task, fitting), 4))
    return [
        AttributionJob(method, rows[n::count], output, (seed + n) % 2**32) for n in range(count)
    ]


def lag_bins(window: int) -> np.ndarray:
    """The first lag of each bin of the attribution map."""
    return np.arange(0, window, -(-window // _MOST_LAG_BINS))


def explained_windows(lstm: Lstm, inputs: Inputs, output: int) -> tuple[Explained, np.ndarray]:
    """The baseline has every feature at its mean and, in a forecast, every gauge reporting."""
    windows = lstm.windows(inputs)
    origin = (np.arange(windows.shape[2]) >= len(lstm.scaler.series)).astype(np.float32)
    return Explained(lstm.members, lstm.attributes, output, origin), windows - origin


def attribute(shared: AttributionInputs, job: AttributionJob) -> AttributionSummary:
    from riverlens.models.lstm.explaining import attributions

    given = explained_windows(shared.lstm, shared.inputs[job.rows], job.output)
    checks = None
    if job.method == "integrated_gradients":
        values, start, end, gaps, points = integrated_gradients(*given)
        checks = np.column_stack([end - start, gaps, points])
    elif ATTRIBUTIONS[job.method].takes_seed:
        values = getattr(attributions, job.method)(*given, job.seed)
    else:
        values = getattr(attributions, job.method)(*given)
    values = values[..., : len(shared.owners)]
    by_series = np.abs(values @ shared.owners).transpose(0, 2, 1)
    bins = lag_bins(shared.lstm.window)
    return AttributionSummary(
        *steps_of_influence(by_series, shared.share),
        sizes=np.abs(values).sum(axis=(0, 1), dtype=float),
        lags=np.add.reduceat(by_series[..., ::-1], bins, axis=2) if job.keeps_lags else None,
        checks=checks,
    )


def _jobs(period: Period, lstm: Lstm, budget: Budget) -> list[AttributionJob]:
    """The jobs for every method at the longest lead, GradientSHAP at the others, and the map."""
    dataset = period.dataset
    study = dataset.study
    counts = budget.days(lstm, len(period.rows))
    left_out = [method for method in study.explain.methods if method not in counts]
    if left_out and budget.place == 0:
        log.warning(
            "Explaining these networks by %s would take long, and is left out. To do it all the "
            "same, set days in [explain].",
            list_words(left_out),
        )
    samples = nested_samples(period.rows, period.labels.day_of_year.to_numpy(), counts, study.seed)
    longest = dataset.leads.index(dataset.horizon)
    jobs = []
    for method, rows in reversed(samples.items()):
        jobs += jobs_for(lstm, method, rows, longest, study.seed)
    if (shap := samples.get("gradient_shap")) is not None:
        few = middles(shap, max(len(shap) // len(dataset.leads), _FEWEST_AT_A_LEAD))
        for output in sorted({*range(len(dataset.leads))} - {longest}):
            jobs += jobs_for(lstm, "gradient_shap", few, output, study.seed)
    if budget.is_in_depth and _MAP_METHOD in counts:
        mapped = jobs_for(lstm, _MAP_METHOD, _rows_to_map(period), longest, study.seed)
        jobs += [job._replace(keeps_lags=True) for job in mapped]
    return jobs


def influence_tables(dataset: Dataset, lstm: Lstm, budget: Budget, tasks: TaskMap) -> Tables:
    """The tables of importance and of steps of influence."""
    period = Period.explained(dataset, lstm)
    jobs = _jobs(period, lstm, budget)
    if not jobs:
        return {"importance": _importance(period, [])}
    owners = dataset.feature_set.series_shares()
    shared = AttributionInputs(
        lstm, dataset.inputs, owners.to_numpy(np.float32), budget.settings.influence_share
    )
    done = list(zip(jobs, tasks(attribute, shared, jobs, "Attributing"), strict=True))
    sampled = [(job, result) for job, result in done if not job.keeps_lags]
    main = [
        (job, result) for job, result in sampled if dataset.leads[job.output] == dataset.horizon
    ]
    importance = _importance(period, sampled)
    influence = _influence(period, main, list(owners))
    tables = {"importance": importance, "completeness": _completeness(period, main)}
    if influence.empty:
        return tables
    at_longest = importance[importance.lead_hours == dataset.horizon / HOUR]
    summary = _summary(period, influence, at_longest)
    tables |= {
        "influence": influence.drop(columns="row"),
        "influence_summary": summary,
        "influence_seasons": seasonal_table(influence),
        "influence_agreement": agreement_table(influence),
        "attribution_map": _map(period, done, list(owners), summary.series.unique(), lstm.window),
    }
    return tables | wetness_tables(period, influence, lstm.window)


def _rows_to_map(period: Period) -> np.ndarray:
    """The wettest whole year or, without one, the whole period."""
    rows = period.rows
    years = yearly_rain(period.rain)
    if len(years):
        wettest = rows[period.labels.year[rows] == years.idxmax()]
        rows = wettest if len(wettest) > 1 else rows
    return middles(rows, _MAP_DAYS)


def _importance(period: Period, done: Done) -> pd.DataFrame:
    dataset = period.dataset
    sizes: dict[tuple[int, str], np.ndarray] = {}
    for job, result in done:
        sizes[job.output, job.method] = sizes.get((job.output, job.method), 0) + result.sizes
    rows = [
        (period.part, dataset.leads[output] / HOUR, method, feature.name, name, share * part)
        for (output, method), size in sorted(sizes.items())
        for feature, share in zip(dataset.feature_set.features, as_shares(size), strict=True)
        for name, part in feature.shares.items()
    ]
    table = pd.DataFrame(rows, columns=IMPORTANCE_COLUMNS)
    return table.astype({"lead_hours": float, "share": float}).replace(
        {"method": {"gradient_shap": "shap"}}
    )


def _influence(period: Period, done: Done, names: list[str]) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            {
                "row": np.repeat(job.rows, len(names)),
                "method": job.method,
                "series": np.tile(names, len(job.rows)),
                "steps": result.steps.ravel(),
                "at_edge": result.at_edge.ravel(),
            }
        )
        for job, result in sorted(done, key=lambda pair: [*ATTRIBUTIONS].index(pair[0].method))
    ]
    table = pd.concat(parts).query("steps > 0")
    order = np.lexsort((table.row, pd.factorize(table.method)[0]))
    table = table.iloc[order].reset_index(drop=True)
    table.insert(0, "time", period.labels[table.row])
    return table.assign(lead_hours=period.dataset.horizon / HOUR)


def _summary(period: Period, influence: pd.DataFrame, importance: pd.DataFrame) -> pd.DataFrame:
    """The series that the report speaks of comes first: the rain that matters most."""
    shares = importance.groupby("series").share.sum().sort_values(ascending=False, kind="stable")
    gauges = period.dataset.feature_set.gauges
    order = sorted(shares.index, key=lambda name: gauges[name].kind != "rain")
    order = [*order[:1], *shares.index.drop(order[0])]
    table = influence.groupby(["series", "method"], sort=False).agg(
        days=("steps", "size"), steps=("steps", "median"), at_edge=("at_edge", "mean")
    )
    table = table.reset_index().sort_values(
        "series", key=lambda s: s.map(order.index), kind="stable"
    )
    return table.assign(part=period.part).reset_index(drop=True)


def _completeness(period: Period, done: Done) -> pd.DataFrame:
    """The completeness gaps of integrated gradients, in standard deviations of the output."""
    parts = [
        pd.DataFrame(result.checks, columns=["change", "gap", "points"])
        .astype({"points": int})
        .set_index(period.labels[job.rows].rename("time"))
        for job, result in done
        if result.checks is not None
    ]
    return pd.concat(parts).sort_index().reset_index() if parts else pd.DataFrame()


def _map(
    period: Period, done: Done, names: list[str], ranked: Sequence[str], window: int
) -> pd.DataFrame:
    """Each stretch of lags' share of a series' absolute attribution on each day."""
    bins = lag_bins(window)
    parts = [
        pd.DataFrame(
            {
                "time": period.labels[np.repeat(job.rows, len(bins))],
                "method": job.method,
                "series": name,
                "lag_steps": np.tile(bins, len(job.rows)),
                "share": as_shares(result.lags[:, names.index(name)].astype(float))
                .ravel()
                .round(6),
            }
        )
        for name in ranked[:_MAP_SERIES]
        for job, result in done
        if result.lags is not None
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

"""Skill and bands with rain forecasts that exist only in the test period.

The forecasts are made from the rain that followed, so these figures bound what real ones can give.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.examples import geometric_mean
from benchmarks.skill import Case, build, development_cases, issue_rows, scored_cases
from benchmarks.traces import beside_release, fitted
from riverlens.clock import DAY, HOUR
from riverlens.common.tasks import in_turn
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead, Fit
from riverlens.models.kinds import kind_of
from riverlens.postprocess.hindcast import make_hindcast
from riverlens.records import Outlook
from riverlens.study import SeriesSettings, Study

SCORED = (12 * HOUR, 24 * HOUR)
EVERY, REACH, SIGMA, SHIFT = 6, 30, 0.4, 2
# The record flood is scored with so long after it, and its peak is sought within so many steps.
AFTERMATH, NEAR_PEAK = 45 * DAY, 6
MOST_OF_RELEASE, LEAST_PEAK, MOST_ABROAD, SAVED_ABROAD = 0.8, 0.65, 0.46, 0.15


def with_series(study: Study, name: str, **settings: object) -> Study:
    return study.model_copy(update={"series": study.series | {name: SeriesSettings(**settings)}})


def issues(dataset: Dataset, *, noisy: bool) -> Outlook:
    """Every 6 h of the test period. Noise is a lognormal factor with a mean of 1, and a shift."""
    random, starts = np.random.default_rng(0), np.flatnonzero(dataset.in_test)[::EVERY]
    shifts = random.integers(-SHIFT, SHIFT + 1, (len(starts), 1)) * noisy
    factors = random.lognormal(-(SIGMA**2) / 2, SIGMA, (len(starts), 1)) ** noisy
    rain = np.nan_to_num(np.pad(dataset.catchment_rain, (0, REACH + SHIFT)))
    ahead, issued = np.arange(1, REACH + 1), dataset.inputs.past.times[starts, None]
    rows = {"issued": issued.repeat(REACH), "valid": (issued + 3600 * ahead).ravel(), "span": 3600}
    rows |= {"member": 0, "value": (factors * rain[starts[:, None] + ahead + shifts]).ravel()}
    return Outlook.from_rows(pd.DataFrame(rows), is_depth=True)


def build_with_forecast(case: Case, *, with_area: bool) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        file, last = Path(folder, "ahead.csv"), case.river.table.index[-2]
        file.write_text(f"issued,valid,rain_ahead\n{last},{last + HOUR},0\n")
        ahead = SeriesSettings(file=file, kind="rain", issue_column="issued")
        return build(case, "ensemble", {"rain_ahead": ahead}, with_area=with_area)


def scored_places(case: Case, dataset: Dataset) -> np.ndarray:
    """Among the test's issue times."""
    times = dataset.target.index[issue_rows(dataset)]
    return np.flatnonzero((times < times[0] + AFTERMATH) | (case.group != "record"))


def measures(case: Case, dataset: Dataset, rain: str, forecasts: ByLead) -> Iterator[tuple]:
    """Each lead's error, and the highest forecast near the peak over the peak, 24 h ahead."""
    rows, name = issue_rows(dataset)[scored_places(case, dataset)], (case.group, case.river.name)
    for lead in SCORED:
        observed, now = dataset.observed(lead)[rows], dataset.inputs.last_known[rows]
        ours, theirs = (np.nansum((own - observed) ** 2) for own in (forecasts[lead], now))
        yield *name, lead / HOUR, rain, "rain error", np.sqrt(ours / theirs)
    peak, floor = np.nanargmax(observed), dataset.feature_set.target_gauge.scale.floor
    highest = forecasts[lead][max(peak - NEAR_PEAK, 0) : peak + NEAR_PEAK + 1].max()
    yield *name, lead / HOUR, rain, "peak", (highest - floor) / (observed[peak] - floor)


def results(case: Case, fit: Fit, coverage: list[float]) -> Iterator[tuple]:
    dataset, (forecaster, models, made) = fit.dataset, fitted(fit)
    made = made.take(scored_places(case, dataset))
    for rain in ("none", "perfect", "noisy"):
        outlooks = {} if rain == "none" else {"rain_ahead": issues(dataset, noisy=rain == "noisy")}
        inputs = replace(made.inputs, past=replace(made.inputs.past, outlooks=outlooks))
        hindcast = make_hindcast(dataset, forecaster, models, made._replace(inputs=inputs))
        yield from measures(case, dataset, rain, hindcast.forecasts)
    for lead in SCORED:
        observed, (low, _, high) = dataset.observed(lead)[made.rows], hindcast.bands[lead].T
        coverage.append(np.mean(((low <= observed) & (observed <= high))[~np.isnan(observed)]))


def summary(table: pd.DataFrame) -> pd.DataFrame:
    errors, peaks = (
        table[table.measure == measure].groupby(["group", "situation"], sort=False)
        for measure in ("rain error", "peak")
    )
    columns = ["value", "value_released"]
    found = pd.concat([errors[columns].agg(geometric_mean), peaks[columns].median()], axis=1)
    return found.set_axis(["error", "0.3.0's", "peak", "0.3.0's peak"], axis="columns")


def print_weather(*, development: bool = False, with_area: bool = True) -> bool:
    cases = [case for case in scored_cases() if case.group in ("record", "abroad")]
    rows, coverage = [], list[float]()
    for case in development_cases() if development else cases:
        dataset = build_with_forecast(case, with_area=with_area)
        rows += results(case, kind_of(dataset.study).fit(dataset, in_turn, None), coverage)
    found = summary(beside_release(rows))
    print(
        found.round(3).to_string(),
        f"With noisy rain, in the band: {np.mean(coverage):.1%}",
        sep="\n",
    )
    if development:
        return True
    record, abroad = found.loc["record", "perfect"], found.error["abroad"]
    return bool(
        record.error <= MOST_OF_RELEASE * record["0.3.0's"]
        and record.peak >= LEAST_PEAK
        and abroad.perfect <= MOST_ABROAD
        and abroad.noisy <= (1 - SAVED_ABROAD) * abroad.none
    )

"""The traces on real records: their value, band and chances, beside those of release 0.3.0.

`release-0.3.0.csv` has that release's figures, by the same functions and on the same rows.
Situations are chosen by what was known at the issue time.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.examples import geometric_mean
from benchmarks.skill import Case, build, development_cases, issue_rows, scored_cases
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead, Fit
from riverlens.models.kinds import kind_of
from riverlens.numerics.windows import window_sum
from riverlens.postprocess.calibration import hindsight_of, make_forecaster
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.hindcast import FoldModels, ModelForecasts, make_hindcast

RELEASED = Path(__file__).with_name("release-0.3.0.csv")
KEYS = ["group", "river", "lead_hours", "situation", "measure"]
# The highest interval score over the release's, and the range of coverage.
REQUIRED = {"all": (0.9, 0.86, 0.94), "rain": (0.72, 0.82, 0.95), "record": (0.35, 0.82, 0.95)}
# Warning levels, as quantiles of training.
LEVELS = {"minor": 0.95, "major": 0.995}
LEAST_ROWS, HEAVY_MM, MIDDLING = 3, 15, (0.2, 0.6)


class Read(NamedTuple):
    """What was read from the forecasts of a case's test rows. `bands` have three quantiles."""

    forecasts: ByLead
    bands: ByLead
    crps: ByLead
    chances: dict[str, np.ndarray]


def with_levels(dataset: Dataset) -> Dataset:
    training = dataset.target[dataset.holdout.train]
    levels = {name: float(training.quantile(share)) for name, share in LEVELS.items()}
    target = dataset.study.target.model_copy(update={"warnings": levels})
    return replace(dataset, study=dataset.study.model_copy(update={"target": target}))


def fitted(fit: Fit) -> tuple[Forecaster, FoldModels, ModelForecasts]:
    """As in a run, without the backup and the outages. The forecasts are those of the test."""
    dataset, models = fit.dataset, FoldModels(fit.out_of_fold, None)
    hindsight, train = hindsight_of(dataset, models), dataset.holdout.train
    forecaster = make_forecaster(dataset, hindsight, models[:-1], fit.verified, train)
    return forecaster, models[-1:], hindsight.made.take(issue_rows(dataset))


def measures(case: Case, dataset: Dataset, read: Read) -> Iterator[tuple]:
    """Rows of `KEYS` and a value."""
    rows, name = issue_rows(dataset), (case.group, case.river.name)
    now, target = dataset.inputs.last_known[rows], dataset.target
    is_rising = target.diff().to_numpy()[rows] > 0
    situations = {
        "all": np.ones(len(rows), bool),
        "rain": window_sum(np.nan_to_num(dataset.catchment_rain), 6)[rows] > HEAVY_MM,
        "record": is_rising & (now > target[dataset.holdout.train].max()),
    }
    for lead, forecast in read.forecasts.items():
        observed, (low, _, high) = dataset.observed(lead)[rows], read.bands[lead].T
        ours, theirs = (np.nansum((values - observed) ** 2) for values in (forecast, now))
        yield *name, lead / HOUR, "all", "error", np.sqrt(ours / theirs)
        missed = np.maximum(low - observed, 0) + np.maximum(observed - high, 0)
        scores = {"score": high - low + 20 * missed, "held": missed == 0, "crps": read.crps[lead]}
        for situation, chosen in situations.items() if lead >= 6 * HOUR else ():
            chosen = chosen & ~np.isnan(observed)
            for measure, values in scores.items() if chosen.sum() >= LEAST_ROWS else ():
                yield *name, lead / HOUR, situation, measure, values[chosen].mean()
    highest = dataset.highest_ahead[rows]
    for level, height in dataset.study.target.levels.items():
        below = (now <= height) & ~np.isnan(highest)
        chance, passed = read.chances[level][below], highest[below] > height
        middling = (chance >= MIDDLING[0]) & (chance <= MIDDLING[1])
        sums = {"brier": ((chance - passed) ** 2).sum(), "rows": below.sum()}
        sums |= {"middling": middling.sum(), "said": chance @ middling}
        sums |= {"passed": np.sum(passed & middling)}
        yield from ((*name, 24.0, level, measure, value) for measure, value in sums.items())


def results(case: Case) -> Iterator[tuple]:
    dataset = with_levels(build(case, "ensemble"))
    made = make_hindcast(dataset, *fitted(kind_of(dataset.study).fit(dataset, in_turn, None)))
    return measures(case, dataset, Read(made.forecasts, made.bands, made.crps, made.chances))


def beside_release(rows: list[tuple], file: Path = RELEASED) -> pd.DataFrame:
    ours = pd.DataFrame(rows, columns=[*KEYS, "value"])
    both = ours.merge(pd.read_csv(file, dtype={"river": str}), on=KEYS, suffixes=("", "_released"))
    return both.assign(ratio=both.value / both.value_released)


def band_summary(table: pd.DataFrame) -> pd.DataFrame:
    def by_situation(measure: str, column: str, how: object) -> pd.Series:
        return table[table.measure == measure].groupby("situation")[column].agg(how)

    return pd.DataFrame(
        {
            "score": by_situation("score", "ratio", geometric_mean),
            "crps": by_situation("crps", "ratio", geometric_mean),
            "held": by_situation("held", "value", "mean"),
            "held by 0.3.0": by_situation("held", "value_released", "mean"),
        }
    )


def chance_summary(table: pd.DataFrame) -> pd.DataFrame:
    """Pooled over cases. Chances of 20 to 60 % are `said`, and came true as often as `passed`."""
    sums = table[table.situation.isin(list(LEVELS))].groupby("measure")[["value", "value_released"]]
    sums = sums.sum().set_axis(["now", "0.3.0"], axis="columns").T
    found = sums[["said", "passed"]].div(sums.middling, axis="index")
    return found.assign(brier=sums.brier / sums.rows)


def error_summary(table: pd.DataFrame) -> pd.DataFrame:
    errors = table[table.measure == "error"].groupby("group", sort=False)
    found = errors[["value", "value_released"]].agg(geometric_mean)
    return found.set_axis(["error", "0.3.0"], axis="columns").assign(worst=errors.value.max())


def print_traces(*, development: bool = False) -> bool:
    cases = development_cases() if development else scored_cases()
    table = beside_release([row for case in cases for row in results(case)])
    bands, chances = band_summary(table), chance_summary(table)
    for summary in (error_summary(table), bands, chances):
        print(summary.round(4).to_string(), end="\n\n")
    met = [
        bands.score[name] <= most and least <= bands.held[name] <= fullest
        for name, (most, least, fullest) in REQUIRED.items()
    ]
    is_reliable = abs(chances.said["now"] - chances.passed["now"]) <= 0.1
    return bool(all(met) and is_reliable and chances.brier["now"] <= chances.brier["0.3.0"])

"""Skill, bands and warnings with rain forecasts that exist only in the test period.

The forecasts are made from the rain that followed, so these figures bound what real ones can give.
"""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rivers import River, hourly_rivers, network_rivers
from riverlens.clock import HOUR
from riverlens.dataset import Dataset, build_dataset
from riverlens.postprocess import calibration
from riverlens.postprocess.distribution import chance_within
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.hindcast import FoldModels, Hindcast, distribution_of, make_hindcast
from riverlens.postprocess.weather.replaying import hindcast_with_weather
from riverlens.records import Outlook, read_records
from riverlens.study import SeriesSettings, Study
from riverlens.tasks import in_turn

ABROAD = ("severn", "paute", "hupsel", "dornbirn", "washita")
LEADS, SCORED = ["6h", "12h", "24h"], (12 * HOUR, 24 * HOUR)
# The error with perfect rain, and the share of that with no forecast that noisy rain must save.
REQUIRED = {"record": (0.54, 0.10), "abroad": (0.46, 0.15)}
EVERY, REACH, SIGMA, SHIFT = 6, 30, 0.4, 2
# A flood is warned of while the river has not yet reached this share of its peak.
LEVEL_SHARE = 0.5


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


def fitted(dataset: Dataset) -> tuple[FoldModels, Hindcast, Forecaster]:
    """As in a run, without the backup, the outages and the explanations."""
    fit, train = dataset.study.model.kind.fit(dataset, in_turn, None), dataset.holdout.train
    usual = make_hindcast(dataset, models := FoldModels(fit.out_of_fold, None))
    forecaster = calibration.make_forecaster(dataset, models[:-1], usual, fit.verified, train)
    forecaster = calibration.add_weather(dataset, models[:-1], usual, forecaster, train, in_turn)
    return models[-1:], usual, forecaster


def build(river: River) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        file, last = Path(folder, "ahead.csv"), river.table.index[-2]
        file.write_text(f"issued,valid,rain_ahead\n{last},{last + HOUR},0\n")
        study = river.study(LEADS, split={"test": river.test, "refit": False})
        study = with_series(study, "rain_ahead", file=file, kind="rain", issue_column="issued")
        return build_dataset(study, read_records(study, data=river.table))


def results(river: River) -> Iterator[dict]:
    dataset = build(river)
    models, usual, forecaster = fitted(dataset)
    everyone, test = np.arange(len(dataset.inputs)), dataset.holdout.validation
    for rain in ("none", "perfect", "noisy"):
        outlooks = {} if rain == "none" else {"rain_ahead": issues(dataset, noisy=rain == "noisy")}
        inputs = replace(dataset.inputs, past=replace(dataset.inputs.past, outlooks=outlooks))
        inputs = replace(
            inputs, ages=inputs.ages * (np.array([*dataset.feature_set.gauges]) != "rain_ahead")
        )
        made = hindcast_with_weather(dataset, forecaster, models, usual, inputs, everyone)
        warning = hours_of_warning(dataset, forecaster, made)
        for lead in SCORED:
            rows = dataset.rows(test, lead)
            observed = dataset.observed(lead)[rows]
            band = distribution_of(forecaster, made, inputs, rows, lead).quantiles((0.05, 0.95))
            ours, theirs = (
                np.linalg.norm(values[rows] - observed)
                for values in (made.forecasts[lead], dataset.persistence)
            )
            inside = (band[:, 0] <= observed) & (observed <= band[:, 1])
            yield {
                "river": river.name,
                "rain": rain,
                "lead": lead / HOUR,
                "ratio": ours / theirs,
                "coverage": inside.mean(),
                "coverage_in_rises": inside[
                    np.argsort(dataset.persistence[rows] - observed)[: len(rows) // 20]
                ].mean(),
                "warning": warning,
            }


def hours_of_warning(dataset: Dataset, forecaster: Forecaster, made: Hindcast) -> float:
    """Of unbroken warning before the test's highest flood first passes half its peak."""
    test = dataset.target.where(dataset.holdout.validation).to_numpy()
    peak, level = np.nanargmax(test), LEVEL_SHARE * np.nanmax(test)
    crossing = np.flatnonzero(test[:peak] <= level).max(initial=0) + 1
    rows = np.arange(crossing - 1, crossing - 25, -1)
    rows = rows[: np.argmax(np.append(np.isnan(made.peak[rows]), True))]
    bands = [
        distribution_of(forecaster, made, dataset.inputs, rows, k) for k in (None, *dataset.leads)
    ]
    return float(np.cumprod(chance_within(bands, level) >= dataset.study.duty.warn_at).sum())


def summary(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("rain", sort=False).agg(
        ratio=("ratio", lambda values: np.exp(np.log(values).mean())),
        coverage=("coverage", "mean"),
        coverage_in_rises=("coverage_in_rises", "mean"),
        median_hours_of_warning=("warning", "median"),
    )


def print_weather() -> bool:
    """EVERY_SITE=3 in the environment takes every third site of the network."""
    groups = {
        "abroad": [river for river in hourly_rivers() if river.name in ABROAD],
        "record": network_rivers()[:: int(os.environ.get("EVERY_SITE", "1"))],
    }
    met = True
    for group, rivers in groups.items():
        table = pd.DataFrame(row for river in rivers for row in results(river))
        found, (perfect, saved) = summary(table), REQUIRED[group]
        print(table.pivot_table("ratio", "river", ["rain", "lead"]).round(2).to_string())
        print(f"{group}, {len(rivers)} rivers: perfect {perfect}, noisy {saved:.0%} below none")
        print(found.round(3).to_string(), flush=True)
        met &= found.ratio.perfect <= perfect and 0.85 <= found.coverage.noisy <= 0.95
        met &= found.ratio.noisy <= (1 - saved) * found.ratio.none
    return bool(met)

"""Fitness for duty on real records: the bands beside LightGBM's quantiles, and dead gauges."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.examples import TEST_CASES, Case, build, geometric_mean
from riverlens.clock import HOUR
from riverlens.common.tasks import LocalTasks
from riverlens.models.kinds import kind_of
from riverlens.postprocess.calibration import Calibrated, calibrate
from riverlens.scores import pinball_loss
from riverlens.verification import band_table
from riverlens.verification.duty import outage_table
from riverlens.verification.hindcast import hindcast_table

LEVELS = (0.05, 0.5, 0.95)
COVERAGE = (0.86, 0.94)
LEAST_HIGH_COVERAGE = {"usual": 0.8, "record flood": 0.7}
MOST_PINBALL = {"usual": 0.85, "record flood": 0.55}
OUTAGE_RECORDS = ("loddon", "acheron")


@cache
def fitted(number: int) -> Calibrated:
    """The default model of a test case. The refit for duty has no part in the test."""
    case = TEST_CASES[number]
    dataset = build(replace(case, split=case.split | {"refit": False}))
    return calibrate(kind_of(dataset.study).fit(dataset, LocalTasks(), None), LocalTasks())


def lightgbm_pinball(case: Case) -> dict[float, float]:
    """By lead, on the rows at which the target is known."""
    from lightgbm import LGBMRegressor

    dataset, losses = build(case, "forest"), {}
    X, last_known = dataset.inputs.X, dataset.inputs.last_known
    for lead in dataset.leads:
        train, test = (
            dataset.rows(m, lead) for m in (dataset.holdout.train, dataset.holdout.validation)
        )
        observed, each = dataset.observed(lead), []
        for level in LEVELS:
            # On a busy machine its threads spin, and one is then far faster than two.
            model = LGBMRegressor(
                objective="quantile", alpha=level, n_estimators=200, verbose=-1, n_jobs=1
            )
            model.fit(X[train], (observed - last_known)[train])
            forecast = np.maximum(last_known[test] + model.predict(X[test]), 0)
            each.append(pinball_loss(observed[test], forecast, level))
        losses[lead / HOUR] = float(np.mean(each))
    return losses


def band_scores(number: int) -> pd.DataFrame:
    """By lead. Coverage is of all test rows, and the loss of those that the peer has too."""
    test = hindcast_table(fitted(number)).query("part == 'test'")
    table = band_table(test, 0).pivot(index="lead_hours", columns="situation", values="coverage")
    shared = band_table(test[~test.on_backup], 0).query("situation == 'all'")
    case = TEST_CASES[number]
    return table.assign(pinball=shared.pinball.to_numpy(), group=case.group, record=case.record)


def print_bands() -> bool:
    """Print the tables, and say whether the bands meet their targets."""
    tables = []
    for number, case in enumerate(TEST_CASES):
        table = band_scores(number)
        tables.append(table.assign(pinball=table.pinball / pd.Series(lightgbm_pinball(case))))
    table = pd.concat(tables).reset_index()
    means = {"all": "mean", "high": "mean", "rising": "mean", "pinball": geometric_mean}
    summary = table.groupby("group", sort=False).agg(means)
    print(
        "Share inside the 90 % band, and pinball loss over LightGBM's", summary.round(3), sep="\n"
    )
    print(table.set_index(["group", "record", "lead_hours"]).round(3).to_string())
    return bool(
        COVERAGE[0] <= summary["all"]["usual"] <= COVERAGE[1]
        and (summary.high >= pd.Series(LEAST_HIGH_COVERAGE)).all()
        and (summary.pinball <= pd.Series(MOST_PINBALL)).all()
    )


def print_outages() -> bool:
    """Print what each gauge's loss costs, and say whether persistence is still beaten."""
    rows = []
    for number, case in enumerate(TEST_CASES):
        if case.group == "usual" and case.record in OUTAGE_RECORDS:
            for name in fitted(number).dataset.feature_set.gauges:
                table = outage_table(fitted(number), name)
                rows.append(
                    {
                        "record": case.record,
                        "dead": name,
                        "is_target": name == fitted(number).dataset.feature_set.target,
                        "ratio": geometric_mean(table.rmse / table.persistence_rmse),
                        "with it": geometric_mean(table.usual_rmse / table.persistence_rmse),
                        "coverage": table.coverage.mean(),
                    }
                )
    table = pd.DataFrame(rows)
    print("RMSE over persistence's, as a geometric mean over leads, with one gauge dead")
    print(table.round(3).to_string(index=False))
    return bool((table.ratio[~table.is_target] < 1).all())

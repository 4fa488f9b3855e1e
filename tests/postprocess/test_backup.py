"""A backup beside the old reading that it replaces, on rivers whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from support import hourly, quick_run, showers

from riverlens.features import Scale
from riverlens.postprocess.correction import Estimates, fit_weights

HOURS, DEAD_FROM = 5000, range(3800, 4700, 150)


@pytest.fixture(scope="module")
def brook():
    """Groundwater that wanders over weeks, and that the rain gauge says nothing about."""
    random = np.random.default_rng(0)
    drift = pd.Series(random.normal(size=HOURS)).ewm(span=300).mean().ewm(span=100).mean()
    records = hourly(flow=np.exp(0.6 * drift / drift.std()).to_numpy(), rain=showers(HOURS))
    dead = records.copy()
    for first in DEAD_FROM:
        dead.iloc[first : first + (60 if first < DEAD_FROM[-1] else 250), 0] = np.nan
    return records, quick_run(dead)


def test_with_nothing_to_go_by_the_backup_is_no_worse_than_the_old_reading(brook):
    records, run = brook
    rows = run.hindcast.query("part == 'test' and on_backup")
    ours, stale = [], []
    for first in DEAD_FROM[:-1]:
        for age in (10, 50):
            (one,) = run.forecast(at=records.index[first + age]).forecasts
            truth = records.flow.iloc[first + age + 3]
            ours.append(abs(one.value - truth))
            stale.append(abs(one.persistence - truth))
    assert len(rows)
    assert sum(ours) < 1.15 * sum(stale)


def test_a_reading_older_than_the_history_still_counts_as_in_the_hindcast(brook):
    records, run = brook
    row = run.hindcast.query("on_backup").iloc[-1]
    (one,) = run.forecast(at=row.issue_time).forecasts
    assert row.issue_time.tz_localize(None) - records.index[DEAD_FROM[-1]] > pd.Timedelta("10D")
    assert one.value == pytest.approx(row.forecast, abs=1e-9)
    assert one.base + sum(one.contributions.values()) == pytest.approx(one.value)


def test_the_backup_starts_where_the_main_model_ends(run, river):
    forecaster, values = run.forecasters["verified"], river.loc[:"2024-11-11 06:00"]
    fallback, inputs = forecaster.fallback, run.feature_set.inputs(values, run.clock)
    last = np.flatnonzero(run.feature_set.can_issue(inputs))[-1:]
    model, leads = forecaster.model, forecaster.leads
    joined = fallback.predict(model, inputs, last, fallback.last_observation(inputs, last), leads)
    assert inputs.ages[last, fallback.target] == 6
    for lead, values in model.predict(inputs[last], leads).items():
        assert joined[lead] == pytest.approx(values)


@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_the_weight_is_the_share_of_the_estimated_change_that_comes_true(share):
    random = np.random.default_rng(1)
    reading, change = random.uniform(3, 5, 2000), random.normal(0, 0.5, 2000)
    observed = reading + share * change + random.normal(0, 0.1, 2000)
    evidence = Estimates(reading, reading, reading + change)
    weights = fit_weights(Scale(), 0.1, evidence, observed, np.ones(2000))
    assert weights[0] == pytest.approx(share, abs=0.03)


def test_a_flood_on_a_dry_river_comes_through():
    dry, estimated, flood = np.array([[0.0], [0.5], [100.0]])
    change = Estimates(dry, estimated, flood).terms(Scale(root=True))[0, 0]
    assert change**2 > 0.6 * flood[0]

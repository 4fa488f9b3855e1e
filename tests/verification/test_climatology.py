"""Climatology beside persistence, and the verdict by the better of the two."""

import numpy as np
import pandas as pd
import pytest
from support import hourly

import riverlens as rl

TEST = "2007-01-01"


@pytest.fixture(scope="module")
def flow():
    """A seasonal river that forgets its weather within days, and is higher in the test period."""
    random, days = np.random.default_rng(0), np.arange(2922)
    weather = pd.Series(random.gamma(0.5, 4, len(days))).ewm(alpha=0.3).mean().to_numpy()
    flow = hourly("2001-01-01", "1D", flow=(2 + np.sin(days / 365.25 * 2 * np.pi)) * weather).flow
    return flow.mask(flow.index >= TEST, 1.1 * flow)


@pytest.fixture(scope="module")
def run(flow):
    return rl.fit(flow.to_frame(), "flow", ["1d", "20d"], test=TEST, model="persistence")


def test_it_is_the_monthly_mean_of_training(run, flow):
    from scores.probability import crps_for_ensemble
    from xarray import DataArray

    training = flow[:"2006-12-11"]  # The longest lead keeps it apart from the test.
    rows = run.hindcast.query("part == 'test' and lead_hours == 480")
    months = rows.valid_time.dt.month
    means = training.groupby(training.index.month).mean()[months].to_numpy()
    np.testing.assert_allclose(rows.climatology, means)
    scores = run.scores.query("part == 'test' and lead_hours == 480").set_index("metric")
    assert scores.climatology["rmse"] == pytest.approx(np.mean((rows.observed - means) ** 2) ** 0.5)
    total = sum(
        len(own)
        * crps_for_ensemble(
            DataArray(training[training.index.month == month].to_numpy(), dims="year"),
            DataArray(own.to_numpy(), dims="day"),
            "year",
        )
        for month, own in rows.observed.groupby(months)
    )
    assert scores.climatology["crps"] == pytest.approx(float(total) / len(rows), rel=0.01)


def test_each_lead_is_judged_by_its_better_reference(run):
    assert list(run.tables["fitness"].reference) == ["persistence", "climatology"]
    assert "at 24 h: it does not beat persistence" in run.cautions[0]
    assert "at 20 days: it does not beat climatology" in run.cautions[0]
    assert "against climatology, the monthly mean" in " ".join(run.findings())
    assert "climatology" in set(rl.compare([run]).scores.run)


def test_a_week_ahead_the_ure_claims_no_gain(real_records):
    ure = pd.read_csv(real_records / "daily" / "britain" / "27034.csv")
    run = rl.fit(ure, "discharge_spec", "7d")
    test = run.tables["verdicts"].query("part == 'test'").iloc[0]
    assert test.rmse_ratio_high < 0.9 < 1 < test.reference_ratio_high
    assert "climatology" in " ".join(run.cautions)

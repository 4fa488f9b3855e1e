"""Steps of influence, probes and the budget of days, on numbers whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from riverlens.models.lstm.explaining.influence import (
    SEASON_POINTS,
    agreement_table,
    around_peaks,
    seasonal_curve,
    steps_of_influence,
    store_peaks,
    year_table,
)
from riverlens.models.lstm.explaining.probes import Probe, correlations
from riverlens.models.lstm.explaining.sample import Budget, nested_samples
from riverlens.models.lstm.explaining.tables import jobs_for
from riverlens.study.attributions import ATTRIBUTIONS
from riverlens.study.explain import ExplainSettings

DAYS = pd.date_range("2000-01-01", "2009-12-31")
SEASON = np.cos(2 * np.pi * DAYS.day_of_year.to_numpy() / 365.25)


@pytest.mark.parametrize(("memory", "share"), [(5, 0.9), (30, 0.9), (30, 0.5)])
def test_an_exponential_memory_has_its_closed_form(memory, share):
    signs = np.resize([1, -1], 365)
    steps, at_edge = steps_of_influence(signs * np.exp(-np.arange(365)[::-1] / memory), share)
    assert steps == np.ceil(-memory * np.log(1 - share))
    assert not at_edge


def test_a_spike_on_the_first_day_is_flagged_and_is_no_year_of_influence():
    values = np.exp(-np.arange(365)[::-1] / 5)
    values[0] = 100
    steps, at_edge = steps_of_influence(np.array([values, np.zeros(365)]), 0.9)
    assert steps.tolist() == [12, 0]
    assert at_edge.tolist() == [True, False]


def test_a_seasonal_curve_joins_december_to_january_and_invents_no_season():
    days = DAYS.day_of_year.to_numpy()
    expected = np.cos(2 * np.pi * SEASON_POINTS / 365.25)
    np.testing.assert_allclose(seasonal_curve(days, SEASON), expected, atol=0.025)
    curve = seasonal_curve(days[:90], SEASON[:90])
    assert np.isnan(curve[(SEASON_POINTS > 120) & (SEASON_POINTS < 330)]).all()


def test_methods_are_compared_on_the_days_that_they_share():
    many = pd.DataFrame({"time": DAYS[:9], "method": "saliency", "steps": np.arange(9)})
    few = many[::2].assign(method="ablation", steps=[2, 4, 6, 8, 30])
    (row,) = agreement_table(pd.concat([many, few]).assign(series="rain")).itertuples()
    assert (row.days, row.steps_apart) == (5, 2)
    assert row.correlation == pytest.approx(1)


def test_only_a_whole_year_can_be_the_driest():
    rain = pd.Series(np.select([DAYS.year == 2003, DAYS.year == 2005], [3.0, 1.0], 2), DAYS)[300:]
    influence = pd.DataFrame({"time": rain.index, "method": "m", "series": "s", "steps": 10 * rain})
    years = year_table(influence, rain).set_index("extreme")
    assert years.loc[["wettest", "driest"], ["year", "steps"]].to_numpy().tolist() == [
        [2003, 30],
        [2005, 10],
    ]
    assert 2000 not in set(years.year)


def test_peaks_are_the_large_ones_and_rows_are_placed_around_them():
    store = SEASON + 0.05 * np.sin(np.arange(len(DAYS)))
    peaks = store_peaks(store, 60)
    assert len(peaks) == 9
    near = around_peaks(np.arange(0, 1000, 10), np.array([100, 505]), 20)
    assert near.offset.tolist() == [-20, -10, 0, 10, -15, -5, 5, 15]


def weather(seed):
    noise = lfilter([1], [1, -0.97], np.random.default_rng(seed).normal(size=len(DAYS)))
    return noise / noise.std()


def probe_of(observed):
    return Probe(DAYS.to_numpy(), observed, np.asarray(DAYS.year < 2006))


def test_a_seasonal_cell_correlates_but_not_on_anomalies():
    probe = probe_of(3 * SEASON + weather(0))
    cells = np.column_stack([3 * SEASON + weather(1), probe.observed])
    means = pd.DataFrame(cells, DAYS)["2006":].resample("MS").mean()
    plain = probe.agreement(cells, ~probe.train_mask)
    anomalies = probe.agreement(cells, ~probe.train_mask, on_anomalies=True)
    assert plain[0] == pytest.approx(means.corr().iloc[0, 1])
    assert plain[0] > 0.8
    assert abs(anomalies[0]) < 0.35
    assert anomalies[1] == pytest.approx(1)


def test_nothing_is_chosen_on_the_rows_that_judge():
    store, train_mask = weather(0), np.asarray(DAYS.year < 2006)
    cells = np.column_stack([np.ones(len(DAYS)), weather(1), 0.3 * weather(2) - store])
    probe, other = probe_of(store), probe_of(np.where(train_mask, store, cells[:, 1]))
    best, estimate = probe.best_column(cells)
    assert best == 2
    assert probe.agreement(estimate[:, None], ~train_mask)[0] > 0.9
    np.testing.assert_array_equal(estimate, other.best_column(cells)[1])
    np.testing.assert_array_equal(probe.linear(cells), other.linear(cells))
    assert np.isnan(correlations(cells, store)[0])


def test_the_linear_probe_finds_a_store_that_is_split_among_cells():
    cells = np.column_stack([weather(seed) for seed in range(6)])
    probe = probe_of(5 + cells[:, :4].sum(axis=1))
    np.testing.assert_allclose(probe.linear(cells), probe.observed, atol=0.01)


def networks(window=365, inputs=5):
    members, scaler = (
        [{"head.weight": np.zeros((1, 64))}] * 4,
        SimpleNamespace(series=[0] * inputs),
    )
    return SimpleNamespace(members=members, window=window, scaler=scaler)


def planned(count, lstm=None, **settings):
    ids = [str(n) for n in range(count)]
    portions = [Budget.of(ExplainSettings(**settings), key, ids) for key in ids]
    return pd.DataFrame([p.days(lstm or networks(), 3650) for p in portions]).fillna(0)


@pytest.mark.parametrize("count", [1, 5, 16, 671])
def test_the_costly_methods_have_one_budget_for_any_number_of_catchments(count):
    days = planned(count)
    assert set(days) == set(ATTRIBUTIONS)
    assert (days[:5] >= 12).all(axis=None)
    assert days.ablation.sum() <= 60
    assert days.integrated_gradients.sum() <= 100
    assert (days.gradient_shap >= 12).all()


def test_the_user_can_ask_for_all_days_or_for_one_catchment():
    assert (planned(3, days="all") == 3650).all(axis=None)
    assert planned(16, catchments="7").ablation.tolist() == [0] * 7 + [60] + [0] * 8
    assert "ablation" not in planned(1, networks(window=8760))


def test_samples_are_nested_and_even_over_the_seasons():
    counts = {"a": 1000, "b": 120, "c": 12}
    samples = nested_samples(np.arange(len(DAYS)), DAYS.day_of_year.to_numpy(), counts, 0)
    assert set(samples["c"]) < set(samples["b"]) < set(samples["a"])
    assert sorted(DAYS.month[samples["c"]]) == list(range(1, 13))
    assert DAYS.year[samples["c"]].nunique() > 3


@pytest.mark.parametrize("days", [2, 5, 33, 3650])
@pytest.mark.parametrize("lstm", [networks(), networks(10_000, 200)])
def test_jobs_hold_few_windows_and_always_two_to_permute(days, lstm):
    for method in ("permutation", "integrated_gradients"):
        rows = [job.rows for job in jobs_for(lstm, method, np.arange(days), 0, 0)]
        assert sorted(np.concatenate(rows)) == list(range(days))
        assert all(2 <= len(own) <= (64 if lstm.window == 365 else 4) for own in rows)

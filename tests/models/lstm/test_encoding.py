"""What an LSTM reads and gives, and its contributions against Captum's."""

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import IntegratedGradients
from support import hourly, showers, study_tables

import riverlens as rl
from riverlens.models.kinds import build_dataset
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.learner import LstmModule
from riverlens.models.lstm.network.weights import initial_weights
from riverlens.models.lstm.scaler import Samples, learn_scalers
from riverlens.records import read_records


def problem_of(leads=("1h", "2h"), step="1h", window=None, times=1):
    rain = showers(1200)
    flow = times * (1 + pd.Series(rain).ewm(alpha=0.2).mean().to_numpy())
    records = hourly("2021-01-01", step, flow=flow, rain=rain)
    tables = study_tables(records, leads) | {"model": {"type": "lstm", "window": window}}
    study = rl.Study.from_dict(tables | {"split": {}, "explain": {}})
    return build_dataset(study, read_records(study, data=records))


def lesson_of(dataset):
    observed = {lead: dataset.observed(lead) for lead in dataset.leads}
    return Samples(dataset.feature_set, dataset.inputs, observed, dataset.holdout.train)


@pytest.mark.parametrize(
    ("leads", "step", "window"),
    [((), "1D", "365D"), (("1d",), "1D", "365D"), ((), "1h", "720h"), (("72h",), "1h", "216h")],
)
def test_the_default_window_suits_the_step_and_the_lead(leads, step, window):
    assert problem_of(leads, step).feature_set.window == pd.Timedelta(window)


@pytest.mark.parametrize("window", ["90min", "1h", "1000d"])
def test_a_window_off_the_step_or_out_of_range_is_refused(window):
    with pytest.raises(rl.InputError, match=r"\[model\] window is .* from 2 to 10,000"):
        problem_of(window=window)


@pytest.mark.parametrize("leads", [(), ("1h", "2h")])
def test_perfect_outputs_give_back_the_observations_with_or_without_the_reading(leads):
    dataset = problem_of(leads)
    samples = lesson_of(dataset)
    (scaler,) = learn_scalers([samples])
    targets = scaler.record(samples, np.empty(0), ~samples.train_mask).targets
    observed = np.column_stack(list(samples.observed.values()))
    for last_known in (dataset.inputs.last_known, np.full(len(targets), np.nan)):
        np.testing.assert_allclose(scaler.back(targets, last_known), observed, 1e-5)


def test_forecasts_of_a_brook_and_a_river_look_alike_to_the_network():
    all_samples = [lesson_of(problem_of(times=times)) for times in (1, 1000)]
    brook, river = (
        scaler.record(samples, np.empty(0), ~samples.train_mask)
        for scaler, samples in zip(learn_scalers(all_samples), all_samples, strict=True)
    )
    np.testing.assert_allclose(brook.inputs, river.inputs, atol=1e-5)
    np.testing.assert_allclose(brook.targets, river.targets, atol=1e-5)


def test_a_gauge_hidden_in_training_looks_exactly_like_a_dead_one():
    samples = lesson_of(problem_of())
    (scaler,) = learn_scalers([samples])
    X = samples.inputs.X[100:200]
    batch = np.tile(scaler.sequence(X), (400, 1, 1))
    scaler.hide(batch, np.empty(0), np.random.default_rng(0))
    is_there = batch[..., 3:] == 1  # flow, and rain
    dead = np.where(is_there[..., [0, 0, 1]], X, np.nan)
    np.testing.assert_array_equal(batch, scaler.sequence(dead))
    assert 1 - is_there.mean(axis=(0, 1)) == pytest.approx([0.2, 0.05], abs=0.04)
    assert (~is_there[..., 0]).all(axis=1).any()


def test_contributions_are_captums_integrated_gradients_summed_by_lag():
    dataset = problem_of((), window="10h")
    (scaler,) = learn_scalers([lesson_of(dataset)])
    weights = initial_weights(1, 8, 1, seed=0)
    lstm, inputs = Lstm(scaler, (weights,), np.empty(0, np.float32), 10), dataset.inputs[300:301]
    (ours,) = lstm.attribute(dataset.feature_set, inputs, dataset.leads).values()

    network = LstmModule.from_weights(weights)
    method = IntegratedGradients(lambda windows: network(windows)[:, -1, 0])
    by_lag = method.attribute(torch.tensor(lstm.windows(inputs))).numpy().ravel()[::-1]
    theirs = np.add.reduceat(by_lag, [0, 1, 3, 6]) * scaler.output_spread
    np.testing.assert_allclose(ours.contributions[0], theirs, rtol=1e-3, atol=1e-7)
    terms = lstm.terms(dataset.feature_set).features
    assert [term.name for term in terms][2:] == ["rain sum 3h lag 3h", "rain sum 4h lag 6h"]

"""The six attributions, against Captum on PyTorch's own LSTM."""

import tracemalloc

import numpy as np
import pytest
import torch
from captum import attr
from six_attributions import captum_six, converged_integral, our_six, plain_function

from riverlens.models.lstm.explaining import attributions
from riverlens.models.lstm.explaining.integrated import Explained, integrated_gradients
from riverlens.models.lstm.network.weights import initial_weights
from riverlens.numerics.threads import thread_map

ATTRIBUTES = np.array([0.7, -1.2], np.float32)


def case(days=5, steps=23, inputs=3, cells=7, gain=1.5):
    """Two members with two outputs. Large weights make them far from linear."""
    rng, limit = np.random.default_rng(0), gain / cells**0.5
    shaped = initial_weights(inputs + 2, cells, 2, 0)
    members = [
        {name: rng.uniform(-limit, limit, w.shape).astype(np.float32) for name, w in shaped.items()}
        for _ in range(2)
    ]
    for weights in members:
        weights["lstm.bias_hh_l0"][cells : 2 * cells] += 2  # a long memory
    windows = rng.normal(size=(days, steps, inputs)).astype(np.float32)
    windows[:, ::3, 0] = 0  # replacements that change nothing are skipped
    return Explained(members, ATTRIBUTES, 1), plain_function(members, ATTRIBUTES, 1), windows


@pytest.mark.parametrize("shape", [(5, 23, 3, 7), (35, 4, 1, 1), (2, 3, 40, 33)])
def test_all_six_equal_captums_with_the_same_draws(shape):
    explained, function, windows = case(*shape)
    ours, theirs = our_six(explained, windows, seed=3), captum_six(function, windows, 64, seed=3)
    theirs["integrated_gradients"] = converged_integral(function, windows)
    assert len(ours) == 6
    for name, values in ours.items():
        size = np.abs(theirs[name]).max()
        tolerance = 0.01 * size if name == "integrated_gradients" else 2e-5 * size + 1e-6
        assert size > 1e-3
        np.testing.assert_allclose(values, theirs[name], atol=tolerance, err_msg=name)


def test_a_smooth_integral_takes_one_piece_and_is_captums_with_those_points():
    explained, function, windows = case(gain=0.5)
    baselines = np.full_like(windows, 0.3)
    ours = integrated_gradients(explained, windows, baselines)
    theirs, gaps = attr.IntegratedGradients(function).attribute(
        torch.tensor(windows), torch.tensor(baselines), n_steps=8, return_convergence_delta=True
    )
    assert (ours.points == 8).all()
    np.testing.assert_allclose(ours.values, theirs, atol=1e-6)
    np.testing.assert_allclose(ours.gaps, gaps, atol=2e-6)


def test_a_rough_integral_gets_points_until_its_gap_is_small():
    explained, function, windows = case(gain=3.5)
    ours = integrated_gradients(explained, windows)
    change = (function(torch.tensor(windows)) - function(torch.zeros(windows.shape))).numpy()
    size = np.maximum(np.abs(change), np.abs(ours.values).sum(axis=(1, 2)) / 10)
    assert ours.points.max() > 16
    np.testing.assert_allclose(ours.values.sum(axis=(1, 2)) - ours.gaps, change, atol=1e-4)
    assert (np.abs(ours.gaps) <= 0.011 * size).all()


def test_threads_get_equal_draws_and_leave_the_callers_random_state_alone():
    explained, _, windows = case()
    before = np.random.get_state()[1].copy(), torch.get_rng_state()
    seeds = [1, 2, 1, 2]
    drawn = thread_map(lambda seed: attributions.gradient_shap(explained, windows, seed), seeds, 4)
    attributions.permutation(explained, windows, 1)
    assert np.array_equal(drawn[0], drawn[2])
    assert np.array_equal(drawn[1], drawn[3])
    assert not np.array_equal(drawn[0], drawn[1])
    assert np.array_equal(before[0], np.random.get_state()[1])
    assert torch.equal(before[1], torch.get_rng_state())


def test_windows_are_measured_from_the_origin():
    members, origin = [initial_weights(5, 7, 1, 0)], np.array([0, 1, 1], np.float32)
    windows = case()[2]
    moved, plain = Explained(members, ATTRIBUTES, 0, origin), Explained(members, ATTRIBUTES)
    expected, gradients = plain.with_gradients(windows)
    np.testing.assert_allclose(moved.outputs(windows - origin), expected, atol=1e-6)
    np.testing.assert_allclose(moved.with_gradients(windows - origin)[1], gradients, atol=1e-6)


def test_gradients_keep_the_gates_of_only_a_few_windows():
    explained, _, windows = case(days=3650, steps=30, cells=16)
    explained.with_gradients(windows[:1])
    tracemalloc.start()
    explained.with_gradients(windows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * windows.nbytes  # every window's gates would take 21 times


def test_ten_years_of_integrated_gradients_hold_a_few_copies_of_the_windows():
    explained, _, windows = case(days=3650, steps=30, cells=8, gain=0.5)
    integrated_gradients(explained, windows[:1])
    tracemalloc.start()
    result = integrated_gradients(explained, windows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * windows.nbytes  # the gates at every point of the paths would take 170 times
    assert result.gaps.shape == (3650,)
    assert np.abs(result.gaps).max() < 0.01

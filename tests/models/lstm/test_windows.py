import numpy as np
import pytest
import torch

from riverlens.models.lstm.network.learner import LstmModule
from riverlens.models.lstm.network.weights import highest_outputs, initial_weights
from riverlens.models.lstm.network.windows import shared_outputs, window_outputs, window_states


def case(seed, cells=7, series=3, attributes=2, steps=500):
    rng = np.random.default_rng(seed)
    weights = initial_weights(series + attributes, cells, 2, seed)
    inputs = rng.standard_t(3, (steps, series)).astype(np.float32)
    return weights, inputs, rng.normal(size=attributes).astype(np.float32)


@pytest.mark.parametrize(
    ("cells", "attributes", "window"), [(64, 11, 365), (1, 0, 1), (7, 2, 30), (33, 0, 600)]
)
def test_windows_equal_pytorchs_lstm_from_a_zero_state(cells, attributes, window):
    weights, inputs, own = case(cells, cells, attributes=attributes)
    inputs[100:110, 1] = np.nan
    ends = np.r_[499, 0, 105, 105, np.random.default_rng(0).integers(500, size=33)]
    padded = np.pad(np.nan_to_num(inputs), [(window - 1, 0), (0, 0)])
    padded = np.column_stack([padded, np.tile(own, (len(padded), 1))])
    windows = torch.tensor(np.stack([padded[end : end + window] for end in ends])).double()
    network = LstmModule.from_weights(weights).double()
    with torch.no_grad():
        outputs, (_, (hidden, cell)) = network(windows)[:, -1], network.lstm(windows)
    ours = window_states(weights, inputs, own, ends, window)
    np.testing.assert_allclose(ours[0], hidden[0], atol=1e-5)
    np.testing.assert_allclose(ours[1], cell[0], atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(
        window_outputs(weights, inputs, own, ends, window), outputs, atol=1e-5
    )


def test_a_window_gives_the_same_alone_as_among_others_and_reads_nothing_else():
    weights, inputs, own = case(0, steps=9000)
    together = window_outputs(weights, inputs, own, np.arange(9000), 20)
    for end in (19, 50, 8191, 8192, 8999):
        alone = window_outputs(weights, inputs[end - 19 : end + 1], own, np.array([19]), 20)
        np.testing.assert_array_equal(alone[0], together[end])


def test_no_windows_give_no_rows_and_wrong_ones_are_refused():
    weights, inputs, own = case(0)
    assert window_outputs(weights, inputs, own, np.arange(0), 20).shape == (0, 2)
    for end in (-1, 500):
        with pytest.raises(IndexError):
            window_outputs(weights, inputs, own, np.array([end]), 20)
    with pytest.raises(ValueError, match="attributes"):
        window_outputs(weights, inputs, own[:1], np.array([30]), 20)


def test_the_highest_output_is_reached_when_every_cell_saturates_and_never_passed():
    weights, inputs, own = case(0)
    ends, highest = np.arange(500), highest_outputs(weights)
    assert (window_outputs(weights, 1e6 * inputs, own, ends, 50) <= highest).all()
    gates = np.ones((4, 7), np.float32)
    gates[2] = np.sign(weights["head.weight"][0])
    weights["lstm.bias_ih_l0"] = 100 * gates.ravel()
    reached = window_outputs(weights, inputs, own, ends[-1:], 50)
    assert reached[0, 0] == pytest.approx(highest[0], abs=1e-5)


@pytest.mark.parametrize("cells", [5, 48])
def test_windows_that_share_a_start_give_what_each_gives_alone(cells):
    rng = np.random.default_rng(cells)
    members = [initial_weights(5, cells, 2, seed) for seed in range(2)]
    inputs, attributes = rng.normal(size=(90, 3)), rng.normal(size=2)
    inputs[rng.random(inputs.shape) < 0.1] = np.nan
    ends = rng.permutation(90)
    lengths = 20 - (19 - ends) % 7
    alone = [
        np.mean([window_outputs(w, inputs, attributes, [end], length)[0] for w in members], axis=0)
        for end, length in zip(ends, lengths, strict=True)
    ]
    shared = shared_outputs(members, inputs, attributes, ends, lengths)
    np.testing.assert_allclose(shared, alone, atol=1e-5)

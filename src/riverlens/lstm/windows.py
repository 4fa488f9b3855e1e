"""Run a network at chosen steps, each from its own window and a zero state. Needs no PyTorch.

Overlapping windows read the same steps, so what a step's inputs add to the gates is worked out
once. A block of windows, small enough for the processor's cache, then advances together: one
matrix product and one fused pass over the gates for each step of the window.
"""

import numpy as np
from numba import njit

from riverlens.lstm.weights import Weights

_BLOCK = 48
_ONE, _HALF = np.float32(1), np.float32(0.5)
# tanh(x) = x P(x²) / Q(x²) to single precision, up to where it rounds to 1. Unlike the library's
# tanh, this compiles to vector instructions.
_SATURATED = np.float32(7.90531110763549805)
_P = tuple(
    np.float32(
        [
            -2.76076847742355e-16,
            2.00018790482477e-13,
            -8.60467152213735e-11,
            5.12229709037114e-08,
            1.48572235717979e-05,
            6.37261928875436e-04,
            4.89352455891786e-03,
        ]
    )
)
_Q = tuple(
    np.float32(
        [1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03]
    )
)


def window_outputs(
    weights: Weights, inputs: np.ndarray, attributes: np.ndarray, ends: np.ndarray, window: int
) -> np.ndarray:
    """The outputs, (ends, outputs), on the last step of the windows that end at `ends`."""
    hidden, _ = window_states(weights, inputs, attributes, ends, window)
    outputs = hidden @ weights["head.weight"].T.astype(np.float64) + weights["head.bias"]
    return outputs.astype(np.float32)


def window_states(
    weights: Weights, inputs: np.ndarray, attributes: np.ndarray, ends: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """The hidden and the cell states, each (ends, cells), at the ends of the windows.

    `inputs` is (steps, inputs). A missing value, and a step before the first, reads as 0.
    """
    ends = np.asarray(ends, np.int64)
    if len(ends) and not 0 <= ends.min() <= ends.max() < len(inputs):
        raise IndexError(f"A window ends outside the record's {len(inputs)} steps.")
    of_inputs, of_attributes = np.split(weights["lstm.weight_ih_l0"], [inputs.shape[1]], axis=1)
    constant = of_attributes @ np.asarray(attributes, np.float64)
    constant += weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"]
    recurrent = np.ascontiguousarray(weights["lstm.weight_hh_l0"].T, np.float32)
    hidden, cell = np.empty((2, len(ends), len(recurrent)), np.float32)
    order = np.argsort(ends)
    for first in range(0, len(ends), 1024):
        chosen = order[first : first + 1024]
        steps, starts = _steps_read(ends[chosen], window)
        values = np.where((steps >= 0)[:, None], np.nan_to_num(inputs[steps.clip(0)]), 0)
        drive = (values.astype(np.float64) @ of_inputs.T + constant).astype(np.float32)
        hidden[chosen], cell[chosen] = _run(drive, recurrent, starts, window)
    return hidden, cell


def _steps_read(ends: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps that windows with rising `ends` cover, and where among them each window starts."""
    fresh = np.minimum(np.diff(ends, prepend=ends[0] - window), window)
    stops = np.cumsum(fresh)
    return np.arange(stops[-1]) + np.repeat(ends + 1 - stops, fresh), stops - window


@njit(inline="always", fastmath={"contract"}, error_model="numpy")
def _tanh(x: np.float32) -> np.float32:
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    above = (((((_P[0] * s + _P[1]) * s + _P[2]) * s + _P[3]) * s + _P[4]) * s + _P[5]) * s + _P[6]
    return x * above / (((_Q[0] * s + _Q[1]) * s + _Q[2]) * s + _Q[3])


@njit(inline="always", fastmath={"contract"}, error_model="numpy")
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * _tanh(_HALF * x)


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _run(drive, recurrent, starts, window):
    cells = len(recurrent)
    hidden = np.zeros((len(starts), cells), np.float32)
    cell = np.zeros((len(starts), cells), np.float32)
    for first in range(0, len(starts), _BLOCK):
        h, c = hidden[first : first + _BLOCK], cell[first : first + _BLOCK]
        gates = np.empty((len(h), 4 * cells), np.float32)
        for step in range(window):
            np.dot(h, recurrent, gates)
            for row in range(len(h)):
                at = starts[first + row] + step
                for k in range(cells):
                    i = _sigmoid(gates[row, k] + drive[at, k])
                    f = _sigmoid(gates[row, cells + k] + drive[at, cells + k])
                    g = _tanh(gates[row, 2 * cells + k] + drive[at, 2 * cells + k])
                    o = _sigmoid(gates[row, 3 * cells + k] + drive[at, 3 * cells + k])
                    c[row, k] = f * c[row, k] + i * g
                    h[row, k] = o * _tanh(c[row, k])
    return hidden, cell

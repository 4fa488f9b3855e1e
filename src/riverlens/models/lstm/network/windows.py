"""Run a network at chosen steps, each from its own window and a zero state. Needs no PyTorch.

Windows are read straight from the record, and advance side by side in the processor's cache. The
attributes' part in the gates is worked out once, and only the last state is kept. A window's
result does not depend on which others are run with it.
"""

from collections.abc import Sequence

import numpy as np

from riverlens.models.lstm.network.steps import (
    LANES,
    ROWS_AT_ONCE,
    advance,
    gate_matrix,
    kernel,
    lanes,
)
from riverlens.models.lstm.network.unrolled import Unrolled
from riverlens.models.lstm.network.weights import Weights

_AT_ONCE = 8192


def window_outputs(
    weights: Weights, inputs: np.ndarray, attributes: np.ndarray, ends: np.ndarray, window: int
) -> np.ndarray:
    """The outputs, (ends, outputs), on the last step of the windows that end at `ends`."""
    head = weights["head.weight"].T.astype(float)
    outputs = np.empty((len(ends), head.shape[1]), np.float32)
    for first in range(0, len(ends), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        hidden, _ = window_states(weights, inputs, attributes, ends[some], window)
        outputs[some] = hidden @ head + weights["head.bias"]
    return outputs


def shared_outputs(
    members: Sequence[Weights],
    inputs: np.ndarray,
    attributes: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """The members' mean output for windows of any lengths. Those with one start share a pass."""
    starts, passes = np.unique(ends - lengths + 1, return_inverse=True)
    (count, cells) = members[0]["head.weight"].shape
    longest = lengths.max(initial=0)
    outputs = np.zeros((len(ends), count))
    unrolled = Unrolled(longest, ROWS_AT_ONCE, inputs.shape[1], cells)
    for weights in members:
        matrix = gate_matrix(weights, attributes)
        unrolled.load(np.tile(matrix[:, -1], (ROWS_AT_ONCE, 1)), matrix[:, :-1])
        for first in range(0, len(starts), ROWS_AT_ONCE):
            some = starts.take(range(first, first + ROWS_AT_ONCE), mode="clip")
            places = some + np.arange(longest)[:, None]
            series = np.where((places >= 0)[..., None], inputs.take(places, 0, mode="clip"), 0)
            hidden = unrolled.forward(np.where(np.isfinite(series), series, 0))
            rows = np.flatnonzero(passes // ROWS_AT_ONCE == first // ROWS_AT_ONCE)
            last = hidden[lengths[rows] - 1, passes[rows] - first].astype(float)
            outputs[rows] += last @ weights["head.weight"].T + weights["head.bias"]
    return outputs / len(members)


def window_states(
    weights: Weights, inputs: np.ndarray, attributes: np.ndarray, ends: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """The hidden and the cell states, each (ends, cells), at the ends of the windows.

    `inputs` is (steps, inputs). A missing value, and a step before the first, reads as 0.
    """
    ends = np.asarray(ends, np.int64)
    cells = weights["head.weight"].shape[1]
    matrix = gate_matrix(weights, attributes)
    # The kernel checks no bounds.
    if matrix.shape[1] != cells + inputs.shape[1] + 1:
        raise ValueError("The inputs and attributes are not those that the network takes.")
    if len(ends) and not 0 <= ends.min() <= ends.max() < len(inputs):
        raise IndexError(f"A window ends outside the record's {len(inputs)} steps.")
    values = np.require(inputs, np.float32, ["C", "W"])
    hidden, cell = np.empty((2, len(ends), cells), np.float32)
    block = lanes(matrix.shape[1])
    state = lanes(cells)
    gates = lanes(4 * cells)
    for first in range(0, len(ends), LANES):
        some = slice(first, first + LANES)
        count = len(ends[some])
        state[:] = 0
        block[:-LANES] = 0
        block[-LANES:] = 1
        _run(matrix, values, ends[some], window, block, state, gates)
        hidden[some] = block.reshape(-1, LANES)[:cells, :count].T
        cell[some] = state.reshape(-1, LANES)[:, :count].T
    return hidden, cell


@kernel
def _run(
    matrix: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    window: int,
    block: np.ndarray,
    state: np.ndarray,
    gates: np.ndarray,
) -> None:
    for lag in range(window - 1, -1, -1):
        for lane in range(len(ends)):
            step = ends[lane] - lag
            for column in range(values.shape[1]):
                value = values[step, column] if step >= 0 else np.float32(0)
                block[len(state) + column * LANES + lane] = value if np.isfinite(value) else 0
        advance(matrix, block, state, gates)

"""An LSTM over a batch of whole sequences, and backpropagation through time, in Numba.

Training has few sequences at a time, so here the cells lie side by side in the vector registers.
The weights are packed once for all steps, and the attributes enter as a bias of each sequence.
"""

import numpy as np

from riverlens.models.lstm.network.steps import (
    ONE,
    ROWS_AT_ONCE,
    WIDTH,
    inlined,
    kernel,
    multiply_tile,
    quarters,
    sigmoid,
    tanh,
)


class Unrolled:
    """Room for every step of a batch. Each `forward` overwrites what the last one gave.

    Sequences and cells are padded to whole tiles. The spare cells have no weights, and stay at 0.
    """

    def __init__(self, steps: int, sequences: int, series: int, cells: int) -> None:
        self._sequences, self._cells = sequences, cells
        rows = sequences + -sequences % ROWS_AT_ONCE
        wide = cells + -cells % WIDTH
        # What each step reads: the hidden values of the step before, and then its own series.
        self._reads = np.zeros((steps + 1, rows, wide + series), np.float32)
        self._states = np.zeros((steps + 1, rows, wide), np.float32)
        self._gates = np.zeros((steps, rows, 4 * wide), np.float32)
        self._matrix = np.zeros((4, wide, wide + series), np.float32)
        self._bias = np.zeros((rows, 4 * wide), np.float32)
        self._wide = wide

    def load(self, bias: np.ndarray, matrix: np.ndarray) -> None:
        """Take each sequence's bias, and the gates' weights for the hidden values and series."""
        cells, wide, padded = self._cells, self._wide, self._matrix
        padded[:, :cells, :cells] = matrix[:, :cells].reshape(4, cells, -1)
        padded[:, :cells, wide:] = matrix[:, cells:].reshape(4, cells, -1)
        self._bias.reshape(-1, 4, wide)[: len(bias), :, :cells] = bias.reshape(-1, 4, cells)
        self._panels = _panels(padded.reshape(4 * wide, -1).T)

    def forward(self, series: np.ndarray) -> np.ndarray:
        """The hidden values from a zero state. They and `series` are (steps, sequences, values)."""
        self._reads[:-1, : self._sequences, self._wide :] = series
        _forward(self._panels, self._bias, self._reads, self._states, self._gates)
        return self._reads[1:, : self._sequences, : self._cells]

    def backward(self, of_outputs: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of what `load` took, through the steps from `first` on.

        `of_outputs` is the gradient of the last steps' hidden values. It can be called once.
        """
        sequences, cells, wide = self._sequences, self._cells, self._wide
        spare = (0, 0), (0, self._gates.shape[1] - sequences), (0, wide - cells)
        given = np.pad(of_outputs, spare) if np.any(spare) else np.ascontiguousarray(of_outputs)
        gates = self._gates[first:]
        reads = self._reads[first:-1]
        panels = _panels(self._matrix.reshape(4 * wide, -1)[:, :wide])
        carried = np.zeros_like(self._states[:2])
        bias = np.zeros_like(self._bias)
        _backward(panels, given, self._states[first:], gates, carried[0], carried[1], bias)
        matrix = gates.reshape(-1, 4 * wide).T @ reads.reshape(-1, reads.shape[2])
        matrix = matrix.reshape(4, wide, -1)[:, :cells].reshape(4 * cells, -1)
        bias = bias.reshape(-1, 4, wide)[:sequences, :, :cells].reshape(sequences, -1)
        return bias, np.delete(matrix, np.s_[cells:wide], axis=1)


def _panels(matrix: np.ndarray) -> np.ndarray:
    """The columns in contiguous strips of a tile's width."""
    return np.ascontiguousarray(matrix.reshape(len(matrix), -1, WIDTH).swapaxes(0, 1))


@inlined
def _multiply(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    size = panels.shape[1] * WIDTH
    for n in range(len(panels)):
        for first in range(0, len(rows), ROWS_AT_ONCE):
            multiply_tile(rows, first, panels, n * size, WIDTH, out, n * WIDTH, out.shape[1])


@kernel
def _forward(
    panels: np.ndarray, bias: np.ndarray, reads: np.ndarray, states: np.ndarray, gates: np.ndarray
) -> None:
    for step in range(len(gates)):
        _multiply(reads[step], panels, gates[step])
        for row in range(len(bias)):
            entry, forget, candidate, output = quarters(gates[step, row])
            shifts = quarters(bias[row])
            for gate, shift in ((entry, shifts[0]), (forget, shifts[1]), (output, shifts[3])):
                for k in range(len(gate)):
                    gate[k] = sigmoid(gate[k] + shift[k])
            for k in range(len(candidate)):
                candidate[k] = tanh(candidate[k] + shifts[2][k])
            before, state, hidden = states[step, row], states[step + 1, row], reads[step + 1, row]
            for k in range(len(state)):
                state[k] = forget[k] * before[k] + entry[k] * candidate[k]
            for k in range(len(state)):
                hidden[k] = output[k] * tanh(state[k])


@kernel
def _backward(
    panels: np.ndarray,
    given: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
    of_hidden: np.ndarray,
    of_state: np.ndarray,
    of_bias: np.ndarray,
) -> None:
    """Leaves in `gates` the gradient of what went into each."""
    unscored = len(gates) - len(given)
    for step in range(len(gates) - 1, -1, -1):
        for row in range(len(of_bias)):
            hidden, carried, opened_gates = of_hidden[row], of_state[row], gates[step, row]
            if step >= unscored:
                direct = given[step - unscored, row]
                for k in range(len(hidden)):
                    hidden[k] += direct[k]
            entry, forget, candidate, output = quarters(opened_gates)
            before, state = states[step, row], states[step + 1, row]
            for k in range(len(hidden)):
                shown = tanh(state[k])
                opened = output[k]
                carried[k] += hidden[k] * opened * (ONE - shown * shown)
                output[k] = hidden[k] * shown * opened * (ONE - opened)
            for k in range(len(hidden)):
                taken, offered = entry[k], candidate[k]
                entry[k] = carried[k] * offered * taken * (ONE - taken)
                candidate[k] = carried[k] * taken * (ONE - offered * offered)
            for k in range(len(hidden)):
                kept = forget[k]
                forget[k] = carried[k] * before[k] * kept * (ONE - kept)
                carried[k] *= kept
            total = of_bias[row]
            for k in range(len(opened_gates)):
                total[k] += opened_gates[k]
        _multiply(gates[step], panels, of_hidden)

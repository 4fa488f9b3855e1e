"""An LSTM's last output and its gradient by every input, by backpropagation in Numba.

PyTorch's layer always finds the gradients of the weights too, and takes several times as long.
"""

import numpy as np

from riverlens.models.lstm.network.steps import (
    LANES,
    ONE,
    ROWS_AT_ONCE,
    advance,
    inlined,
    kernel,
    lanes,
    multiply,
    quarters,
    tanh,
)

# Smaller gradients mean nothing, and would sink to the denormal numbers on which processors crawl.
_NEGLIGIBLE = np.float32(1e-25)


def outputs_and_gradients(
    matrix: np.ndarray, head: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`head` times each window's last hidden values, and the gradient of that by the window."""
    _, steps, inputs = windows.shape
    cells = len(head)
    back = np.pad(matrix.T, [(0, -matrix.shape[1] % ROWS_AT_ONCE), (0, 0)]).copy()
    gates = lanes(steps, 4 * cells)
    states = lanes(steps + 1, cells)
    outputs = np.empty(len(windows))
    gradients = np.empty(windows.shape, np.float32)
    for first in range(0, len(windows), LANES):
        some = slice(first, first + LANES)
        count = len(outputs[some])
        values = lanes(steps, inputs)
        block = lanes(matrix.shape[1])
        pull = lanes(len(back))
        used = values.reshape(steps, inputs, LANES)[..., :count].transpose(2, 0, 1)
        used[:] = windows[some]
        block[-LANES:] = 1
        _forward(matrix, values, block, gates, states)
        outputs[some] = head.astype(float) @ block.reshape(-1, LANES)[:cells, :count]
        pull[: cells * LANES] = np.repeat(head, LANES)
        _backward(back, gates, states, pull, lanes(cells), values)
        gradients[some] = used
    return outputs, gradients


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@kernel
def _forward(
    matrix: np.ndarray, values: np.ndarray, block: np.ndarray, gates: np.ndarray, states: np.ndarray
) -> None:
    """Keeps every step's gates and states. The first of `states` is the zero state."""
    for step in range(len(values)):
        _copy(values[step], block[states.shape[1] : -LANES])
        _copy(states[step], states[step + 1])
        advance(matrix, block, states[step + 1], gates[step])


@kernel
def _backward(
    back: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    pull: np.ndarray,
    by_state: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """`pull` is the gradient by a step's block, and `by_state` by its state. Uses up `gates`."""
    for step in range(len(gates) - 1, -1, -1):
        entry, forget, candidate, output = quarters(gates[step])
        before, after = states[step], states[step + 1]
        for k in range(len(after)):
            shown = tanh(after[k])
            o = output[k]
            by_state[k] = _kept(by_state[k] + pull[k] * o * (ONE - shown * shown))
            output[k] = _kept(pull[k] * shown * o * (ONE - o))
        for k in range(len(after)):
            i, g = entry[k], candidate[k]
            entry[k] = by_state[k] * g * i * (ONE - i)
            candidate[k] = by_state[k] * i * (ONE - g * g)
        for k in range(len(after)):
            by_state[k] *= forget[k]
            forget[k] = by_state[k] * before[k] * (ONE - forget[k])
        multiply(back, gates[step], pull)
        _copy(pull[len(after) :], gradients[step])


@inlined
def _kept(gradient: np.float32) -> np.float32:
    return np.float32(0) if abs(gradient) < _NEGLIGIBLE else gradient

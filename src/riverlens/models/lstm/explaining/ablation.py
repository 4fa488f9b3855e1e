"""What an LSTM's last output loses when one value of its window is replaced, for every value.

Nothing before the changed step differs. So the window is run once, its states are stored, and
each changed copy starts from the state just before its change. That halves the steps.
"""

import numpy as np

from riverlens.models.lstm.network.steps import LANES, advance, inlined, kernel, lanes


def replacement_effects(
    matrix: np.ndarray, head: np.ndarray, window: np.ndarray, replacements: np.ndarray
) -> np.ndarray:
    """The output less the output with that one value replaced, in the window's shape."""
    cells = len(head)
    steps, columns = np.divmod(np.flatnonzero(window != replacements), window.shape[1])
    block = lanes(matrix.shape[1])
    block[-LANES:] = 1
    work = block, lanes(cells), lanes(4 * cells)
    stored = np.zeros((len(window) + 1, 2, cells), np.float32)
    _store_states(matrix, window, stored, *work)
    effects = np.zeros(window.shape, np.float32)
    _restart(matrix, head, window, replacements, steps, columns, stored, effects, *work)
    return effects


@inlined
def _in_every_lane(values: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(values)):
        for lane in range(LANES):
            rows[row * LANES + lane] = values[row]


@kernel
def _store_states(
    matrix: np.ndarray,
    window: np.ndarray,
    stored: np.ndarray,
    block: np.ndarray,
    state: np.ndarray,
    gates: np.ndarray,
) -> None:
    """`stored[step]` gets the hidden values and the state before that step."""
    for step in range(len(window)):
        _in_every_lane(window[step], block[len(state) :])
        advance(matrix, block, state, gates)
        for cell in range(stored.shape[2]):
            stored[step + 1, 0, cell] = block[cell * LANES]
            stored[step + 1, 1, cell] = state[cell * LANES]


@kernel
def _restart(
    matrix: np.ndarray,
    head: np.ndarray,
    window: np.ndarray,
    replacements: np.ndarray,
    steps: np.ndarray,
    columns: np.ndarray,
    stored: np.ndarray,
    effects: np.ndarray,
    block: np.ndarray,
    state: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Each lane takes one change. They are in order of time, so neighbours start together."""
    cells = len(head)
    for first in range(0, len(steps), LANES):
        stop = min(first + LANES, len(steps))
        change = first
        _in_every_lane(stored[steps[first], 0], block)
        _in_every_lane(stored[steps[first], 1], state)
        for step in range(steps[first], len(window)):
            _in_every_lane(window[step], block[len(state) :])
            while change < stop and steps[change] == step:
                column = columns[change]
                block[(cells + column) * LANES + change - first] = replacements[step, column]
                change += 1
            advance(matrix, block, state, gates)
        for change in range(first, stop):
            effect = 0.0
            for cell in range(cells):
                effect += head[cell] * (stored[-1, 0, cell] - block[cell * LANES + change - first])
            effects[steps[change], columns[change]] = effect

"""The one number that attributions explain."""

from collections.abc import Sequence

import numpy as np

from riverlens.lstm.gradients import outputs_and_gradients
from riverlens.lstm.restarts import replacement_effects
from riverlens.lstm.steps import gate_matrix
from riverlens.lstm.weights import Weights
from riverlens.lstm.windows import window_outputs


class Explained:
    """The members' mean of one standardised output, on a window's last step, from a zero state.

    Windows are (windows, steps, inputs), with no value missing. They are measured from `origin`,
    which a window of zeros thus stands for. The attributes are held fixed.
    """

    def __init__(
        self,
        members: Sequence[Weights],
        attributes: np.ndarray,
        output: int = 0,
        origin: np.ndarray | None = None,
    ) -> None:
        self._weights, self._attributes, self._output = members, attributes, output
        self._origin, self._members = 0 if origin is None else origin, []
        for weights in members:
            matrix, head = gate_matrix(weights, attributes), weights["head.weight"][output]
            if origin is not None:
                matrix[:, -1] += matrix[:, len(head) : -1] @ origin
            self._members.append((matrix, head / len(members)))
        self._offset = np.mean([weights["head.bias"][output] for weights in members], dtype=float)

    def outputs(self, windows: np.ndarray) -> np.ndarray:
        """By the code that gives the reported ones."""
        steps, length = np.concatenate(windows) + self._origin, windows.shape[1]
        ends = np.arange(length - 1, len(steps), length)
        each = [window_outputs(w, steps, self._attributes, ends, length) for w in self._weights]
        return np.mean(each, axis=0, dtype=float)[:, self._output]

    def with_gradients(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output for each window, and its gradient by each of that window's values."""
        outputs, gradients = np.full(len(windows), self._offset), np.zeros_like(windows)
        for matrix, head in self._members:
            own_outputs, own_gradients = outputs_and_gradients(matrix, head, windows)
            outputs += own_outputs
            gradients += own_gradients
        return outputs, gradients

    def effects(self, windows: np.ndarray, replacements: np.ndarray) -> np.ndarray:
        """What the output loses when each value alone is replaced."""
        effects = np.zeros(windows.shape, np.float32)
        for own, *pair in zip(effects, windows, replacements, strict=True):
            window, instead = (np.ascontiguousarray(each, np.float32) for each in pair)
            for matrix, head in self._members:
                own += replacement_effects(matrix, head, window, instead)
        return effects

"""The one number that attributions explain."""

from collections.abc import Sequence

import numpy as np

from riverlens.lstm.gradients import outputs_and_gradients
from riverlens.lstm.restarts import replacement_effects
from riverlens.lstm.steps import gate_matrix
from riverlens.lstm.weights import Weights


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
        self._members = []
        for weights in members:
            matrix, head = gate_matrix(weights, attributes), weights["head.weight"][output]
            if origin is not None:
                matrix[:, -1] += matrix[:, len(head) : -1] @ origin
            self._members.append((matrix, head / len(members)))
        self._offset = np.mean([weights["head.bias"][output] for weights in members], dtype=float)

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

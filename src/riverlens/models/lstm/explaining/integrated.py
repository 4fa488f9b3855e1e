"""Integrated gradients, for a run's explanations and a forecast's reason. Needs no PyTorch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.models.lstm.explaining.ablation import replacement_effects
from riverlens.models.lstm.explaining.gradients import outputs_and_gradients
from riverlens.models.lstm.network.steps import gate_matrix
from riverlens.models.lstm.network.weights import Weights
from riverlens.models.lstm.network.windows import window_outputs

# The integral is refined until its pieces' completeness gaps add up to less than this share of
# the output's change, or of a tenth of the absolute attributions where they mostly cancel.
GAP_SHARE = 0.01
POINTS, MOST_PIECES = 8, 24
_ROUNDING = 1e-5
_PATH_VALUES = 2**19  # of scaled windows that are held at once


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
        self._origin = 0 if origin is None else origin
        self._members = []
        for weights in members:
            matrix = gate_matrix(weights, attributes)
            head = weights["head.weight"][output]
            if origin is not None:
                matrix[:, -1] += matrix[:, len(head) : -1] @ origin
            self._members.append((matrix, head / len(members)))
        self._offset = np.mean([weights["head.bias"][output] for weights in members], dtype=float)

    def outputs(self, windows: np.ndarray) -> np.ndarray:
        """The output for each window, by the code that gives the reported ones."""
        steps = np.concatenate(windows) + self._origin
        length = windows.shape[1]
        ends = np.arange(length - 1, len(steps), length)
        each = [window_outputs(w, steps, self._attributes, ends, length) for w in self._weights]
        return np.mean(each, axis=0, dtype=float)[:, self._output]

    def with_gradients(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output for each window, and its gradient by each of that window's values."""
        outputs = np.full(len(windows), self._offset)
        gradients = np.zeros_like(windows)
        for matrix, head in self._members:
            member_outputs, member_gradients = outputs_and_gradients(matrix, head, windows)
            outputs += member_outputs
            gradients += member_gradients
        return outputs, gradients

    def effects(self, windows: np.ndarray, replacements: np.ndarray) -> np.ndarray:
        """What the output loses when each value alone is replaced."""
        effects = np.zeros(windows.shape, np.float32)
        for total, *pair in zip(effects, windows, replacements, strict=True):
            window, instead = (np.ascontiguousarray(each, np.float32) for each in pair)
            for matrix, head in self._members:
                total += replacement_effects(matrix, head, window, instead)
        return effects


class Integrated(NamedTuple):
    """Integrated gradients. A window's `values` sum to `end - start + gaps`, from its `points`."""

    values: np.ndarray
    start: np.ndarray
    end: np.ndarray
    gaps: np.ndarray
    points: np.ndarray


def integrated_gradients(
    explained: Explained,
    windows: np.ndarray,
    baselines: np.ndarray | None = None,
    *,
    points: int = POINTS,
) -> Integrated:
    """The gradient's integral along the straight path from the baseline, times that distance.

    A trained network's output can jump within a hundredth of the path, which a single rule needs
    hundreds of points for. So the path is cut into pieces of so many Gauss-Legendre `points`,
    and the piece with the largest completeness gap is halved until the gaps are small.
    """
    windows = np.asarray(windows, np.float32)
    origins = np.zeros_like(windows) if baselines is None else np.asarray(baselines, np.float32)
    before, after = explained.outputs(np.concatenate([origins, windows])).reshape(2, -1)
    paths = [[whole] for whole in _integrate(explained, points, origins, windows, before, after)]
    while rough := [path for path in paths if _is_rough(path)]:
        worst = [path.pop(int(np.argmax([abs(piece.gap) for piece in path]))) for path in rough]
        first, last, start, end, *_ = map(np.array, zip(*worst, strict=True))
        middle = (first + last) / 2
        between = explained.outputs(middle)
        both = (first, middle), (middle, last), (start, between), (between, end)
        halves = _integrate(explained, points, *map(np.concatenate, both))
        for number, path in enumerate(rough):
            path += halves[number :: len(rough)]
    values = np.array([sum(piece.values for piece in path) for path in paths])
    gaps = values.sum(axis=(1, 2), dtype=float) - (after - before)
    return Integrated(values, before, after, gaps, points * np.array([*map(len, paths)]))


class _Piece(NamedTuple):
    """A stretch of the path between two windows, the outputs there, and its integral."""

    first: np.ndarray
    last: np.ndarray
    start: float
    end: float
    values: np.ndarray

    @property
    def gap(self) -> float:
        return float(self.values.sum(dtype=float) - (self.end - self.start))


def _integrate(
    explained: Explained, points: int, first: np.ndarray, last: np.ndarray, *outputs: np.ndarray
) -> list[_Piece]:
    """A piece from each `first` window to each `last`, given the `outputs` at both."""
    way = last - first
    places, weights = np.polynomial.legendre.leggauss(points)
    along = ((places + 1) / 2).astype(np.float32)[:, None, None]
    values = np.empty_like(way)
    at_once = max(_PATH_VALUES // (points * way[0].size), 1)
    for start in range(0, len(way), at_once):
        some = slice(start, start + at_once)
        path = first[some, None] + along * way[some, None]
        _, gradients = explained.with_gradients(path.reshape(-1, *way.shape[1:]))
        values[some] = way[some] * np.einsum(
            "p,wpsi->wsi", weights / 2, gradients.reshape(path.shape)
        )
    return [_Piece(*parts) for parts in zip(first, last, *outputs, values, strict=True)]


def _is_rough(path: list[_Piece]) -> bool:
    change = abs(sum(piece.end - piece.start for piece in path))
    size = max(change, np.abs(sum(piece.values for piece in path)).sum() / 10)
    gaps = sum(abs(piece.gap) for piece in path)
    return len(path) < MOST_PIECES and gaps > GAP_SHARE * size + _ROUNDING

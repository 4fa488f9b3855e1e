"""Six ways to share an LSTM's output among the values of its window.

Each takes standardised windows, (windows, steps, inputs), and gives attributions of that shape.
The baseline is zeros: every input at its mean. Captum computes the four that use gradients. The
other two restart from stored states, and equal Captum's.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from captum.attr import GradientShap, InputXGradient, IntegratedGradients, Saliency

from riverlens.lstm.explained import Explained

SHAP_SAMPLES = 5
# The integral is refined until its pieces' completeness gaps add up to less than this share of
# the output's change, or of a tenth of the absolute attributions where they mostly cancel.
GAP_SHARE = 0.01
POINTS, MOST_PIECES = 8, 24
_ROUNDING = 1e-5
_PATH_VALUES = 2**21  # of scaled windows that are held at once
_GLOBAL_DRAWS = threading.Lock()


class Integrated(NamedTuple):
    """For each window, `values` sum to `end - start + gaps`, and took so many `points`."""

    values: np.ndarray
    start: np.ndarray
    end: np.ndarray
    gaps: np.ndarray
    points: np.ndarray


def saliency(explained: Explained, windows: np.ndarray) -> np.ndarray:
    """The gradient's absolute value."""
    return _array(Saliency(_function(explained)).attribute(_tensor(windows)))


def input_x_gradient(explained: Explained, windows: np.ndarray) -> np.ndarray:
    return _array(InputXGradient(_function(explained)).attribute(_tensor(windows)))


def integrated_gradients(
    explained: Explained, windows: np.ndarray, baselines: np.ndarray | None = None
) -> Integrated:
    """The gradient's integral along the straight path from the baseline, times that distance.

    A trained network's output can jump within a hundredth of the path, which a single rule needs
    hundreds of points for. So the path is cut into pieces of `POINTS` Gauss-Legendre points each,
    and the piece with the largest completeness gap is halved until the gaps are small.
    """
    windows = np.asarray(windows, np.float32)
    origins = np.zeros_like(windows) if baselines is None else np.asarray(baselines, np.float32)
    ends = explained.outputs(np.concatenate([origins, windows])).reshape(2, -1)
    paths = [[whole] for whole in _integrate(explained, origins, windows, *ends)]
    while rough := [path for path in paths if _is_rough(path)]:
        worst = [path.pop(int(np.argmax([abs(piece.gap) for piece in path]))) for path in rough]
        first, last, start, end, *_ = map(np.array, zip(*worst, strict=True))
        middle = (first + last) / 2
        between = explained.outputs(middle)
        both = (first, middle), (middle, last), (start, between), (between, end)
        halves = _integrate(explained, *map(np.concatenate, both))
        for number, path in enumerate(rough):
            path += halves[number :: len(rough)]
    values = np.array([sum(piece.values for piece in path) for path in paths])
    gaps = values.sum(axis=(1, 2), dtype=float) - (ends[1] - ends[0])
    return Integrated(values, ends[0], ends[1], gaps, POINTS * np.array([*map(len, paths)]))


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


def _integrate(explained: Explained, *bounds: np.ndarray) -> list[_Piece]:
    first, last = bounds[:2]
    at_once = max(_PATH_VALUES // first[0].size, len(first))
    values = IntegratedGradients(_function(explained)).attribute(
        _tensor(last), torch.tensor(first), n_steps=POINTS, internal_batch_size=at_once
    )
    return [_Piece(*parts) for parts in zip(*bounds, _array(values), strict=True)]


def _is_rough(path: list[_Piece]) -> bool:
    change = abs(sum(piece.end - piece.start for piece in path))
    size = max(change, np.abs(sum(piece.values for piece in path)).sum() / 10)
    gaps = sum(abs(piece.gap) for piece in path)
    return len(path) < MOST_PIECES and gaps > GAP_SHARE * size + _ROUNDING


def gradient_shap(explained: Explained, windows: np.ndarray, seed: int) -> np.ndarray:
    """Input times gradient, averaged over random points between the baseline and the input."""
    method, baseline = GradientShap(_function(explained)), torch.zeros(1, *windows.shape[1:])
    with _seeded(seed):
        return _array(method.attribute(_tensor(windows), baseline, n_samples=SHAP_SAMPLES))


def ablation(explained: Explained, windows: np.ndarray) -> np.ndarray:
    """What the output loses when one value is set to the baseline."""
    return explained.effects(windows, np.zeros_like(windows))


def permutation(explained: Explained, windows: np.ndarray, seed: int) -> np.ndarray:
    """What the output loses when one value is swapped for another window's at the same place."""
    return explained.effects(windows, shuffled(windows, seed))


def shuffled(windows: np.ndarray, seed: int) -> np.ndarray:
    """Each place shuffled among the windows, as Captum does after `torch.manual_seed(seed)`."""
    if len(windows) < 2:
        raise ValueError("Permutation needs at least two windows.")
    generator, unmoved = torch.Generator().manual_seed(seed), torch.arange(len(windows))
    orders: list[torch.Tensor] = []
    while len(orders) < windows[0].size:
        order = torch.randperm(len(windows), generator=generator)
        if not torch.equal(order, unmoved):
            orders.append(order)
    donors = torch.stack(orders, dim=1).numpy().reshape(windows.shape)
    return np.take_along_axis(windows, donors, axis=0)


class _Output(torch.autograd.Function):
    """Shows PyTorch, and so Captum, the output and the gradient that the kernels find."""

    @staticmethod
    def forward(context: Any, explained: Explained, windows: torch.Tensor) -> torch.Tensor:
        outputs, gradients = explained.with_gradients(_array(windows))
        context.save_for_backward(torch.from_numpy(gradients))
        return torch.tensor(outputs, dtype=windows.dtype)

    @staticmethod
    def backward(context: Any, *by_output: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, by_output[0][:, None, None] * context.saved_tensors[0]


def _function(explained: Explained) -> Callable[[torch.Tensor], torch.Tensor]:
    return partial(_Output.apply, explained)


def _tensor(windows: np.ndarray) -> torch.Tensor:
    return torch.tensor(windows, dtype=torch.float32, requires_grad=True)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().numpy()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Captum draws from the global generators, which threads share and callers may rely on."""
    with _GLOBAL_DRAWS, torch.random.fork_rng(devices=[]):
        before = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(before)

"""Five ways to share an LSTM's output among the values of its window. `integrated` has a sixth.

Each takes standardised windows, (windows, steps, inputs), and gives attributions of that shape.
The baseline is zeros: every input at its mean. Captum computes the three that use gradients. The
other two restart from stored states, and equal Captum's.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from captum.attr import GradientShap, InputXGradient, Saliency

from riverlens.models.lstm.explaining.integrated import Explained

SHAP_SAMPLES = 5
_GLOBAL_DRAWS = threading.Lock()


def saliency(explained: Explained, windows: np.ndarray) -> np.ndarray:
    """The gradient's absolute value."""
    return _array(Saliency(_function(explained)).attribute(_tensor(windows)))


def input_x_gradient(explained: Explained, windows: np.ndarray) -> np.ndarray:
    return _array(InputXGradient(_function(explained)).attribute(_tensor(windows)))


def gradient_shap(explained: Explained, windows: np.ndarray, seed: int) -> np.ndarray:
    """Input times gradient, averaged over random points between the baseline and the input."""
    method = GradientShap(_function(explained))
    baseline = torch.zeros(1, *windows.shape[1:])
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
    generator = torch.Generator().manual_seed(seed)
    unmoved = torch.arange(len(windows))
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

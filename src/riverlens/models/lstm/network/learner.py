"""One network in PyTorch, under AdamW, and the running average of its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import nn
from torch.optim.adamw import adamw

from riverlens.models.lstm.network.batches import Batch
from riverlens.models.lstm.network.weights import Weights

LARGEST_GRADIENT = 1.0
BETAS = (0.9, 0.99)


class Network(nn.Module):
    """Inputs and outputs are standardised. A catchment's attributes are the last inputs."""

    def __init__(self, inputs: int, cells: int, outputs: int = 1) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, cells, batch_first=True)
        self.head = nn.Linear(cells, outputs)

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """A network that holds a copy of the weights."""
        outputs, cells = weights["head.weight"].shape
        # On the meta device nothing is drawn from the global random state.
        with torch.device("meta"):
            network = cls(weights["lstm.weight_ih_l0"].shape[1], cells, outputs)
        tensors = {name: torch.tensor(values) for name, values in weights.items()}
        network.load_state_dict(tensors, assign=True)
        return network.eval()

    def weights(self) -> Weights:
        """A copy of the weights as they are now."""
        return {name: values.cpu().numpy().copy() for name, values in self.state_dict().items()}

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        """From (sequences, steps, inputs) to (sequences, steps, outputs), from a zero state."""
        return self.head(self.lstm(sequences)[0])


@contextmanager
def one_fast_thread() -> Iterator[None]:
    """Sums keep one order on any number of cores, and fading gradients cost no extra time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def starting_arrays(weights: Weights) -> dict[str, Weights]:
    """The state of a `Learner` before its first update."""
    zeros = {name: np.zeros_like(values) for name, values in weights.items()}
    return {"weights": weights, "average": weights, "momentum": zeros, "variance": zeros}


class Learner:
    """Works on a GPU when there is one. It draws only from the generator that it is given."""

    def __init__(self, arrays: dict[str, Weights], dropout: float, weight_decay: float) -> None:
        self._dropout, self._weight_decay = dropout, weight_decay
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        # cuDNN gives gradients only in training mode.
        self._network = Network.from_weights(arrays["weights"]).to(self._device).train()
        self._average = Network.from_weights(arrays["average"]).to(self._device)
        self._names = list(self._network.state_dict())
        self._momentum, self._variance = (
            [self._tensor(arrays[group][name]) for name in self._names]
            for group in ("momentum", "variance")
        )

    def arrays(self) -> dict[str, Weights]:
        """A copy of its state, from which another learner would go on alike."""
        moments = {"momentum": self._momentum, "variance": self._variance}
        return {"weights": self._network.weights(), "average": self._average.weights()} | {
            group: {n: t.cpu().numpy().copy() for n, t in zip(self._names, tensors, strict=True)}
            for group, tensors in moments.items()
        }

    def learn(
        self, batch: Batch, done: int, rate: float, rng: np.random.Generator
    ) -> tuple[float, int]:
        """Make the update that follows `done` others. Gives what `errors` gives, before it."""
        errors, count = self._errors(self._network, batch, rng)
        parameters: list[torch.Tensor] = list(self._network.parameters())
        gradients = list(torch.autograd.grad(errors / max(count, 1), parameters))
        with torch.no_grad():
            norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
            shrink = (LARGEST_GRADIENT / norm).clamp(max=1)
            # The function, since the optimiser class takes seconds to import PyTorch's compiler.
            adamw(
                parameters,
                [gradient * shrink for gradient in gradients],
                self._momentum,
                self._variance,
                [],
                [torch.tensor(float(done)) for _ in parameters],
                foreach=False,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
            # The average looks back over about a tenth of the updates so far.
            for mean, value in zip(self._average.parameters(), parameters, strict=True):
                mean.lerp_(value, 10 / (done + 10))
        return errors.item(), count

    def errors(self, batch: Batch) -> tuple[float, int]:
        """The averaged network's sum of weighted squared errors, and the number of targets."""
        with torch.no_grad():
            errors, count = self._errors(self._average, batch)
        return errors.item(), count

    def _errors(
        self, network: Network, batch: Batch, rng: np.random.Generator | None = None
    ) -> tuple[torch.Tensor, int]:
        """With a generator, cells drop out."""
        is_known = np.isfinite(batch.targets)
        first = int(is_known.any(axis=(0, 2)).argmax())
        hidden = network.lstm(self._tensor(batch.inputs))[0][:, first:]
        if rng is not None:
            is_kept = rng.random(hidden.shape, np.float32) >= self._dropout
            hidden = hidden * self._tensor(is_kept / np.float32(1 - self._dropout))
        targets = self._tensor(np.where(is_known, batch.targets, 0)[:, first:])
        weights = self._tensor(np.where(is_known, batch.weights[..., None], 0)[:, first:])
        return (weights * (network.head(hidden) - targets) ** 2).sum(), int(is_known.sum())

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

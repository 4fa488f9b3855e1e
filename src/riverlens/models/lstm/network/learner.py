"""One network in PyTorch, under its optimiser, and the running average of its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.optim.adamw import adamw

from riverlens.models.lstm.network.batches import SequenceBatch
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.unrolled import Unrolled
from riverlens.models.lstm.network.weights import Weights

LARGEST_GRADIENT = 1.0
BETAS = (0.9, 0.99)
_MATRICES = ("lstm.weight_ih_l0", "lstm.weight_hh_l0", "embedding.weight")


class LstmModule(nn.Module):
    """Inputs and outputs are standardised. A catchment's attributes are the last inputs."""

    def __init__(self, inputs: int, cells: int, outputs: int = 1) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, cells, batch_first=True)
        self.head = nn.Linear(cells, outputs)
        self.embedding: nn.Linear | None = None

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """A network that holds a copy of the weights."""
        outputs, cells = weights["head.weight"].shape
        # On the meta device nothing is drawn from the global random state.
        with torch.device("meta"):
            network = cls(weights["lstm.weight_ih_l0"].shape[1], cells, outputs)
            if "embedding.weight" in weights:
                network.embedding = nn.Linear(*weights["embedding.weight"].shape[::-1])
        tensors = {name: torch.tensor(values) for name, values in weights.items()}
        network.load_state_dict(tensors, assign=True)
        return network.eval()

    def weights(self) -> Weights:
        """A copy of the weights as they are now."""
        return {name: values.cpu().numpy().copy() for name, values in self.state_dict().items()}

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        """From (sequences, steps, inputs) to (sequences, steps, outputs), from a zero state."""
        return self.head(self.hidden(sequences))

    def hidden(self, sequences: torch.Tensor) -> torch.Tensor:
        if self.embedding:
            series, attributes = sequences.tensor_split([-self.embedding.in_features], dim=2)
            sequences = torch.cat([series, self.embedded(attributes)], dim=2)
        return self.lstm(sequences)[0]

    def embedded(self, attributes: torch.Tensor) -> torch.Tensor:
        return self.embedding(attributes).tanh() if self.embedding else attributes


class _Recurrence(torch.autograd.Function):
    """The hidden values from the step `first` on, by kernels twice as fast as PyTorch's."""

    @staticmethod
    def forward(
        context: Any,
        bias: torch.Tensor,
        matrix: torch.Tensor,
        unrolled: Unrolled,
        series: np.ndarray,
        first: int,
        reach: int,
    ) -> torch.Tensor:
        context.unrolled, context.reach = unrolled, reach
        unrolled.load(bias.detach().numpy(), matrix.detach().numpy())
        return torch.from_numpy(unrolled.forward(series)[first:].copy())

    @staticmethod
    def backward(context: Any, *of_hidden: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = context.unrolled.backward(of_hidden[0].numpy(), context.reach)
        return *map(torch.from_numpy, gradients), None, None, None, None


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all singular values near 1, by the Newton-Schulz steps of Muon."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix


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
    """A network under its optimiser, on any GPU. The first `series` inputs vary in time."""

    def __init__(
        self, arrays: dict[str, Weights], settings: TrainingSettings, series: int, decay: float
    ) -> None:
        self._settings, self._series, self._weight_decay = settings, series, decay
        self._unrolled: dict[tuple[int, ...], Unrolled] = {}
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        # cuDNN gives gradients only in training mode.
        self._network = LstmModule.from_weights(arrays["weights"]).to(self._device).train()
        self._average = LstmModule.from_weights(arrays["average"]).to(self._device)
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

    def learn(self, batch: SequenceBatch, done: int, rate: float) -> tuple[float, int]:
        """Make the update that follows `done` others. Gives what `errors` gives, before it."""
        errors, count = self._errors(self._network, batch, self._settings.dropout)
        parameters: list[torch.Tensor] = list(self._network.parameters())
        gradients = list(torch.autograd.grad(errors / max(count, 1), parameters))
        with torch.no_grad():
            norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
            shrink = (LARGEST_GRADIENT / norm).clamp(max=1)
            by_adam = []
            groups = zip(parameters, gradients, self._momentum, self._variance, strict=True)
            for name, (values, gradient, momentum, variance) in zip(
                self._names, groups, strict=True
            ):
                if self._settings.muon and name in _MATRICES:
                    self._muon(values, gradient * shrink, momentum, rate)
                else:
                    by_adam.append((values, gradient * shrink, momentum, variance))
            updated, shrunk, momenta, variances = map(list, zip(*by_adam, strict=True))
            # The function, since the optimiser class takes seconds to import PyTorch's compiler.
            adamw(
                updated,
                shrunk,
                momenta,
                variances,
                [],
                [torch.tensor(float(done)) for _ in updated],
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

    def errors(self, batch: SequenceBatch) -> tuple[float, int]:
        """The averaged network's sum of weighted squared errors, and the number of targets."""
        with torch.no_grad():
            errors, count = self._errors(self._average, batch)
        return errors.item(), count

    def _muon(
        self, values: torch.Tensor, gradient: torch.Tensor, momentum: torch.Tensor, rate: float
    ) -> None:
        """A step as large as AdamW's, in which rare directions count as much as common ones."""
        momentum.lerp_(gradient, 1 - BETAS[0])
        step = orthogonalised(gradient.lerp(momentum, BETAS[0]))
        values.mul_(1 - rate * self._weight_decay)
        values.sub_(step, alpha=0.2 * rate * max(values.shape) ** 0.5)

    def _errors(
        self, network: LstmModule, batch: SequenceBatch, dropout: float = 0
    ) -> tuple[torch.Tensor, int]:
        """The errors and their count. With `dropout`, their mean over all ways to drop cells."""
        is_known = np.isfinite(batch.targets)
        first = int(is_known.any(axis=(0, 2)).argmax())
        targets, weights = (
            self._tensor(np.where(is_known, values, 0)[:, first:].swapaxes(0, 1))
            for values in (batch.targets, batch.weights[..., None])
        )
        hidden = self._hidden(network, batch.inputs, first)
        errors = (network.head(hidden) - targets) ** 2
        if dropout:
            errors = errors + dropout / (1 - dropout) * (hidden**2 @ network.head.weight.T**2)
        return (weights * errors).sum(), int(is_known.sum())

    def _hidden(self, network: LstmModule, inputs: np.ndarray, first: int) -> torch.Tensor:
        """The hidden values, as (steps from `first`, sequences, cells)."""
        if self._device != "cpu":
            return network.hidden(self._tensor(inputs))[:, first:].transpose(0, 1)
        of_inputs, of_hidden, *biases = network.lstm.parameters()
        of_series, of_attributes = of_inputs.tensor_split([self._series], dim=1)
        attributes = network.embedded(self._tensor(inputs[:, 0, self._series :]))
        series = inputs[..., : self._series].swapaxes(0, 1)
        if series.shape not in self._unrolled:
            steps, sequences, count = series.shape
            self._unrolled[series.shape] = Unrolled(steps, sequences, count, of_hidden.shape[1])
        hidden: torch.Tensor = _Recurrence.apply(
            attributes @ of_attributes.T + sum(biases),
            torch.cat([of_hidden, of_series], dim=1),
            *(self._unrolled[series.shape], series, first, min(self._settings.truncated, first)),
        )
        return hidden

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

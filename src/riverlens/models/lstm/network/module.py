"""One layer of LSTM cells, and a linear head on their output."""

from typing import Self

import torch
from torch import nn

from riverlens.models.lstm.network.weights import Weights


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

"""One layer of LSTM cells, and a linear head on their output."""

import torch
from torch import nn


class Network(nn.Module):
    """Inputs and outputs are standardised. A catchment's attributes are the last inputs."""

    def __init__(
        self, inputs: int, cells: int, outputs: int = 1, dropout: float = 0, forget_bias: float = 3
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, cells, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(cells, outputs)
        with torch.no_grad():
            self.lstm.get_parameter("bias_hh_l0")[cells : 2 * cells] = forget_bias

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        """From (sequences, steps, inputs) to (sequences, steps, outputs), from a zero state."""
        return self.head(self.dropout(self.lstm(sequences)[0]))

"""How a network is trained."""

import math
from dataclasses import dataclass

from riverlens.study.model import LSTM_DEFAULTS

_FEWEST_UPDATES, _MOST_UPDATES = 400, 20_000
_DECAY_TIMES_UPDATES = 120
# A window shorter than a year of days cuts the same record into more sequences, with no more in it.
_LEAST_SCORED = 182


@dataclass(frozen=True)
class TrainingSettings:
    """With the same records, the same settings give the same weights."""

    window: int = 365  # the steps behind every reported output
    cells: int = LSTM_DEFAULTS["cells"]
    updates: int | None = None  # None suits the amount of data
    batch: int = LSTM_DEFAULTS["batch"]  # sequences in an update
    learning_rate: float = LSTM_DEFAULTS["learning_rate"]  # at the top of the cycle
    dropout: float = LSTM_DEFAULTS["dropout"]
    patience: int = LSTM_DEFAULTS["patience"]  # checks in a row that validate clearly worse
    seed: int = 0

    @property
    def warm_up(self) -> int:
        """The steps at the start of a training sequence that only fill the cells."""
        return self.window * 3 // 4

    @property
    def scored(self) -> int:
        """The steps after those. The middle one has a window's worth of steps behind it."""
        return max(1, self.window // 2)

    def updates_for(self, targets: int) -> int:
        """The length of training, given how many steps of all catchments have a target."""
        return self.updates or self._suitable_updates(targets)

    def weight_decay_for(self, targets: int) -> float:
        """The less there is to learn from, the harder the weights are pulled towards zero."""
        return _DECAY_TIMES_UPDATES / self._suitable_updates(targets)

    def _suitable_updates(self, targets: int) -> int:
        """Larger sets need more updates but fewer passes: a hundred times the data, ten times."""
        updates = round(2 * math.sqrt(targets / max(self.scored, _LEAST_SCORED))) * 50
        return min(max(updates, _FEWEST_UPDATES), _MOST_UPDATES)

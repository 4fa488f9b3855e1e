"""How a network is trained."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from riverlens.study.model import LSTM_DEFAULTS

_FEWEST_UPDATES, _MOST_UPDATES = 400, 20_000
_DECAY_TIMES_UPDATES = 120
# A window shorter than a year of days cuts the same record into more sequences, with no more in it.
_LEAST_SCORED = 182

_LARGE_CATCHMENTS, _LARGE_TARGETS = 100, 300_000
_TARGETS_AN_UPDATE, _MOST_LARGE_UPDATES = 235, 10_000
_TARGETS_FOR_32_CELLS, _MOST_CELLS = 100_000, 128


@dataclass(frozen=True)
class TrainingSettings:
    """The settings of one network's training. With the same records, they give the same weights."""

    window: int = 365  # the steps behind every reported output
    cells: int = LSTM_DEFAULTS["cells"]
    updates: int | None = None  # None suits the amount of data
    batch: int = LSTM_DEFAULTS["batch"]  # sequences in an update
    learning_rate: float = LSTM_DEFAULTS["learning_rate"]  # at the top of the cycle
    dropout: float = LSTM_DEFAULTS["dropout"]
    patience: int = LSTM_DEFAULTS["patience"]  # checks in a row that validate clearly worse
    seed: int = 0
    # A training sequence is a warm-up, which only fills the cells, and then the scored steps.
    warm_up: int = 273
    scored: int = 182
    truncated: int = 0  # the first steps of the warm-up, to which no gradient is followed back
    weight_decay: float | None = None  # None suits the amount of data
    muon: bool = False  # whether Muon updates the matrices, in place of AdamW
    embedding: bool = False  # whether the attributes are ranked, and pass through a layer
    tolerance: float = 1.03  # up to so many times the least validation loss, later weights are kept
    refit_share: float = 0.25  # of the updates, for which a refit goes on

    @classmethod
    def suiting(cls, given: Mapping[str, Any], catchments: int, targets: int) -> Self:
        """The settings that are given and, for the rest, those for so much to simulate."""
        window = given.get("window", cls.window)
        if catchments >= _LARGE_CATCHMENTS and targets >= _LARGE_TARGETS:
            return cls(**_for_large_region(window, targets) | dict(given))
        return cls(warm_up=window * 3 // 4, scored=window // 2, **given)

    def updates_for(self, targets: int) -> int:
        """The length of training, given how many steps of all catchments have a target."""
        return self.updates or self._suitable_updates(targets)

    def weight_decay_for(self, targets: int) -> float:
        """The less there is to learn from, the harder the weights are pulled towards zero."""
        return self.weight_decay or _DECAY_TIMES_UPDATES / self._suitable_updates(targets)

    def _suitable_updates(self, targets: int) -> int:
        """Larger sets need more updates but fewer passes: a hundred times the data, ten times."""
        updates = round(2 * math.sqrt(targets / max(self.scored, _LEAST_SCORED))) * 50
        return min(max(updates, _FEWEST_UPDATES), _MOST_UPDATES)


def _for_large_region(window: int, targets: int) -> dict[str, Any]:
    return {
        "cells": min(32 * round(math.sqrt(targets / _TARGETS_FOR_32_CELLS)), _MOST_CELLS),
        "updates": min(50 * round(targets / _TARGETS_AN_UPDATE / 50), _MOST_LARGE_UPDATES),
        "batch": 16,
        "learning_rate": 0.012,
        "dropout": 0.15,
        "warm_up": window * 11 // 20,
        "scored": window * 7 // 10,
        "truncated": window // 3,
        "weight_decay": 0.012,
        "muon": True,
        "embedding": True,
        # Its loss is mostly that of a few dry rivers, and says little of the others.
        "tolerance": 1.25,
        "refit_share": 0.1,
    }

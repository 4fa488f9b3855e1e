"""What a model has seen: the range of its features, and the floods that it learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riverlens.features import FeatureSet, Inputs
from riverlens.numerics.sampling import evenly
from riverlens.numerics.windows import highest_ahead

MOST_FLOODS = 200
_ROWS_OF_A_FLOOD = 80


@dataclass(frozen=True)
class Analogue:
    """The moment of a past flood that is most like now, and what followed it."""

    time: pd.Timestamp
    value: float
    highest_within_horizon: float
    peak: float
    peak_time: pd.Timestamp


@dataclass(frozen=True)
class TrainingSummary:
    """What a model has seen: the range of its features, and its floods as analogues.

    `lowest` and `highest` are by feature. The rest has a row for each moment of a flood. `seconds`
    holds the moment, its flood's peak and the last time that was needed to describe them. `values`
    holds the three of an `Analogue`.
    """

    lowest: np.ndarray
    highest: np.ndarray
    states: np.ndarray
    seconds: np.ndarray
    values: np.ndarray

    @classmethod
    def gather(
        cls,
        feature_set: FeatureSet,
        steps: int,
        inputs: Inputs,
        target: pd.Series,
        events: pd.DataFrame,
        train_mask: np.ndarray,
    ) -> Self:
        times, observed = target.index, target.to_numpy()
        ahead = highest_ahead(target, steps)
        usable = train_mask & ~np.isnan(observed + ahead + inputs.last_known)
        places = np.column_stack(
            [times.get_indexer(events[c]) for c in ("start", "peak_time", "end")]
        )
        places = places[train_mask[places[:, 1]]]
        moments = [np.empty((0, 3), int)]
        for start, peak, end in places[np.argsort(-observed[places[:, 1]])[:MOST_FLOODS]]:
            first = max(start - steps, 0)
            in_flood = evenly(first + np.flatnonzero(usable[first : end + 1]), _ROWS_OF_A_FLOOD)
            needed = np.full(len(in_flood), min(end + steps, len(times) - 1))
            moments.append(np.column_stack([in_flood, np.full(len(in_flood), peak), needed]))
        table = np.concatenate(moments)
        rows, peaks = table[:, 0], table[:, 1]
        return cls(
            lowest=np.fmin.reduce(inputs.X, axis=0, where=train_mask[:, None], initial=np.inf),
            highest=np.fmax.reduce(inputs.X, axis=0, where=train_mask[:, None], initial=-np.inf),
            states=_states(feature_set, inputs.without_features()[rows]),
            seconds=times.as_unit("s").asi8[table],
            values=np.column_stack([observed[rows], ahead[rows], observed[peaks]]),
        )

    def analogues(
        self, feature_set: FeatureSet, now: Inputs, time: pd.Timestamp, count: int
    ) -> list[Analogue]:
        """Moments of different floods that were over by `time`, the nearest first."""
        moments, peaks, known = self.seconds.T
        past = np.flatnonzero(known <= time.timestamp())
        if not len(past):
            return []
        gaps = (self.states[past] - _states(feature_set, now)) / (self.states.std(axis=0) + 1e-9)
        # The river's height counts twice, and its movement and the rain once each.
        kinds = _kinds(feature_set)
        kinds = np.append(0, kinds[kinds > 0])
        weights = np.where(kinds, 1, 2) / np.bincount(kinds)[kinds]
        nearest = past[np.argsort(gaps**2 @ weights, kind="stable")]
        firsts = np.sort(np.unique(peaks[nearest], return_index=True)[1])
        found = []
        for row in nearest[firsts[:count]]:
            moment, peak_time = pd.to_datetime([moments[row], peaks[row]], unit="s", utc=True)
            value, ahead, peak = self.values[row].tolist()
            found.append(Analogue(moment, value, ahead, peak, peak_time))
        return found


def _kinds(feature_set: FeatureSet) -> np.ndarray:
    """For each column of `Inputs.volatility`: 2 if it is rain, 1 if a movement, and else 0."""
    gauges, features = feature_set.gauges, feature_set.volatility
    return np.array([2 if gauges[f.series].kind == "rain" else f.is_signed for f in features], int)


def _states(feature_set: FeatureSet, inputs: Inputs) -> np.ndarray:
    height = feature_set.target_gauge.scale.forward(inputs.last_known)
    return np.column_stack([height, inputs.volatility[:, _kinds(feature_set) > 0]])

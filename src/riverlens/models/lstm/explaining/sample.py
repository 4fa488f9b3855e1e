"""The rows on which an LSTM is explained, within a budget that keeps a run short."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.models.lstm.model import Lstm
from riverlens.numerics.sampling import middles
from riverlens.study.attributions import ATTRIBUTIONS, Attribution
from riverlens.study.explain import ExplainSettings

_FEWEST_DAYS, _IN_DEPTH = 12, 5
# A method may take this many times its share to reach the fewest days for one catchment.
_MOST_OVERSPENT = 4
_USUAL_STATES, _FEWEST_STATES = 20_000, 600


@dataclass(frozen=True)
class Period:
    """The `rows` of a `part` on which an LSTM is explained. They need no observation."""

    dataset: Dataset
    part: str
    rows: np.ndarray

    @classmethod
    def explained(cls, dataset: Dataset, lstm: Lstm) -> Self:
        part, mask = dataset.explained
        return cls(dataset, part, answered(dataset, lstm, mask))

    @cached_property
    def labels(self) -> pd.DatetimeIndex:
        """The times that label all the dataset's rows."""
        return self.dataset.clock.label(pd.DatetimeIndex(self.dataset.target.index))

    @cached_property
    def rain(self) -> pd.Series:
        """The catchment's rain in the period. It is all missing in a study without rain."""
        rain = self.dataset.catchment_rain[self.rows] if self.dataset.feature_set.rain else np.nan
        return pd.Series(rain, self.labels[self.rows])


def answered(dataset: Dataset, lstm: Lstm, mask: np.ndarray) -> np.ndarray:
    """The rows of a mask that have an output. Those with a whole window, if there are several."""
    rows = np.flatnonzero(mask & dataset.can_issue)
    whole = rows[rows >= np.argmax(dataset.can_issue) + lstm.window - 1]
    return whole if len(whole) > 1 else rows


def probes_of(dataset: Dataset) -> dict[str, np.ndarray]:
    """The probes that this catchment has any value of."""
    values = dataset.records.values
    probes = (name for name, series in dataset.study.series.items() if series.role == "probe")
    names = [name for name in probes if name != dataset.study.target.stage]
    return {
        name: values[name].to_numpy() for name in names if name in values and values[name].count()
    }


@dataclass(frozen=True)
class Budget:
    """One catchment's share of the explaining: its `place` among `count`, or None for no share."""

    settings: ExplainSettings
    place: int | None
    count: int

    @classmethod
    def of(cls, settings: ExplainSettings, catchment: str, ids: Sequence[str]) -> Self:
        chosen = [each for each in dict.fromkeys(settings.catchments) if each in ids] or list(ids)
        return cls(settings, chosen.index(catchment) if catchment in chosen else None, len(chosen))

    @property
    def is_in_depth(self) -> bool:
        """Whether the catchment was asked for, or is among the first few."""
        is_asked = bool(self.settings.days or self.settings.catchments)
        return self.place is not None and (is_asked or self.place < _IN_DEPTH)

    def days(self, lstm: Lstm, available: int) -> dict[str, int]:
        """The days to explain by each method that this catchment gets, the cheapest first."""
        asked = [name for name in ATTRIBUTIONS if name in self.settings.methods]
        asked.sort(key=lambda name: -ATTRIBUTIONS[name].days)
        days = {m: min(self._days(ATTRIBUTIONS[m], lstm, available), available) for m in asked}
        return {method: count for method, count in days.items() if count > 1}

    def _days(self, method: Attribution, lstm: Lstm, available: int) -> int:
        least, asked = method.least_days, self.settings.days
        if self.place is None:
            return least
        if asked is not None:
            return available if asked == "all" else asked
        total = method.days / max(_relative_cost(lstm, method.is_restarted), 1)
        if least:
            return max(int(total / self.count), least)
        if total * _MOST_OVERSPENT < _FEWEST_DAYS:
            return 0
        served = self.count
        if not self.settings.catchments:
            served = min(max(int(total / _FEWEST_DAYS), 1), served, _IN_DEPTH)
        return max(int(total / served), _FEWEST_DAYS) if self.place < served else 0

    def states(self, lstm: Lstm, available: int) -> int:
        """On how many steps of a period the cells are read."""
        if self.place is not None and self.settings.days == "all":
            return available
        share = 0 if self.place is None else _USUAL_STATES / 2 / self.count
        return max(int(share / max(_relative_cost(lstm, False), 1)), _FEWEST_STATES)


def _relative_cost(lstm: Lstm, is_restarted: bool) -> float:
    """The cost of explaining a day, over that for the networks of `Attribution.days`."""

    def cost(members: int, window: int, cells: int, inputs: int) -> float:
        one_pass = members * window * cells * (cells + inputs)
        return one_pass * window * inputs if is_restarted else one_pass

    cells = lstm.members[0]["head.weight"].shape[1]
    usual = cost(members=4, window=365, cells=64, inputs=5)
    return cost(len(lstm.members), lstm.window, cells, len(lstm.scaler.series)) / usual


def nested_samples(
    rows: np.ndarray, days_of_year: np.ndarray, counts: dict[str, int], seed: int
) -> dict[str, np.ndarray]:
    """Each sample lies within every larger one, so that methods can be compared day by day.

    A sample is even in time if that gives a day every month. A smaller one could then miss whole
    seasons, and so is even over the seasons, from any year. `days_of_year` is by row.
    """
    samples = {}
    rng = np.random.default_rng(seed)
    months = np.count_nonzero(np.diff(days_of_year[rows])) / 31
    for count in sorted(set(counts.values()), reverse=True):
        if count < months:
            rows = rows[np.lexsort((rng.random(len(rows)), days_of_year[rows]))]
        rows = samples[count] = np.sort(middles(rows, count))
    return {method: samples[count] for method, count in counts.items()}

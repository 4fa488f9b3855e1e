"""Change the record itself, and compute the features again.

Lags and sums of one gauge are near copies. Changing one alone makes a row that cannot occur,
while a changed record moves all of them together.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.features import Feature, Inputs, Known
from riverlens.features.feature_set import Past
from riverlens.numerics.sampling import spread_over

# Bounds on the stitched record, which long windows or many series would blow up.
_MOST_STEPS = 200_000
_MOST_CELLS = 4_000_000
_MOST_COPIES = 10
_LEAST_EPISODES = 12


class WhatIfRecord:
    """A dataset's `values`, and the `inputs` that they give at each of their instants."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.feature_set = dataset.feature_set
        self.gauges = dataset.feature_set.gauges
        self.clock = dataset.clock
        self.values = dataset.records.values
        self.inputs = dataset.inputs
        self.rain_gauges = [name for name, gauge in self.gauges.items() if gauge.kind == "rain"]
        # The mean of the rain gauges that reported.
        self.rain = self.values[self.rain_gauges].mean(axis="columns")
        # The steps before an issue time that its features read.
        latency = max(gauge.latency for gauge in self.gauges.values())
        self.history = self.clock.steps_to_cover(self.feature_set.reach + latency) + 1

    def columns_of(self, names: Iterable[str]) -> list[int]:
        """The features that draw on any of some series."""
        wanted = set(names)
        return [n for n, each in enumerate(self.feature_set.features) if wanted & set(each.shares)]

    def features(
        self, values: pd.DataFrame, features: Sequence[Feature], rows: np.ndarray
    ) -> np.ndarray:
        """Some features at some rows of other values."""
        known = Known(values, self.gauges, self.clock)
        table = np.empty((len(rows), len(features)))
        # Here a radar's rain is even, so its thousands of pixels are a few features over again.
        made: dict[tuple, np.ndarray] = {}
        for place, feature in enumerate(features):
            key = replace(feature, detail=None), feature.detail and feature.detail.per_mm
            if key not in made:
                made[key] = known.feature(feature)[rows]
            table[:, place] = made[key]
        return table

    def displaced(self, name: str, rows: np.ndarray, share: float) -> Inputs:
        """The inputs at ascending rows, if a series were turned by a share of their period."""
        first = max(rows[0] - self.history, 0)
        values = self.values.iloc[first : rows[-1] + 1]
        steps = round(share * len(values))
        turned = _with(values, {name: np.roll(values[name].to_numpy(), steps)})
        inputs = self.inputs[rows]
        columns = self.columns_of([name])
        features = self.feature_set.features
        apart = [n for n in columns if features[n].looks_ahead or features[n].detail]
        apart += [n for n in columns if features[n].take == "planned"]
        columns = sorted({*columns} - {*apart})
        inputs.X[:, columns] = self.features(turned, [features[n] for n in columns], rows - first)
        if not self.gauges[name].is_read or self.gauges[name].radar:
            # Weather forecasts and a radar's details are not in the record, so their features are
            # turned as they are.
            donors = np.roll(np.arange(first, rows[-1] + 1), steps)[rows - first]
            inputs.X[:, apart] = self.inputs.X[np.ix_(donors, apart)]
        if sequence := self.feature_set.sequence:
            record = self.features(turned, sequence, np.arange(len(values)))
            seconds = values.index.as_unit("s").asi8
            inputs = replace(inputs, past=Past(record, rows - first, seconds, inputs.past.outlooks))
        return inputs


class Episodes:
    """The record around some times, laid end to end so that each can be changed on its own.

    `usual` has the inputs at each time and at the steps `after` it, episode by episode.
    """

    def __init__(self, record: WhatIfRecord, times: np.ndarray, after: int = 0) -> None:
        gauges = list(record.gauges)
        steps = min(_MOST_STEPS, _MOST_CELLS // len(gauges), _MOST_COPIES * len(record.values))
        most = max(steps // (record.history + after + 1), _LEAST_EPISODES)
        self.record = record
        self.times = spread_over(times, most)
        rows = self.times[:, None] + np.arange(-record.history, after + 1)
        inside = rows.clip(0, len(record.values) - 1)
        stitched = record.values[gauges].to_numpy(float)[inside]
        stitched[rows != inside] = np.nan
        self._values = pd.DataFrame(stitched.reshape(-1, len(gauges)), columns=gauges)
        self._places = np.arange(rows.size).reshape(rows.shape)
        self._read = self._places[:, record.history :].ravel()
        self.usual = record.inputs[inside[:, record.history :].ravel()]
        # A reading that is held across a seam is wrong here, so only differences are used.
        self._unchanged = record.features(self._values, record.feature_set.features, self._read)
        self._rows = rows

    def adding(self, amounts: Mapping[str, np.ndarray]) -> Inputs:
        """The inputs with more in some series.

        Amounts are episodes by steps, or one row for all. Their last step is the episode's time.
        """
        changed = {}
        for name, amount in amounts.items():
            end = self.record.history + 1
            places = self._places[:, max(end - amount.shape[-1], 0) : end]
            changed[name] = self._values[name].to_numpy(copy=True)
            changed[name][places] += amount[..., -places.shape[1] :]
        record = self.record
        values = _with(self._values, changed)
        columns = record.columns_of(amounts)
        features = record.feature_set.features
        later = record.features(values, [features[n] for n in columns], self._read)
        X = self.usual.X.copy()
        X[:, columns] += np.nan_to_num(later - self._unchanged[:, columns])
        return replace(self.usual, X=X, past=self._past(values))

    def _past(self, values: pd.DataFrame) -> Past:
        """The episodes' windows, end to end, with the difference that other values make."""
        past = self.record.inputs.past
        sequence = self.record.feature_set.sequence
        if not sequence:
            return self.usual.past
        # Up to its time, an episode has the record as quality control had left it then.
        rows = self._rows
        earlier = past.ends[self.times][:, None] + rows - self.times[:, None]
        later = past.ends[rows.clip(0, len(past.ends) - 1)]
        places = np.where(rows <= self.times[:, None], earlier.clip(min=0), later).ravel()
        after, before = (
            self.record.features(v, sequence, self._places.ravel()) for v in (values, self._values)
        )
        steps = np.where(rows.reshape(-1, 1) < 0, np.nan, past.record[places])
        record = steps + np.nan_to_num(after - before)
        return Past(record, self._read, past.seconds[places], past.outlooks)


def _with(values: pd.DataFrame, changed: Mapping[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame({name: changed.get(name, values[name].to_numpy()) for name in values})

"""Share an LSTM's forecast out among its series and lags, by integrated gradients."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from riverlens.features import Feature, FeatureSet, Inputs
from riverlens.models.lstm.explaining.integrated import Explained, integrated_gradients
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.steps import LANES
from riverlens.models.trees.model import Allocation


def lag_terms(feature_set: FeatureSet, step: pd.Timedelta) -> FeatureSet:
    """A feature for each input and span of lags, in the order of `allocate_lstm`'s columns."""
    terms = []
    for feature in feature_set.features:
        is_rain = feature_set.gauges[feature.series].kind == "rain" and not feature.detail
        for first, stop in pairwise(_edges(feature, feature_set.window // step)):
            term = feature
            if first:
                term = replace(feature, window=(stop - first) * step, lag=first * step)
            if first and feature.take == "value":
                term = replace(term, take="sum" if is_rain else "mean")
            terms.append(term)
    return replace(feature_set, features=tuple(terms))


def allocate_lstm(
    lstm: Lstm, feature_set: FeatureSet, inputs: Inputs
) -> dict[pd.Timedelta, Allocation]:
    """For the one row of `inputs`.

    The base is the forecast with every input at its training mean throughout the window, and with
    the same gauges missing. As for the hybrid, one factor takes the terms to the target's unit.
    """
    inputs = lstm.shown(inputs)
    encoding, (window,) = lstm.encoding, lstm.windows(inputs)
    count, baseline = len(feature_set.features), window.copy()
    baseline[:, :count] = 0
    start, end = (
        encoding.scaled(outputs, inputs.last_known)[0]
        for outputs in (lstm.run(baseline, np.array([lstm.window - 1])), lstm.outputs(inputs))
    )

    @cache
    def terms_of(output: int) -> np.ndarray:
        explained = Explained(lstm.members, lstm.attributes, output)
        # A lone window costs as much with a point in every lane as with fewer.
        integral = integrated_gradients(explained, window[None], baseline[None], points=LANES)
        by_lag = integral.values[0, ::-1].astype(float) * encoding.output_spread[output]
        return np.concatenate(
            [
                np.add.reduceat(by_lag[:, column], _edges(feature, lstm.window)[:-1])
                for column, feature in enumerate(feature_set.features)
            ]
        )

    bases, values, allocations = encoding.in_unit(start), encoding.in_unit(end), {}
    for number, lead in enumerate(encoding.leads):
        terms = terms_of(number) + (terms_of(len(encoding.leads)) if lstm.blind else 0)
        change, size = end[number] - start[number], np.abs(terms).sum()
        if change and size:
            # What the quadrature misses is shared out by size, so that the sum is exact.
            terms += (change - terms.sum()) * np.abs(terms) / size
        factor = (values[number] - bases[number]) / change if change else 0
        allocations[lead] = Allocation(values[[number]], bases[[number]], factor * terms[None])
    return allocations


def _edges(feature: Feature, window: int) -> list[int]:
    """Lags of 0, 1, 3, 6, 12 steps and so on. A weather forecast's earlier issues count with it."""
    doubling = [] if feature.looks_ahead else [1, *(3 * 2**n for n in range(window.bit_length()))]
    return [0, *(lag for lag in doubling if lag < window), window]

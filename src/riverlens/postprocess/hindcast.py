"""Out-of-fold forecasts for every issue time, as they would have been issued, outages and all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.features import Inputs, Known
from riverlens.models.base import ByLead, FoldModel, Leads, Model
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.distribution import KNOTS, Distribution
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.routing.model import RoutedModel
from riverlens.postprocess.weather.stage import Knots, Outcome
from riverlens.threads import thread_map


@dataclass(frozen=True)
class Hindcast:
    """Out-of-fold forecasts.

    By lead, an entry for each row. A forecast is NaN where there is none. `doubts` are those of a
    weather ensemble among the features. `knots` are the bands of rows that have a rain forecast.
    """

    forecasts: dict[pd.Timedelta, np.ndarray]
    doubts: dict[pd.Timedelta, np.ndarray]
    knots: Knots = field(default_factory=dict)

    @property
    def peak(self) -> np.ndarray:
        """The highest forecast of any lead."""
        return np.max(list(self.forecasts.values()), axis=0)

    def __getitem__(self, rows: np.ndarray) -> "Hindcast":
        parts: Any = self.forecasts, self.doubts, self.knots
        return Hindcast(*({lead: each[rows] for lead, each in part.items()} for part in parts))


@dataclass(frozen=True)
class FoldModels:
    """Models that each answer for their own rows, and the fallback that they share."""

    folds: Sequence[FoldModel]
    fallback: Fallback | None

    @property
    def rows(self) -> np.ndarray:
        """A mask of all that they answer for."""
        return np.asarray(np.any([fold.validation for fold in self.folds], axis=0))

    def __getitem__(self, which: slice) -> "FoldModels":
        return FoldModels(self.folds[which], self.fallback)


def make_hindcast(dataset: Dataset, models: FoldModels) -> Hindcast:
    """Forecast every row of the folds, also those with no outcome or with a dead target."""
    result, usual, on_backup = (
        _blank(dataset, len(dataset.inputs)),
        dataset.can_issue,
        dataset.on_backup,
    )

    def fill(fold: FoldModel) -> None:
        own, model = fold
        _fill(result, model, models.fallback, dataset.inputs, own & usual, own & on_backup)

    thread_map(fill, models.folds, 2)  # More at a time would only multiply the memory.
    return result


def hindcast_without(
    dataset: Dataset, models: FoldModels, name: str, rows: np.ndarray
) -> tuple[Hindcast, Inputs]:
    """Some ascending rows if one gauge were dead throughout the folds, and their bands' inputs."""
    feature_set, clock = dataset.feature_set, dataset.clock
    dead, outlooks = models.rows, dict(dataset.records.outlooks)
    values = dataset.screening.readings.iloc[: rows[-1] + 1]
    lost = {own: values[own].mask(dead[: len(values)]) for own in feature_set.failing_with(name)}
    screening = feature_set.screen(values.assign(**lost), clock)
    first = max(rows[0] - clock.steps(feature_set.history(clock)), 0)
    screening, places = screening.tail(len(values) - first), rows - first
    outlooks.pop(name, None)
    # The backup also looks at the target's last reading, and at the last row that held it.
    ages = Known(screening.values, feature_set.gauges, clock).age(feature_set.target)[places]
    held = np.minimum(ages, feature_set.target_gauge.max_age // clock.step)
    needed = np.unique(np.clip([places, places - ages, places - ages + held], 0, None))
    inputs = feature_set.inputs(screening, clock, outlooks, dataset.records.details, needed)
    inputs = inputs.hearing(
        {n: f for n, f in dataset.inputs.upstream.forecasts.items() if n != name}
    )
    usual, on_backup = feature_set.can_issue(inputs), feature_set.needs_backup(inputs, clock)
    wanted, result = np.isin(needed, places), _blank(dataset, len(needed))
    for validation, model in models.folds:
        own = wanted & validation[first + needed]
        _fill(result, model, models.fallback, inputs, own & usual, own & on_backup)
    return result[wanted], inputs.without_features()[wanted]


def distribution_of(
    forecaster: Forecaster,
    made: Hindcast,
    inputs: Inputs,
    rows: np.ndarray,
    lead: pd.Timedelta | None,
) -> Distribution:
    """Around some rows' forecasts at a lead or, with none, around their peak."""
    forecast = made.peak if lead is None else made.forecasts[lead]
    doubt = np.max(list(made.doubts.values()), axis=0) if lead is None else made.doubts[lead]
    blind = np.isnan(inputs.last_known[rows])
    knots = np.empty((len(rows), len(KNOTS)))
    knots[:] = made.knots[lead][rows] if made.knots else np.nan
    usual = np.isnan(knots[:, 0])
    for answering, mask in ((forecaster, usual & ~blind), (forecaster.on_backup(), usual & blind)):
        bands, own = answering.peak_bands if lead is None else answering.bands[lead], rows[mask]
        knots[mask] = bands.distribution(
            inputs.without_features()[own], forecast[own], doubt[own]
        ).knots
    return Distribution(bands.predictors.scale, knots)


def with_weather(forecaster: Forecaster, usual: Hindcast, inputs: Inputs) -> Outcome | None:
    """The forecasts of those rows at which a rain forecast is known, from their usual ones."""
    if forecaster.weather is None:
        return None

    def bands(rows: np.ndarray, values: np.ndarray, lead: pd.Timedelta | None) -> np.ndarray:
        made = Hindcast(dict.fromkeys(usual.forecasts, values), usual[rows].doubts)
        own = inputs.without_features()[rows]
        return distribution_of(forecaster, made, own, np.arange(len(rows)), lead).knots

    outcome = forecaster.weather.forecast(forecaster.model, inputs, usual.forecasts, bands)
    return outcome if len(outcome.rows) else None


def _blank(dataset: Dataset, size: int) -> Hindcast:
    return Hindcast(
        *({lead: np.full(size, fill) for lead in dataset.leads} for fill in (np.nan, 0.0))
    )


def _fill(
    result: Hindcast,
    model: Model,
    fallback: Fallback | None,
    inputs: Inputs,
    usual: np.ndarray,
    on_backup: np.ndarray,
) -> None:
    leads, answering = list(result.forecasts), [(model, usual)]
    for lead, values in model.predict(inputs[usual], leads).items() if usual.any() else ():
        result.forecasts[lead][usual] = values
    if fallback and len(rows := np.flatnonzero(on_backup)):
        last = fallback.last_observation(inputs, rows)
        for lead, values in fallback.predict(model, inputs, rows, last, leads).items():
            result.forecasts[lead][rows] = values
        answering.append((model.without_target(), on_backup))
    is_doubted = inputs.spread.any(axis=1) | isinstance(model, RoutedModel)
    for own, mask in answering:
        if len(rows := np.flatnonzero(mask & is_doubted)):
            made = {lead: values[rows] for lead, values in result.forecasts.items()}
            for lead, doubts in outside_doubts(own, inputs[rows], made).items():
                result.doubts[lead][rows] = doubts


def outside_doubts(model: Model, inputs: Inputs, forecasts: ByLead) -> ByLead:
    """The reach above these forecasts of a weather ensemble, and of the bands from upstream."""
    weather, own = nwp_spread(model, inputs, list(forecasts)), model.doubts(inputs, forecasts)
    return {lead: np.hypot(weather[lead], own[lead]) for lead in forecasts} if own else weather


def nwp_spread(model: Model, inputs: Inputs, leads: Leads) -> ByLead:
    """How far forecasts move, in the target's unit, with the spread of a weather ensemble."""
    if not inputs.spread.any():
        return {lead: np.zeros(len(inputs)) for lead in leads}
    wetter = inputs.X.copy()
    wetter[:, -inputs.spread.shape[1] :] += inputs.spread
    low, high = model.predict(inputs, leads), model.predict(replace(inputs, X=wetter), leads)
    return {lead: np.abs(high[lead] - low[lead]) for lead in leads}

"""How the hybrid and the plain forest are fitted at one lead."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.errors import blaming
from riverlens.features import Feature, FeatureSet, Inputs, Scale
from riverlens.forest import ForestSettings, grow_forest
from riverlens.models.trees.model import LeadModel, LinearPart, snapped
from riverlens.models.trees.ridge import fit_ridge
from riverlens.numerics.sampling import sample_by_activity
from riverlens.splits import Fold
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

# Older rain may have reached the gauge already, and then rightly foretells a fall.
FRESH_STEPS = 3
# With more gauges than this, they are too alike to be held to the rule one by one.
_MOST_GAUGES = 50

DEFAULT_FORESTS: dict[str, dict[str, Any]] = {
    "hybrid": {"n_estimators": 50, "max_features": 0.2, "min_samples_leaf": 8},
    "ensemble": {"n_estimators": 20, "max_features": 0.3, "min_samples_leaf": 6},
    "forest": {"n_estimators": 100, "max_features": 1 / 3, "min_samples_leaf": 5},
}
# A forest on the ridge's residuals inherits the ridge's overshoots, and one on the change itself
# cannot extrapolate. Halfway between beats both.
RIDGE_SHARE = 0.5
FOREST_WEIGHT = 0.75
# The same for the ensemble's hybrid, whose trees are monotone and so follow less of the ridge.
MONOTONE_SHARE, MONOTONE_WEIGHT = 0.7, 0.65
# The hybrid's forest keeps every eventful row and thins the quiet ones down to about this many.
# Beside the ensemble's other members, half of them do as well.
FOREST_ROWS, MONOTONE_ROWS = 8000, 4000
# A surge that varies this many times less than its change is penalised like any feature.
USUAL_SURGE_RATIO = 3
# A long record's features are read in pieces that stay in the cache, and never copied whole.
_PIECE_CELLS = 2**16


def fresh_rain_responses(feature_set: FeatureSet, columns: Sequence[int]) -> np.ndarray:
    """What a millimetre adds to each feature: a row for each gauge, lag and extreme wetness."""
    features = [feature_set.features[column] for column in columns]
    names = [name for name, gauge in feature_set.gauges.items() if gauge.kind == "rain"]
    is_rain = np.array([f.series in names and f.take in ("value", "sum") for f in features])
    if not is_rain.any() or feature_set.target in names or len(names) > _MOST_GAUGES:
        return np.zeros((0, len(features)))
    starts, windows = np.array([(f.lag.value, f.window.value) for f in features]).T
    lags = np.unique(starts[is_rain])[:FRESH_STEPS, None]
    covers = is_rain & (starts <= lags) & (lags < starts + np.maximum(windows, 1))
    weights = np.array([[dict(f.sources).get(name, 0.0) for f in features] for name in names])
    when_wet = (weights[:, None] * covers).reshape(-1, len(features))

    wetnesses = list(dict.fromkeys([None, *(feature.wetness for feature in features)]))
    wetness = np.array([wetnesses.index(feature.wetness) for feature in features])
    extremes = itertools.product([1], *[(0, 1)] * (len(wetnesses) - 1))
    rows = np.concatenate([when_wet * np.array(extreme)[wetness] for extreme in extremes])
    return np.unique(rows, axis=0)


def water_directions(feature_set: FeatureSet) -> np.ndarray:
    """For each feature, 1 if it rises with rain or upstream flow, -1 if it may also fall, or 0.

    Snow and a radar's details count as 0: they tell where the water is, and not how much.
    """

    def direction(feature: Feature) -> int:
        gauge = feature_set.gauges[feature.series]
        is_water = gauge.kind in ("rain", *RIVER_KINDS) or gauge.forecasts == "rain"
        if not is_water or gauge.name == feature_set.target or feature.detail:
            return 0
        return 1 if feature.take in ("value", "sum", "mean", "ahead", "planned") else -1

    return np.array([direction(feature) for feature in feature_set.features])


@dataclass(frozen=True)
class DesignMatrix:
    """A model with all but its trees fitted, and what those are to be grown on."""

    linear: LinearPart
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class TreeConfig:
    """The settings of one lead's model. `columns` are the features that it uses.

    The type "ensemble" is the hybrid of that model. It is monotone in rain and upstream flow.
    """

    type: str
    forest: ForestSettings
    feature_set: FeatureSet
    columns: tuple[int, ...]
    seed: int = 0

    def fit(
        self, inputs: Inputs, observed: np.ndarray, rows: np.ndarray | None = None
    ) -> LeadModel:
        """The model fitted on some rows or all, in time order. `observed` has a value for each."""
        plan = self.plan(inputs, observed, rows)
        trees = grow_forest(
            plan.X, plan.y, self.forest, weights=plan.weights, seed=self.seed, rising=self._rising
        )
        return LeadModel(plan.linear, trees)

    @property
    def _rising(self) -> np.ndarray | None:
        """Which of the columns must never lower a forecast."""
        if self.type != "ensemble":
            return None
        return water_directions(self.feature_set)[list(self.columns)] > 0

    def plan(
        self, inputs: Inputs, observed: np.ndarray, rows: np.ndarray | None = None
    ) -> DesignMatrix:
        """The part of fitting that does not depend on the forest's settings."""
        rows = np.arange(len(inputs)) if rows is None else rows
        if self.type != "forest":
            return self._plan_hybrid(inputs, observed, rows)
        scale = replace(self.feature_set.target_gauge.scale, root=False)
        linear = self._without_ridge(inputs.X, rows, scale, np.ones(len(rows)), anchored=False)
        return DesignMatrix(
            linear, standardised(linear, inputs.X, rows), snapped(scale.forward(observed))
        )

    def anchored(
        self, inputs: Inputs, rows: np.ndarray
    ) -> tuple[LinearPart, np.ndarray, np.ndarray]:
        """The start of a model of the change: no ridge yet, and each row's level and weight."""
        scale = self.feature_set.target_gauge.scale
        anchored = not self.feature_set.simulates
        # An error in the root of flow is a larger one in the flow when the river is high. Weighing
        # that in fully would leave all to the largest flood, so it goes in by half.
        level = scale.forward(inputs.last_known[rows]) if anchored else np.zeros(len(rows))
        weights = snapped(np.hypot(1, level)) if scale.root else np.ones(len(rows))
        linear = self._without_ridge(inputs.X, rows, scale, weights, anchored=anchored)
        return linear, level, weights

    def _plan_hybrid(self, inputs: Inputs, observed: np.ndarray, rows: np.ndarray) -> DesignMatrix:
        linear, level, weights = self.anchored(inputs, rows)
        change = linear.scale.forward(observed) - level

        # A radar's details go to the trees alone. Its basin mean is their linear summary, and a
        # ridge on 10,000 pixels would take gigabytes to find that out.
        in_ridge = np.flatnonzero([not self.feature_set.features[n].detail for n in self.columns])
        columns = [self.columns[place] for place in in_ridge]
        penalty_factor = np.array(
            [self._penalty_factor(column, inputs.X, rows) for column in columns]
        )
        narrowed = {key: getattr(linear, key)[in_ridge] for key in ("columns", "mean", "std")}
        filled = standardised(replace(linear, **narrowed), inputs.X, rows, missing=0)
        monotone = self._rising
        if monotone is None:
            rising = fresh_rain_responses(self.feature_set, columns) / linear.std[in_ridge]
            share = RIDGE_SHARE
            forest_weight = FOREST_WEIGHT
            size = FOREST_ROWS
        else:
            rising = np.eye(len(columns))[monotone[in_ridge]]
            share = MONOTONE_SHARE
            forest_weight = MONOTONE_WEIGHT
            size = MONOTONE_ROWS
        coefficients = np.zeros(len(self.columns))
        intercept, coefficients[in_ridge] = fit_ridge(
            filled, change, weights, penalty_factor, rising
        )
        if monotone is not None:
            coefficients[monotone] = coefficients[monotone].clip(min=0)  # of rounding
        ridge = intercept + filled @ coefficients[in_ridge]
        linear = replace(
            linear,
            intercept=intercept,
            coefficients=coefficients,
            forest_share=1 - share,
            forest_weight=forest_weight,
            highest_anchor=float(np.abs(level).max()),
            # A weight that faded with the ridge could let more rain lower the forecast.
            largest_ridge=float(np.abs(ridge).max()) if monotone is None else 0.0,
        )
        activity = (np.abs(change) + np.abs(ridge)) * weights
        kept, stands_for = sample_by_activity(activity, size, self.seed)
        left_over = snapped(change - share * ridge)
        standard = standardised(linear, inputs.X, rows[kept])
        return DesignMatrix(linear, standard, left_over[kept], snapped(weights[kept] * stands_for))

    def _without_ridge(
        self, X: np.ndarray, rows: np.ndarray, scale: Scale, weights: np.ndarray, *, anchored: bool
    ) -> LinearPart:
        columns = np.array(self.columns)
        total, present, squares = np.zeros((3, X.shape[1]))
        for some, piece in _pieces(X, rows):
            missing = np.isnan(piece)
            piece[missing] = 0
            total += weights[some] @ piece
            present += weights[some] @ ~missing
        mean = total / np.maximum(present, 1)
        for some, piece in _pieces(X, rows):
            piece -= mean
            piece[np.isnan(piece)] = 0
            squares += weights[some] @ np.square(piece, out=piece)
        mean = mean[columns]
        std = np.sqrt(squares[columns] / weights.sum())
        # What is left of a constant is rounding noise, which must not be blown up to a signal.
        std[std <= 1e-12 * np.abs(mean)] = np.inf
        return LinearPart(scale, anchored, columns, mean, std, np.zeros(len(columns)))

    def _penalty_factor(self, column: int, X: np.ndarray, rows: np.ndarray) -> float:
        """A feature's share of the penalty: least for the target's trend, more for other rivers."""
        features = self.feature_set.features
        feature = features[column]
        if feature.series == self.feature_set.target:
            penalty_factor = 1 / 9 if feature.take == "change" else 1.0
        else:
            penalty_factor = 2 if self.feature_set.gauges[feature.series].kind in RIVER_KINDS else 1
        if feature.take == "surge":
            # On a river that has only risen gently, surges are tiny. Standardised like the rest,
            # they would get coefficients that go wild in its first steep flood.
            pair = column, features.index(replace(feature, take="change"))
            surge, change = (np.nan_to_num(X[rows, each]).std() for each in pair)
            penalty_factor *= (
                max((change / (USUAL_SURGE_RATIO * surge)) ** 2, 1 / 4) if surge else 1
            )
        return penalty_factor


def _pieces(X: np.ndarray, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Copies of a few of the rows at a time, each with its place among them."""
    step = _PIECE_CELLS // X.shape[1] + 1
    for first in range(0, len(rows), step):
        some = slice(first, first + step)
        yield some, X.take(rows[some], axis=0)


def standardised(
    linear: LinearPart, X: np.ndarray, rows: np.ndarray, missing: float = np.nan
) -> np.ndarray:
    table = np.empty((len(rows), len(linear.columns)))
    for some, piece in _pieces(X, rows):
        standard = linear.standardise(piece)
        standard[np.isnan(standard)] = missing
        table[some] = standard
    return table


TreeConfigs = dict[pd.Timedelta, TreeConfig]


def forest_settings(study: Study, kind: str) -> ForestSettings:
    with blaming(f"{study.source}: [model]"):
        return ForestSettings(**DEFAULT_FORESTS[kind] | study.model.forest_keywords())


def default_configs(dataset: Dataset, kind: str | None = None) -> TreeConfigs:
    """The study's own settings and all features, at every lead. `kind` overrides its type."""
    study = dataset.study
    feature_set = dataset.feature_set
    kind = kind or dataset.study.model.type
    columns = tuple(range(len(feature_set.features)))
    if kind == "ensemble":
        # Changes that a study adds itself stay, since its author wants them.
        rules = [rule for rule in study.features.add if rule.take == "change"]
        named = {
            name
            for name, gauge in feature_set.gauges.items()
            if any(name in (rule.series or ()) or gauge.kind == rule.kind for rule in rules)
        }
        features = feature_set.features
        directions = water_directions(feature_set)
        columns = tuple(n for n in columns if directions[n] >= 0 or features[n].series in named)
    config = TreeConfig(kind, forest_settings(study, kind), feature_set, columns, study.seed)
    return dict.fromkeys(dataset.leads, config)


def fit_lead(dataset: Dataset, job: tuple[pd.Timedelta, TreeConfig, Fold]) -> LeadModel:
    lead, config, fold = job
    rows = dataset.rows(fold.train, lead)
    return config.fit(dataset.inputs, dataset.observed(lead)[rows], rows)


def holdout_forecast(dataset: Dataset, job: tuple[pd.Timedelta, TreeConfig]) -> np.ndarray:
    """Fit one lead on the training period, and forecast the test rows that have an observation."""
    rows = dataset.rows(dataset.holdout.validation, job[0])
    return fit_lead(dataset, (*job, dataset.holdout)).predict(dataset.inputs[rows])

"""Learn to correct each outside forecast, and its weight beside the run's own model."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.errors import InputError
from riverlens.features import Gauge
from riverlens.models.base import Fit, Model
from riverlens.models.weighting import Trial, blend_weight
from riverlens.numerics.regressions import TINY
from riverlens.postprocess.outside.model import Correction, Issued, OutsideModel, issued

_LEAST_ROWS, _TRIAL_ROWS = 30, 3000
# Errors are taken to grow with the river from this share of its mean height up.
_LOW_WATER = 0.1


def with_outside_forecasts(fit: Fit) -> Fit:
    """The fit with every `forecast_of` blended in, one after another."""
    for gauge in fit.dataset.feature_set.gauges.values():
        fit = _blended(fit, gauge) if gauge.is_outside else fit
    return fit


def outside_tables(model: Model) -> Tables:
    """How a model corrects and weighs each outside forecast."""
    rows = [
        {"series": layer.source.name, "lead_hours": lead / HOUR} | asdict(correction)
        for layer in _layers(model)
        for lead, correction in layer.corrections.items()
    ]
    return {"outside_forecasts": pd.DataFrame(rows)} if rows else {}


def _layers(model: Model) -> Iterator[OutsideModel]:
    if inner := getattr(model, "own", None):
        yield from _layers(inner)
    if isinstance(model, OutsideModel):
        yield model


def _blended(fit: Fit, source: Gauge) -> Fit:
    dataset, feature_set = fit.dataset, fit.dataset.feature_set
    column = list(feature_set.gauges).index(source.name)
    leads = {lead: _Lead(fit, source, column, lead) for lead in dataset.leads}
    if all(
        np.count_nonzero(dataset.holdout.train[scored.rows]) < _LEAST_ROWS
        for scored in leads.values()
    ):
        raise InputError(
            f"[series.{source.name}] has too few forecasts at the study's leads in the training "
            "period to learn their errors from. Add its archive, or change leads or [split]."
        )
    models = [
        OutsideModel(
            own=model,
            target=feature_set.target_gauge,
            source=source,
            column=column,
            term=len(model.terms(feature_set).features),
            corrections={
                lead: scored.correction(model, fold.train) for lead, scored in leads.items()
            },
        )
        for model, fold in zip(fit.models, dataset.training_folds, strict=True)
    ]
    return Fit(dataset, models, fit.tables, fit.max_rows)


class _Lead:
    """The `rows` that have an outside forecast and its outcome, and the own model's on some."""

    def __init__(self, fit: Fit, source: Gauge, column: int, lead: pd.Timedelta) -> None:
        self._dataset, self._lead, self._observed = fit.dataset, lead, fit.dataset.observed(lead)
        self._said = issued(source, column, fit.dataset.inputs, lead)
        self.rows = fit.dataset.rows(~np.isnan(self._said.ahead), lead)
        self._unseen = [
            self._sample(model, rows)
            for validation, model in fit.out_of_fold
            if len(rows := self.rows[validation[self.rows]])
        ]

    def correction(self, model: Model, train: np.ndarray) -> Correction:
        """The correction from the rows that a model may `train` on, or none if they are few."""
        if len(rows := self.rows[train[self.rows]]) < _LEAST_ROWS:
            return Correction()
        correction = self._fitted(rows)
        unseen = [self._trial(correction, *sample) for sample in self._unseen]
        # The first fold has only its own training to go by, which flatters the own model.
        is_tried = sum(np.count_nonzero(train[trial.rows]) for trial in unseen) >= _LEAST_ROWS
        trials = unseen if is_tried else [self._trial(correction, *self._sample(model, rows))]
        weight = blend_weight(trials, train, self._prior(trials, train), self._dataset.clock)
        return replace(correction, weight=weight)

    def _fitted(self, rows: np.ndarray) -> Correction:
        """A weighted regression, in which no one flood sets the line."""
        dataset = self._dataset
        scale, said = dataset.feature_set.target_gauge.scale, self._at(rows)
        now, observed = dataset.inputs.last_known[rows], self._observed[rows]
        heights = np.abs(said.ahead - said.ahead.min())
        weights = 1 / (heights + _LOW_WATER * heights.mean() + TINY * scale.span)
        (variance, covariance), _ = np.cov(said.ahead, observed, aweights=weights)
        slope = max(covariance / variance, 0) if heights.any() else 0.0
        intercept = np.average(observed - slope * said.ahead, weights=weights)
        line = Correction(float(slope), float(intercept))
        miss, errors = line.miss(said, now), observed - line.line(said.ahead)
        carry = (weights * miss) @ errors / ((weights * miss) @ miss or 1)
        return replace(line, carry=float(np.clip(carry, 0, 1)))

    def _prior(self, trials: list[Trial], train: np.ndarray) -> float:
        """The best weight if the two errors were independent, times the gain on persistence.

        Corrected, even a worthless forecast is as good as persistence, and must get no weight.
        """
        rows, weights, errors, differences = map(np.concatenate, zip(*trials, strict=True))
        changes = self._observed[rows] - self._dataset.inputs.last_known[rows]
        ours, theirs, still = (
            (weights * train[rows]) @ misses**2
            for misses in (errors, errors - differences, changes)
        )
        return (
            float(ours / (ours + theirs) * (1 - theirs / still)) if theirs < still and ours else 0.0
        )

    def _sample(self, model: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some of the rows, their weights, and a model's forecasts for them."""
        rows, weights = self._dataset.eventful(rows, self._lead, _TRIAL_ROWS)
        return rows, weights, model.predict(self._dataset.inputs[rows], [self._lead])[self._lead]

    def _trial(
        self, correction: Correction, rows: np.ndarray, weights: np.ndarray, ours: np.ndarray
    ) -> Trial:
        now, target = self._dataset.inputs.last_known[rows], self._dataset.feature_set.target_gauge
        theirs = correction.apply(self._at(rows), now, target)
        return Trial(rows, weights, self._observed[rows] - ours, theirs - ours)

    def _at(self, rows: np.ndarray) -> Issued:
        return Issued(self._said.ahead[rows], self._said.now[rows])

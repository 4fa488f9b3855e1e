"""Fit a channel to measured flows, and its share to out-of-fold forecasts."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from riverlens.clock import DAY, ZERO
from riverlens.dataset import Dataset
from riverlens.errors import InputError
from riverlens.features import Gauge, shifted
from riverlens.models.base import Fit, Model
from riverlens.models.weighting import Trial, blend_weight
from riverlens.numerics.regressions import TINY, nonnegative_fit
from riverlens.postprocess.routing.channel import (
    TREND_STEPS,
    Channel,
    Inflow,
    RoutedGauge,
    chunks,
    recent_steps,
    without_gaps,
)
from riverlens.postprocess.routing.model import RoutedModel
from riverlens.records.levels import is_depth
from riverlens.records.units import convert
from riverlens.splits import Fold
from riverlens.study.series import RIVER_KINDS

# A response is a mix of so many Nash cascades, each of so many stores.
_CASCADES, _STORES = 12, 16
_LONGEST, _MOST_STEPS = 10 * DAY, 1000
# What it costs, in shares of the variance, to lose an inflow's whole volume, to double it, and to
# give it another shape than all inflows have together. A gauge may stand for ungauged streams too,
# but if that were free, a creek that was dry in training would be given many times its flood.
# The cost of shape is small, or a smooth release would take the travel time of the other inflows.
_LOSS_COST, _GAIN_COST, _SHAPE_COST = 0.1, 0.02, 0.001
# What it costs to rest that common shape on one cascade.
_PEAKED_COST = 0.003
_USUAL_QUANTILE = 0.99
_TREND_RIDGE = 0.05
_ROWS_A_FOLD = 1200
# The channel's weight in the backup before any error is seen.
_BLIND_SHARE = 0.5
# In floods, the inflows together are expected to carry at most this many times the target's flow.
_MOST_CARRIED = 1.25

Trials = defaultdict[pd.Timedelta, list[Trial]]


def with_routing(fit: Fit, sites: Collection[str]) -> Fit:
    """The fit with the other river gauges routed down, if one of them has a future to route.

    That is a planned release, or one of the `sites`, which have forecasts.
    """
    dataset, target = fit.dataset, fit.dataset.feature_set.target_gauge
    # A tide is no water from above, so the own model keeps it.
    above = [
        gauge
        for gauge in dataset.feature_set.gauges.values()
        if gauge != target and gauge.kind in (("flow",) if gauge.known_ahead else RIVER_KINDS)
    ]
    has_future = any(gauge.takes_plan or gauge.name in sites for gauge in above)
    if target.kind not in RIVER_KINDS or not has_future:
        return fit
    reach = _Reach(dataset, above, sites)
    channels = [reach.channel(fold.train) for fold in dataset.training_folds]
    trials = _trials(fit, channels, is_blind=False)
    blind_trials = _trials(fit, channels, is_blind=True)
    models = [
        _blended(dataset, *parts, trials, blind_trials)
        for parts in zip(fit.models, channels, dataset.training_folds, strict=True)
    ]
    return Fit(dataset, models, fit.tables, fit.max_rows)


def _blended(
    dataset: Dataset, model: Model, channel: Channel, fold: Fold, trials: Trials, blind: Trials
) -> RoutedModel:
    """A fold's model and channel, weighted by the trials in that fold's training period."""
    clock, shares, blind_shares = dataset.clock, {}, {}
    for lead in (ZERO, *dataset.leads):
        # Well within the travel time, the site's own model has seen the same water coming.
        steps = clock.steps(lead)
        prior = steps / (steps + channel.travel_steps + TINY)
        shares[lead] = blend_weight(trials[lead], fold.train, prior, clock)
        blind_shares[lead] = blend_weight(blind[lead], fold.train, _BLIND_SHARE, clock)
    planned = (
        column
        for column, feature in enumerate(dataset.feature_set.features)
        if feature.take == "planned" and feature.series in channel.releases
    )
    highest = float(dataset.target[fold.train].max())
    # The own model alone knows the rain that fell below the sites above.
    beyond = 1 - channel.local_share
    return RoutedModel(model, channel, shares, blind_shares, highest, beyond, tuple(planned))


def _cascades(size: int) -> np.ndarray:
    """The unit responses of Nash cascades, from the fastest to the slowest, by steps."""
    from scipy.special import gammainc

    edges = (np.arange(size + 1) - 0.5).clip(min=0)
    # The slowest has all but passed by the last step.
    means = np.geomspace(min(size / 30, 1), size / 2.8, _CASCADES)
    cascades = np.diff(gammainc(_STORES, _STORES * edges / means[:, None]))
    return np.asarray(cascades / cascades.sum(axis=1, keepdims=True))


class _Reach:
    """The target's flow, and each inflow's after every cascade, for all rows of a dataset."""

    def __init__(self, dataset: Dataset, above: list[Gauge], sites: Collection[str]) -> None:
        self._dataset, self._above = dataset, above
        feature_set, clock, inputs = dataset.feature_set, dataset.clock, dataset.inputs
        self._target, *self._gauges = (
            RoutedGauge(gauge.name, gauge.scale, clock.steps_to_cover(gauge.latency))
            for gauge in (feature_set.target_gauge, *above)
        )
        longest = max(_LONGEST, 10 * clock.step)
        size = min(clock.steps_to_cover(longest), _MOST_STEPS)
        self._cascades = _cascades(size)
        self._routed = np.block(
            [
                [without_gaps(gauge.past(rows, size)) @ self._cascades.T for gauge in self._gauges]
                for rows in chunks(inputs)
            ]
        )
        is_read = inputs.ages[:, feature_set.target_column] == 0
        self._flow = np.where(is_read, self._target.scale.flow(inputs.last_known), np.nan)
        self._inflows = np.hstack([gauge.past(inputs, 1) for gauge in self._gauges])
        self._is_site = [gauge.name in sites and not gauge.is_release for gauge in above]

    def channel(self, train: np.ndarray) -> Channel:
        """The channel that the training rows give."""
        dataset = self._dataset
        flow = np.where(train, self._flow, np.nan)
        gains = np.repeat(self._expected_gains(flow), _CASCADES)
        mix = gains * self._mix(self._routed * gains, flow)
        arriving = self._routed @ mix
        responses = mix.reshape(-1, _CASCADES) @ self._cascades
        known = ~np.isnan(flow)
        slope, intercept = 1.0, 0.0
        if known.any() and arriving[known].std() > TINY:
            slope = max(float(np.polyfit(arriving[known], flow[known], 1)[0]), 0)
            intercept = float(np.mean((flow - slope * arriving)[known]))
        steps = {lead: dataset.clock.steps(lead) + self._target.delay for lead in dataset.leads}
        ungauged = pd.Series(flow - arriving)
        surplus = ungauged - ungauged.rolling(recent_steps(responses.shape[1]), 1).mean()
        from_sites = self._routed @ (mix * np.repeat(self._is_site, _CASCADES))
        return Channel(
            target=self._target,
            column=dataset.feature_set.target_column,
            step=dataset.clock.step,
            inflows=tuple(map(Inflow, self._gauges, responses, self._is_site)),
            trends={lead: _trend(flow - arriving, flow, n) for lead, n in steps.items()},
            intercept=intercept,
            slope=slope,
            usual_surplus=float(np.nan_to_num(surplus.abs().quantile(_USUAL_QUANTILE))),
            releases=tuple(gauge.name for gauge in self._above if gauge.takes_plan),
            most_loss=float(np.max((from_sites - flow)[known], initial=0)),
        )

    def _expected_gains(self, flow: np.ndarray) -> np.ndarray:
        """The gains that conserve water, or equal ones where the units do not tell."""
        target = self._dataset.feature_set.target_gauge
        gains = np.array([_conserving_gain(gauge, target) for gauge in self._above])
        gains = np.nan_to_num(gains, nan=1 / len(gains))
        known = ~np.isnan(flow + self._inflows.sum(axis=1))
        if not known.any():
            return gains
        # Gauges one above the other carry the same water, which must not count twice.
        both = [flow[known], self._inflows[known] @ gains]
        here, upstream = np.quantile(both, _USUAL_QUANTILE, axis=1)
        return np.asarray(gains * np.clip(_MOST_CARRIED * here / max(upstream, TINY), TINY, 1))

    def _mix(self, routed: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """The cascades' weights, from the changes of flow. High flows count more."""
        from scipy.linalg import block_diag

        count = len(self._above)
        horizon = self._dataset.clock.steps(self._dataset.horizon)
        columns, targets = [], []
        spans = {max(horizon // 4, 1), max(horizon // 2, 1), 2 * horizon}
        for span in sorted(spans):
            rows = np.flatnonzero(~np.isnan(flow[span:] + flow[:-span]))
            weights = np.sqrt(np.maximum(np.abs(flow[rows]), np.abs(flow[rows + span])))
            change = weights * (flow[rows + span] - flow[rows])
            size = np.sqrt(len(spans) * change @ change) + TINY
            columns.append((routed[rows + span] - routed[rows]) * (weights / size)[:, None])
            targets.append(change / size)
        changes, target = np.vstack(columns), np.concatenate(targets)
        together = changes.reshape(len(changes), count, _CASCADES).sum(axis=1)
        shape = _penalised_fit(together, target, _PEAKED_COST**0.5 * np.eye(_CASCADES))
        shape /= shape.sum() + TINY
        # Further columns are each inflow's volume beyond the expected one.
        each = np.eye(count)
        volumes = np.hstack([np.kron(each, np.ones(_CASCADES)), -each])
        table = np.vstack([np.pad(changes, ((0, 0), (0, count))), _LOSS_COST**0.5 * volumes])
        shapes = _SHAPE_COST**0.5 * np.kron(each, np.eye(_CASCADES) - shape[:, None])
        shapes = np.vstack([shapes, np.kron(self._outlets(), np.eye(_CASCADES))])
        penalties = block_diag(shapes, _GAIN_COST**0.5 * each)
        target = np.append(target, np.full(count, _LOSS_COST**0.5))
        return _penalised_fit(table, target, penalties)[:-count]

    def _outlets(self) -> np.ndarray:
        """For each dam, its release less its spill, by inflow. Both take the same way down."""
        each = dict(zip((g.name for g in self._above), np.eye(len(self._above)), strict=True))
        dams = self._dataset.feature_set.lakes.spilling
        return np.reshape([each[dam.release] - each[dam.spill] for dam in dams], (-1, len(each)))


def _conserving_gain(gauge: Gauge, target: Gauge) -> float:
    """A gauge's mean flow over the target's, or NaN unless both are volumes in time."""
    if gauge.kind == target.kind == "flow" and not (is_depth(gauge.unit) or is_depth(target.unit)):
        with suppress(InputError):
            mean = convert(np.array([gauge.scale.span]), gauge.unit, target.unit, None)
            return float(mean[0] / target.scale.span)
    return np.nan


def _penalised_fit(table: np.ndarray, target: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The x >= 0 with the least |table x - target|^2 + |penalties x|^2."""
    target = np.pad(target, (0, len(penalties)))
    return nonnegative_fit(np.vstack([table, penalties]), target, np.ones(len(target)))


def _trend(ungauged: np.ndarray, flow: np.ndarray, steps: int) -> float:
    """The change of the ungauged inflow in so many steps, over its latest change."""
    before = ungauged - shifted(ungauged, TREND_STEPS)
    after = shifted(ungauged, -steps) - ungauged
    rows = ~np.isnan(before + after)
    weighted = (np.abs(flow) * before)[rows]
    factor = weighted @ after[rows] / ((1 + _TREND_RIDGE) * weighted @ before[rows] + TINY)
    return float(np.clip(factor, -1, steps / TREND_STEPS))


def _trials(fit: Fit, channels: list[Channel], *, is_blind: bool) -> Trials:
    """By lead and fold, the errors of the site's own model, and how far its channel differs."""
    dataset, trials = fit.dataset, Trials(list)
    leads = [ZERO, *dataset.leads] if is_blind else dataset.leads
    for (validation, model), channel in zip(fit.out_of_fold, channels, strict=False):
        rows = dataset.rows(validation, dataset.horizon)
        if not len(rows) or (is_blind and not dataset.has_backup):
            continue
        rows, weights = dataset.eventful(rows, dataset.horizon, min(_ROWS_A_FOLD, len(rows)))
        inputs = dataset.inputs[rows]
        # High rivers count more, as in the channel's own fit.
        weights = weights * np.abs(channel.target.scale.flow(inputs.last_known))
        unrouted = (model.without_target() if is_blind else model).predict(inputs, leads)
        routed = channel.forecast(inputs, leads, is_blind=is_blind).values.T
        for lead, values in zip(leads, routed, strict=True):
            errors = dataset.observed(lead)[rows] - unrouted[lead]
            trials[lead].append(Trial(rows, weights, errors, values - unrouted[lead]))
    return trials

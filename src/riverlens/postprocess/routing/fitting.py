"""Fit a channel to measured flows, and its share to out-of-fold forecasts."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import DAY, ZERO
from riverlens.dataset import Dataset
from riverlens.errors import InputError
from riverlens.features import Gauge, shifted
from riverlens.models.base import Fit, FoldModel
from riverlens.models.weighting import Trial, blend_weight
from riverlens.numerics.regressions import TINY, nonnegative_fit
from riverlens.postprocess.routing.channel import (
    TREND_STEPS,
    Channel,
    Inflow,
    Station,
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
_LOSS_COST, _GAIN_COST, _SHAPE_COST = 0.1, 0.02, 0.01
# What it costs to rest that common shape on one cascade.
_PEAKED_COST = 0.003
_USUAL_QUANTILE = 0.99
_TREND_RIDGE = 0.05
_ROWS_A_FOLD = 1200
_USUAL_SHARE = 0.5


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
    releases = tuple(gauge.name for gauge in above if gauge.takes_plan)
    if target.kind not in RIVER_KINDS or not (releases or any(g.name in sites for g in above)):
        return fit
    record, folds = _Record(dataset, above, sites), dataset.training_folds
    channels = [replace(record.channel(fold.train), releases=releases) for fold in folds]
    features = enumerate(dataset.feature_set.features)
    planned = tuple(n for n, one in features if one.take == "planned" and one.series in releases)
    trials = [
        list(_trials(dataset, fit.out_of_fold, channels, is_blind=is_blind))
        for is_blind in (False, True)
    ]
    models = []
    for model, channel, fold in zip(fit.models, channels, folds, strict=True):
        shares, blind_shares = (
            {lead: _share(dataset, each, lead, fold) for lead in (ZERO, *dataset.leads)}
            for each in trials
        )
        highest = float(dataset.target[fold.train].max())
        # The own model alone knows the rain that fell below the sites above.
        beyond = 1 - channel.local_share
        models.append(RoutedModel(model, channel, shares, blind_shares, highest, beyond, planned))
    return Fit(dataset, models, fit.tables, fit.max_rows)


def _station(gauge: Gauge, dataset: Dataset) -> Station:
    delay = dataset.clock.steps_to_cover(gauge.latency)
    return Station(gauge.name, gauge.scale, delay)


class _Record:
    """The target's flow, and each inflow's after every cascade, for all rows of a dataset."""

    def __init__(self, dataset: Dataset, above: list[Gauge], sites: Collection[str]) -> None:
        from scipy.special import gammainc

        self._dataset, self._above = dataset, above
        feature_set, clock, inputs = dataset.feature_set, dataset.clock, dataset.inputs
        self._target = _station(feature_set.target_gauge, dataset)
        self._stations = [_station(gauge, dataset) for gauge in above]
        size = min(
            clock.steps_to_cover(min(feature_set.reach, max(_LONGEST, 10 * clock.step))),
            _MOST_STEPS,
        )
        edges, means = (
            (np.arange(size + 1) - 0.5).clip(min=0),
            np.geomspace(min(size / 30, 1), size / 2.8, _CASCADES),
        )
        cascades = np.diff(gammainc(_STORES, _STORES * edges / means[:, None]))
        self._cascades = cascades / cascades.sum(axis=1, keepdims=True)
        self._routed = np.block(
            [
                [without_gaps(one.past(chunk, size)) @ self._cascades.T for one in self._stations]
                for chunk in chunks(inputs)
            ]
        )
        is_read = inputs.ages[:, feature_set.target_column] == 0
        self._flow = np.where(is_read, self._target.scale.flow(inputs.last_known), np.nan)
        self._flows = np.hstack([one.past(inputs, 1) for one in self._stations])
        self._is_site = [gauge.name in sites and not gauge.is_release for gauge in above]

    def channel(self, train: np.ndarray) -> Channel:
        dataset, flow = self._dataset, np.where(train, self._flow, np.nan)
        gains = np.repeat(self._expected_gains(flow), _CASCADES)
        mix = gains * self._mix(self._routed * gains, flow)
        arriving, responses = self._routed @ mix, mix.reshape(-1, _CASCADES) @ self._cascades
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
            inflows=tuple(map(Inflow, self._stations, responses, self._is_site)),
            trends={lead: _trend(flow - arriving, flow, n) for lead, n in steps.items()},
            intercept=intercept,
            slope=slope,
            usual_surplus=float(np.nan_to_num(surplus.abs().quantile(_USUAL_QUANTILE))),
            most_loss=float(np.max((from_sites - flow)[known], initial=0)),
        )

    def _expected_gains(self, flow: np.ndarray) -> np.ndarray:
        """Those that conserve water, or equal ones where the units do not tell."""
        target, gains = self._dataset.feature_set.target_gauge, np.full(len(self._above), np.nan)
        for n, gauge in enumerate(self._above):
            if gauge.kind == target.kind == "flow" and not any(
                map(is_depth, (gauge.unit, target.unit))
            ):
                try:
                    mean = convert(np.array([gauge.scale.span]), gauge.unit, target.unit, None)
                except InputError:
                    continue
                gains[n] = mean[0] / target.scale.span
        gains = np.nan_to_num(gains, nan=1 / len(gains))
        if not (known := ~np.isnan(flow + self._flows.sum(axis=1))).any():
            return gains
        # Gauges one above the other carry the same water, which must not count twice.
        own, theirs = np.quantile([flow[known], self._flows[known] @ gains], 0.99, axis=1)
        return np.asarray(gains * np.clip(1.25 * own / max(theirs, TINY), TINY, 1))

    def _mix(self, routed: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """The cascades' weights, from the changes of flow. High flows count more."""
        count, horizon = len(self._above), self._dataset.clock.steps(self._dataset.horizon)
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
        each, none = np.eye(count), np.zeros((count * _CASCADES, count))
        volumes = np.hstack([np.kron(each, np.ones(_CASCADES)), -each])
        table = np.vstack([np.pad(changes, ((0, 0), (0, count))), _LOSS_COST**0.5 * volumes])
        shapes = _SHAPE_COST**0.5 * np.kron(each, np.eye(_CASCADES) - shape[:, None])
        penalties = np.block([[shapes, none], [none.T, _GAIN_COST**0.5 * each]])
        target = np.append(target, np.full(count, _LOSS_COST**0.5))
        return _penalised_fit(table, target, penalties)[:-count]


def _penalised_fit(table: np.ndarray, target: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The x >= 0 with the least |table x - target|^2 + |penalties x|^2."""
    target = np.pad(target, (0, len(penalties)))
    return nonnegative_fit(np.vstack([table, penalties]), target, np.ones(len(target)))


def _trend(ungauged: np.ndarray, flow: np.ndarray, steps: int) -> float:
    """The change of the ungauged inflow in so many steps, over its latest change."""
    before, after = ungauged - shifted(ungauged, TREND_STEPS), shifted(ungauged, -steps) - ungauged
    rows = ~np.isnan(before + after)
    weighted = (np.abs(flow) * before)[rows]
    factor = weighted @ after[rows] / ((1 + _TREND_RIDGE) * weighted @ before[rows] + TINY)
    return float(np.clip(factor, -1, steps / TREND_STEPS))


def _trials(
    dataset: Dataset, folds: list[FoldModel], channels: list[Channel], *, is_blind: bool
) -> Iterator[dict[pd.Timedelta, Trial]]:
    """For each fold and lead, its own model's errors and how far its channel differs."""
    leads = [ZERO] * is_blind + list(dataset.leads)
    for (validation, model), channel in zip(folds, channels, strict=False):
        rows = dataset.rows(validation, dataset.horizon)
        if not len(rows) or (is_blind and not dataset.has_backup):
            continue
        rows, weights = dataset.eventful(rows, dataset.horizon, min(_ROWS_A_FOLD, len(rows)))
        inputs, observed = dataset.inputs[rows], [dataset.observed(lead)[rows] for lead in leads]
        own = (model.without_target() if is_blind else model).predict(inputs, leads)
        routed = channel.forecast(inputs, leads, is_blind=is_blind).values.T
        # High rivers count more, as in the channel's own fit.
        weights = weights * np.abs(channel.target.scale.flow(inputs.last_known))
        yield {
            lead: Trial(rows, weights, outcome - own[lead], other - own[lead])
            for lead, outcome, other in zip(leads, observed, routed, strict=True)
        }


def _share(
    dataset: Dataset, trials: list[dict[pd.Timedelta, Trial]], lead: pd.Timedelta, fold: Fold
) -> float:
    at_lead = [trial[lead] for trial in trials if lead in trial]
    return blend_weight(at_lead, fold.train, _USUAL_SHARE, dataset.clock)

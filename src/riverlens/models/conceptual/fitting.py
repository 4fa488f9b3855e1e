"""Calibrate the conceptual model, and its backup, on each fold of a dataset."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Gauge, shifted
from riverlens.features.melt import THERMOMETERS
from riverlens.features.start import NOTHING_BORROWED, Borrowed
from riverlens.models.conceptual.calibration import Grid, Sample, calibrate
from riverlens.models.conceptual.model import ConceptualModel, Layout
from riverlens.models.conceptual.parameters import PRIORS, Catchment
from riverlens.numerics.sampling import sample_by_activity, spaced
from riverlens.numerics.windows import window_mean
from riverlens.records.units import convert, measure_of
from riverlens.splits import Fold
from riverlens.study.series import RIVER_KINDS

# The rows and rounds of a calibration. A model that only cross-validates, or a backup, gets fewer.
THOROUGH, QUICK = (500, 10), (240, 5)
# Each zone costs a soil store and two parameters. The gauges of least weight share the last.
MOST_ZONES = 5
MOST_LEADS = 6
_LEAST_SHARE = 1e-4
# Of the flow, for all upstream gauges together, where their units do not tell.
_GUESSED_SHARE = 0.6
_TINY = 1e-9


def fit_conceptual(dataset: Dataset, tasks: TaskMap) -> list[ConceptualModel]:
    """A model for each of the training folds."""
    return tasks(fit_fold, dataset, dataset.training_folds, "Calibrating")


def fit_fold(dataset: Dataset, fold: Fold) -> ConceptualModel:
    layout, known = _layout(dataset), dataset.inputs.last_known
    rows = np.flatnonzero(fold.train & dataset.can_issue)
    rain = dataset.catchment_rain[rows] if layout.rain else np.zeros(len(rows))
    layout = layout.with_means(known[rows], rain)
    borrowed = for_backup = NOTHING_BORROWED
    if start := dataset.start:
        share = start.share(known[rows], layout.step)
        layout = layout.towards(start, share)
        borrowed, for_backup = Borrowed(start.vector, share), Borrowed(start.blind, share)
    catchment, leads = _catchment(dataset, layout, fold), spaced(dataset.leads, MOST_LEADS)
    size, rounds = THOROUGH if fold.train[dataset.holdout.train].all() else QUICK
    sample = sample_of(dataset, layout, rows, leads, size)
    vector = blind = calibrate(catchment, layout.grid, sample, rounds, borrowed=borrowed)
    if dataset.has_backup:
        sample = sample_of(dataset, layout, rows, [ZERO, dataset.horizon], QUICK[0])
        blind = calibrate(
            catchment, layout.grid, sample, QUICK[1], updates=False, borrowed=for_backup
        )
    return ConceptualModel(layout, catchment, vector, blind)


def parameter_table(model: ConceptualModel) -> pd.DataFrame:
    """The calibrated values, with times in hours. Lags and shares name their series."""
    layout, (p, paths), hours = model.layout, model.parameters, model.catchment.step_hours
    rows = [(name, "", value * hours ** PRIORS[name].hours) for name, value in p._asdict().items()]
    for weights, share, lag in zip(layout.zones, paths.shares, paths.lags, strict=True):
        for n in np.flatnonzero(weights):
            rows += [("share", layout.rain[n], share * weights[n])]
            rows += [("lag", layout.rain[n], lag * hours)]
    for name, gain, lag in zip(layout.upstream, *paths[2:], strict=True):
        rows += [("share", name, gain), ("lag", name, lag * hours)]
    return pd.DataFrame(rows, columns=["parameter", "series", "value"])


def _layout(dataset: Dataset) -> Layout:
    """The layout of the sequence that `kind.conceptual_inputs` chose."""
    feature_set, clock = dataset.feature_set, dataset.clock
    gauges, sequence = feature_set.gauges, feature_set.sequence
    upstream = tuple(f.series for f in sequence[2:] if gauges[f.series].kind in RIVER_KINDS)
    snow = next((feature for feature in sequence if feature.take == "melt"), None)
    last = gauges[sequence[-1].series]
    weights = np.array([weight for _, weight in feature_set.rain])
    zone = np.minimum(np.argsort(np.argsort(-weights, kind="stable")), MOST_ZONES - 1)
    zones = (zone == np.arange(min(len(weights), MOST_ZONES))[:, None]) * weights
    leads = [clock.steps(lead) for lead in dataset.leads]
    grid = Grid.of(clock.steps(feature_set.window), leads, DAY / clock.step)
    return Layout(
        step=clock.step,
        edges=grid.edges,
        nodes=grid.nodes,
        target=feature_set.target,
        rain=tuple(name for name, _ in feature_set.rain),
        upstream=upstream,
        scales=tuple(gauges[name].scale for name in (feature_set.target, *upstream)),
        zones=zones / zones.sum(axis=1, keepdims=True),
        snow=snow,
        freezing=THERMOMETERS.get(gauges[snow.series].unit, (0.0,))[0] if snow else 0.0,
        evaporation=abs(last.scale.floor + last.scale.span) if last.kind == "evaporation" else 0.0,
    )


def _catchment(dataset: Dataset, layout: Layout, fold: Fold) -> Catchment:
    feature_set, step = dataset.feature_set, layout.step
    known = np.where(fold.train, dataset.inputs.last_known, np.nan)
    area = dataset.study.series[feature_set.target].area
    upstream = like_shares(dataset, layout)
    zones = (layout.zones > 0) @ np.array([weight for _, weight in feature_set.rain])
    return Catchment(
        step_hours=step / HOUR,
        response_hours=response_hours(known, step),
        mean_flow=layout.usual_flow,
        mean_rain=layout.usual_rain,
        most_gain=gain_of_area(feature_set.target_gauge, area, layout),
        zones=(zones + 1 / max(len(zones), 1)) / 2,
        upstream=upstream / max(upstream.sum() / 0.9, 1),
        fixed=dataset.study.model.parameters or {},
    )


def response_hours(readings: np.ndarray, step: pd.Timedelta) -> float:
    """The time in which the river, at its usual pace, moves by its standard deviation."""
    span, known = max(HOUR // step, 1), readings[~np.isnan(readings)]
    change = np.sqrt(np.nansum((readings - shifted(readings, span)) ** 2) / len(known))
    response = known.std() / change if change else np.inf
    return float(np.clip(response, 1, 100) * span * (step / HOUR))


def like_shares(dataset: Dataset, layout: Layout) -> np.ndarray:
    """Each upstream gauge's mean flow over the target's, or a guess where their units differ."""
    gauges, target = dataset.feature_set.gauges, dataset.feature_set.target_gauge

    def share(name: str) -> float:
        is_like = gauges[name].unit == target.unit and measure_of(target.unit) == "flow"
        if is_like:
            return gauges[name].scale.span / target.scale.span
        return _GUESSED_SHARE / len(layout.upstream)

    return np.array([max(share(name), _LEAST_SHARE) for name in layout.upstream])


def gain_of_area(target: Gauge, area: float | None, layout: Layout) -> float:
    """The flow of 1 mm a step on the whole area, or zero if that is not known."""
    measure = measure_of(target.unit)
    if target.kind != "flow" or not (measure == "depth rate" or (area and measure == "flow")):
        return 0.0
    flow = convert(np.array([HOUR / layout.step]), "mm/h", target.unit, area)
    return float(flow[0] / target.scale.span / layout.unit) * target.scale.root


def sample_of(
    dataset: Dataset, layout: Layout, rows: np.ndarray, leads: list[pd.Timedelta], size: int
) -> Sample:
    """Eventful issue times: the river is about to move, or is high, or it has just rained."""
    blind, target = ZERO in leads, dataset.inputs.last_known
    observed = layout.flow(np.array([dataset.observed(at) if at else target for at in leads]))
    years = len(rows) * (layout.step / DAY) / 365
    rows = rows[np.isfinite(observed[:, rows]).any(axis=0)]
    now = 0.0 if blind else layout.flow(target[rows]) ** 0.75
    moves = np.nan_to_num(observed[:, rows] ** 0.75 - now) ** 2
    activity = (moves / (moves.mean(axis=1, keepdims=True) + _TINY)).mean(axis=0) ** 0.6
    rain = np.nan_to_num(dataset.catchment_rain) if layout.rain else np.zeros(len(target))
    wet = np.nan_to_num(window_mean(rain, max(6 * HOUR // layout.step, 1)))[rows]
    activity = activity / (activity.mean() + _TINY) + 0.4 * wet / (wet.mean() + _TINY)
    kept, weights = sample_by_activity(activity, size, dataset.study.seed)
    rows, observed = rows[kept], observed[:, rows[kept]]

    past = layout.zoned(layout.windows(layout.weather(dataset.inputs.past[rows], blind=blind)))
    everywhere = layout.weather(replace(dataset.inputs.past, ends=np.array([0, len(target) - 1])))
    ahead = (rows[:, None] + np.arange(1, layout.nodes[-1] + 1)).clip(max=len(target) - 1)
    shares = [weight for _, weight in dataset.feature_set.rain]
    if layout.snow:
        shares.append(1.0)
    water = (np.array(shares) @ everywhere.water)[everywhere.ends[0] + ahead]
    return Sample(
        past=past,
        rain=layout.between_nodes(water),
        upstream=layout.upstream_ahead(past, dataset.inputs.past[rows]),
        leads=layout.places(leads),
        observed=np.nan_to_num(observed),
        weights=np.isfinite(observed) * weights / weights.sum(),
        years=years,
    )

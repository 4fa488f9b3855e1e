"""Learn the bands, and all else that comes from errors, on rows that the models had not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from riverlens.models import Backup, Bands, RainResponse, Signs, StandIn, evenly, predict_leads
from riverlens.models.bands import MOST_ROWS
from riverlens.sampling import sample_by_activity
from riverlens.tasks import TaskMap
from riverlens.workflow.duty.replaying import Replay, Shift, replay_without
from riverlens.workflow.problem import Problem

ByLead = dict[pd.Timedelta, Bands]

# Each outage costs a pass over the record. Among more gauges than this, none matters much.
MOST_OUTAGES = 12
# A gauge's loss always shows in the band, even if the folds did as well without it.
LEAST_STRETCH, MOST_STRETCH = 1.15, 10.0
_SAMPLE = 2000


def signs_at(problem: Problem, lead: pd.Timedelta) -> Signs:
    return Signs.of(problem.feature_set, problem.clock.steps(lead))


def fit_bands(
    problem: Problem, past: Replay, judged: np.ndarray, highest: float, *, blind: bool = False
) -> tuple[ByLead, Bands]:
    """Those of each lead and of the peak. `blind` is for forecasts made without the target."""
    inputs = problem.inputs.without_features()

    def fit(lead: pd.Timedelta, forecast: np.ndarray, observed: np.ndarray) -> Bands:
        signs, rows = signs_at(problem, lead), judged & ~np.isnan(forecast + observed)
        signs = signs.blind(problem.feature_set) if blind else signs
        column, most = problem.feature_set.target_column, _SAMPLE if blind else MOST_ROWS
        return Bands.fit(signs, column, inputs[rows], forecast[rows], observed[rows], highest, most)

    bands = {
        lead: fit(lead, past.forecasts[lead], problem.observed(lead)) for lead in problem.leads
    }
    horizon = problem.horizon
    counts = np.any([~np.isnan(problem.observed(lead)) for lead in problem.leads], axis=0)
    peaks = np.where(counts, problem.highest_ahead, np.nan)
    if problem.clock.steps(horizon) <= 1 or np.isnan(peaks + past.peak)[judged].all():
        return bands, bands[horizon]
    return bands, fit(horizon, past.peak, peaks)


def fit_backup(
    problem: Problem, shifts: Sequence[Shift], stand_in: StandIn, highest: float
) -> Backup:
    """Its bands are those of a long outage, which errs on the wide side early in one."""
    forecasts = {lead: np.full(len(problem.inputs), np.nan) for lead in problem.leads}
    for shift in shifts:
        each = (problem.rows(shift.judge, lead) for lead in problem.leads)
        rows = np.unique(np.concatenate(list(each)))
        rows = evenly(rows, 2 * _SAMPLE // len(shifts))
        # A sparse record must still leave some rows with an outcome at every lead.
        rows = np.union1d(rows, [row for trial in shift.trials.values() for row in trial.rows[:1]])
        blind = predict_leads(shift.stand_in.models, problem.inputs[rows]) if shift.stand_in else {}
        for lead, values in blind.items():
            forecasts[lead][rows] = values
    everywhere = np.ones(len(problem.inputs), bool)
    bands = fit_bands(problem, Replay(forecasts, {}), everywhere, highest, blind=True)
    return Backup(stand_in, *bands)


def outage_names(problem: Problem) -> list[str]:
    """The inputs other than the target whose loss is tried: rivers first, then rain by weight.

    A radar is one input, however many bands it has.
    """
    feature_set = problem.feature_set
    weights, gauges = dict(feature_set.rain), feature_set.gauges
    names = dict.fromkeys(g.radar or n for n, g in gauges.items() if n != feature_set.target)
    return sorted(names, key=lambda name: -weights.get(name, 2))[:MOST_OUTAGES]


def learn_stretches(
    problem: Problem,
    shifts: list[Shift],
    past: Replay,
    bands: ByLead,
    tasks: TaskMap,
    drilled_rows: int | None,
) -> dict[pd.Timedelta, np.ndarray]:
    """By lead, how much wider the band must be without each gauge to hold as much as with it."""
    names, gauges = outage_names(problem), list(problem.feature_set.gauges)
    shared = problem, shifts, past, bands, drilled_rows or _SAMPLE
    found = tasks(_stretches, shared, names, "Trying outages") if names else []
    failing = [problem.feature_set.failing_with(name) for name in names]
    usual = LEAST_STRETCH if sum(map(len, failing)) == len(gauges) - 1 else 1.01
    table = np.full((len(gauges), len(bands)), usual)
    for together, stretches in zip(failing, found, strict=True):
        # Stretches add up as variances do, so gauges that fail together share theirs.
        excess = np.clip(stretches, LEAST_STRETCH, MOST_STRETCH) ** 2 - 1
        table[[gauges.index(name) for name in together]] = np.sqrt(1 + excess / len(together))
    table[problem.feature_set.target_column] = 1
    return dict(zip(bands, table.T.copy(), strict=True))


def _stretches(shared: tuple[Problem, list[Shift], Replay, ByLead, int], name: str) -> list[float]:
    problem, shifts, past, bands, sample = shared
    judged = np.any([shift.judge for shift in shifts], axis=0)
    drilled = evenly(problem.rows(judged, problem.horizon), sample)
    without, inputs = replay_without(problem, shifts, name, drilled)
    usual = problem.inputs.without_features()[drilled], past[drilled]
    stretches = []
    for lead, band in bands.items():
        observed = problem.observed(lead)[drilled]
        rows = ~np.isnan(without.forecasts[lead] + observed)
        if not rows.any():
            stretches.append(LEAST_STRETCH)
            continue
        dead, alive = (
            band.needed_stretch(known[rows], made.forecasts[lead][rows], observed[rows])
            for known, made in ((inputs, without), usual)
        )
        stretches.append(dead / alive if alive else LEAST_STRETCH)
    return stretches


def fit_responses(
    problem: Problem, past: Replay, judged: np.ndarray, highest: float
) -> dict[pd.Timedelta, RainResponse]:
    """None for a simulation or without a rain gauge, where there is no scenario to ask about."""
    responses = {}
    for lead in problem.leads if problem.feature_set.rain and problem.study.target.leads else ():
        rows = problem.rows(judged, lead)
        depths = problem.rain_ahead(rows, lead).sum(axis=1)
        rows, depths = rows[~np.isnan(depths)], depths[~np.isnan(depths)]
        if not depths.any():
            return {}
        chosen, weights = sample_by_activity(depths, MOST_ROWS, 0)
        rows = rows[chosen]
        responses[lead] = RainResponse.fit(
            signs_at(problem, lead),
            problem.inputs.without_features()[rows],
            past.forecasts[lead][rows],
            problem.observed(lead)[rows],
            problem.rain_ahead(rows, lead),
            weights,
            highest,
        )
    return responses

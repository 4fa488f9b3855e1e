"""The hindcast with the rain forecasts that were known at each of its rows."""

from dataclasses import replace

import numpy as np

from riverlens.dataset import Dataset
from riverlens.features import Inputs
from riverlens.postprocess.distribution import KNOTS
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.hindcast import FoldModels, Hindcast, with_weather
from riverlens.postprocess.weather.fitting import GROUPS, groups_of
from riverlens.records import Outlook
from riverlens.threads import thread_map

# Of rows times members times steps, which bounds the memory.
_CELLS = 2_000_000


def hindcast_with_weather(
    dataset: Dataset,
    forecaster: Forecaster,
    models: FoldModels,
    usual: Hindcast,
    inputs: Inputs,
    places: np.ndarray,
) -> Hindcast:
    """`usual` and `inputs` are of the dataset's rows at `places`. Those with no issue stay."""
    if (weather := forecaster.weather) is None:
        return usual
    has_issue, members = np.zeros(len(places), bool), 0
    for gauge in (source.gauge for source in weather.sources):
        if isinstance(outlook := inputs.past.outlooks.get(gauge.name), Outlook):
            known = inputs.past.times - int(gauge.latency.total_seconds())
            issued = np.append(outlook.issued, -np.inf)[outlook.newest_issue(known, 0)]
            has_issue |= known - issued <= gauge.max_age.total_seconds()
            members += 2 * max(np.diff(outlook.first_runs).max(initial=0), 10)
    # A validation row is answered by the learned response that had not seen it.
    groups, jobs = np.where(dataset.in_test[places], -1, groups_of(dataset, places)), []
    for validation, model in models.folds:
        for group in range(-1, GROUPS):
            own = validation[places] & has_issue & (groups == group) & ~np.isnan(usual.peak)
            stage = weather if group < 0 else weather.with_learned(group)
            rows, size = np.flatnonzero(own), _CELLS // max(members * weather.steps, 1) + 1
            answering = replace(forecaster, model=model, weather=stage)
            jobs += [(answering, rows[n : n + size]) for n in range(0, len(rows), size)]
    forecasts = {lead: values.copy() for lead, values in usual.forecasts.items()}
    knots = {lead: np.full((len(places), len(KNOTS)), np.nan) for lead in (None, *forecasts)}

    def fill(job: tuple[Forecaster, np.ndarray]) -> None:
        answering, rows = job
        if outcome := with_weather(answering, usual[rows], inputs.without_features()[rows]):
            for lead, values in outcome.values.items():
                forecasts[lead][rows[outcome.rows]] = values
            for key, values in outcome.knots.items():
                knots[key][rows[outcome.rows]] = values

    thread_map(fill, jobs, 2)
    return Hindcast(forecasts, usual.doubts, knots)

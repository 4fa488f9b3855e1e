"""Out-of-fold forecasts for every issue time, as they would have been issued, outages and all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riverlens.dataset import Dataset
from riverlens.features import Inputs, Known
from riverlens.features.upstream import Hydrographs
from riverlens.models.base import ByLead, FoldModel, Leads
from riverlens.numerics.threads import thread_map
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.traces import PASSED_CASES, TRACES, passed_nodes
from riverlens.scores import ensemble_crps

BAND = (0.05, 0.5, 0.95)
# Of rows times nodes times traces, which keeps the arrays in the processor's cache.
_CELLS = 400_000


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


class ModelForecasts(NamedTuple):
    """The models' own forecasts at some `rows` of a record, which are NaN where there is none."""

    rows: np.ndarray
    inputs: Inputs
    values: ByLead

    @property
    def is_made(self) -> np.ndarray:
        return np.asarray(~np.isnan(sum(self.values.values())))

    def take(self, places: np.ndarray) -> "ModelForecasts":
        values = {lead: forecast[places] for lead, forecast in self.values.items()}
        return ModelForecasts(self.rows[places], self.inputs[places], values)


@dataclass(frozen=True)
class Hindcast:
    """What was read from the traces of some rows, by lead. It is NaN where there were none.

    `bands` have a column for each of `BAND`. `ranks` count the traces under the observation.
    `chances` are by warning level. `packed` are the traces for the sites below, if asked for,
    and `withheld` is what a lake then does not release.
    """

    forecasts: ByLead
    bands: ByLead
    crps: ByLead
    ranks: ByLead
    chances: dict[str, np.ndarray]
    packed: Hydrographs
    withheld: np.ndarray | None = None


def model_forecasts(dataset: Dataset, models: FoldModels) -> ModelForecasts:
    """The forecasts of every row of the folds, also with no outcome or with a dead target."""
    inputs = dataset.inputs
    values = fold_forecasts(dataset.leads, models, inputs, 0, dataset.can_issue, dataset.on_backup)
    return ModelForecasts(np.arange(len(inputs)), inputs.without_features(), values)


def forecasts_without(
    dataset: Dataset, models: FoldModels, name: str, rows: np.ndarray
) -> ModelForecasts:
    """The forecasts of some ascending rows, if one gauge were dead throughout the folds."""
    feature_set, clock = dataset.feature_set, dataset.clock
    dead, outlooks = models.rows, dict(dataset.records.outlooks)
    values = dataset.screening.readings.iloc[: rows[-1] + 1]
    lost = {part: values[part].mask(dead[: len(values)]) for part in feature_set.failing_with(name)}
    screening = feature_set.screen(values.assign(**lost), clock)
    first = max(rows[0] - clock.steps(feature_set.history(clock)), 0)
    screening, places = screening.tail(len(values) - first), rows - first
    outlooks.pop(name, None)
    # The backup also looks at the target's last reading, and at the last row that held it.
    ages = Known(screening.values, feature_set.gauges, clock).age(feature_set.target)[places]
    held = np.minimum(ages, feature_set.target_gauge.max_age // clock.step)
    needed = np.unique(np.clip([places, places - ages, places - ages + held], 0, None))
    inputs = feature_set.inputs(screening, clock, outlooks, dataset.records.details, needed)
    inputs = inputs.with_upstream_forecasts(
        {n: f for n, f in dataset.inputs.upstream.forecasts.items() if n != name}
    )
    wanted = np.isin(needed, places)
    usual, on_backup = feature_set.can_issue(inputs), feature_set.needs_backup(inputs, clock)
    made = fold_forecasts(dataset.leads, models, inputs, first, wanted & usual, wanted & on_backup)
    return ModelForecasts(first + needed, inputs.without_features(), made).take(wanted)


def make_hindcast(
    dataset: Dataset,
    forecaster: Forecaster,
    models: FoldModels,
    made: ModelForecasts,
    *,
    passes_down: bool = False,
) -> Hindcast:
    """Each row's traces, from the model of its own fold."""
    count, leads, levels = len(made.rows), dataset.leads, dataset.study.target.levels
    forecasts, crps, ranks = np.full((3, count, len(leads)), np.nan)
    bands = np.full((count, len(leads), len(BAND)), np.nan)
    chances = {name: np.full(count, np.nan) for name in levels}
    observed = np.column_stack([dataset.observed(lead)[made.rows] for lead in leads])
    times = forecaster.generator.times
    passed = [times[node] for node in passed_nodes(len(times))]
    packed = np.full((count * passes_down, len(passed), PASSED_CASES), np.nan, np.float16)
    is_dam = passes_down and dataset.feature_set.lakes.own is not None
    withheld = np.zeros((count if is_dam else 0, len(passed), 1 + TRACES), np.float32)

    def fill(job: tuple[Forecaster, np.ndarray]) -> None:
        answering, rows = job
        _, inputs, values = made.take(rows)
        traces = answering.trace_builder(dataset.feature_set, inputs, values).traces()
        places = traces.places(leads)
        forecasts[rows] = traces.value[:, places]
        bands[rows] = traces.quantiles(BAND)[:, places]
        members, outcome = traces.ordered[:, places], observed[rows, :, None]
        crps[rows] = ensemble_crps(observed[rows], members)
        ranks[rows] = ((members < outcome).sum(axis=2) + (members <= outcome).sum(axis=2)) / 2
        for name, level in levels.items():
            chances[name][rows] = traces.chance(level)
        if passes_down:
            packed[rows] = traces.packed(dataset.feature_set.target_gauge.scale).values
            if traces.flows:
                withheld[rows] = traces.flows.passed_withheld(forecaster.generator.nodes)

    jobs = []
    for validation, model in models.folds:
        rows = np.flatnonzero(validation[made.rows] & made.is_made)
        answering = replace(forecaster, model=model)
        jobs += [(answering, chunk) for chunk in chunked(rows, forecaster)]
    thread_map(fill, jobs)

    def by_lead(table: np.ndarray) -> ByLead:
        return dict(zip(leads, table.swapaxes(0, 1), strict=True))

    return Hindcast(
        forecasts=by_lead(forecasts),
        bands=by_lead(bands),
        crps=by_lead(crps),
        ranks=by_lead(ranks),
        chances=chances,
        packed=Hydrographs(passed, packed),
        withheld=withheld if is_dam else None,
    )


def chunked(rows: np.ndarray, forecaster: Forecaster) -> list[np.ndarray]:
    """The rows in pieces, whose traces are made one piece at a time."""
    size = _CELLS // (len(forecaster.generator.nodes) * TRACES) + 1
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def fold_forecasts(
    leads: Leads,
    models: FoldModels,
    inputs: Inputs,
    first: int,
    usual: np.ndarray,
    on_backup: np.ndarray,
) -> ByLead:
    """The forecasts of the marked inputs, whose rows count from the dataset's row `first`."""
    fallback = models.fallback
    found = {lead: np.full(len(inputs), np.nan) for lead in leads}

    def fill(fold: FoldModel) -> None:
        in_fold, model = fold.validation[first + inputs.rows], fold.model
        rows = np.flatnonzero(in_fold & usual)
        if len(rows):
            for lead, values in model.predict(inputs[rows], leads).items():
                found[lead][rows] = values
        rows = np.flatnonzero(in_fold & on_backup)
        if fallback and len(rows):
            last = fallback.last_observation(inputs, rows)
            for lead, values in fallback.predict(model, inputs, rows, last, leads).items():
                found[lead][rows] = values

    thread_map(fill, models.folds, 2)  # More at a time would only multiply the memory.
    return found

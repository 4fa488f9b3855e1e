"""A run's forecasts of many issue times at once, as tables and in other libraries' forms."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO, duration_words, parse_duration
from riverlens.common.extras import require_extra
from riverlens.common.words import list_words
from riverlens.errors import InputError, NoForecastError, blaming
from riverlens.features import FeatureSet, Inputs
from riverlens.models.base import FoldModel
from riverlens.numerics.threads import thread_map
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.hindcast import FoldModels, ModelForecasts, chunked, fold_forecasts
from riverlens.postprocess.reservoir.model import Lake
from riverlens.postprocess.routing.model import channel_of
from riverlens.postprocess.traces import QUANTILES, TRACES, Traces
from riverlens.records import Records
from riverlens.records.frames import as_frame, is_dataset
from riverlens.records.units import standard_spelling
from riverlens.storage.contents import Contents
from riverlens.storage.migrations import with_limits
from riverlens.workflow.reading import RunReader, Time

if TYPE_CHECKING:
    import shap
    import xarray as xr

Bound = Time | None
# Of a radar's grids, a forecast reads only the newest unless it is given a span.
_WHOLE_RECORD = 36_500 * DAY


class _Chunk(NamedTuple):
    """Some issue times, with the name of the model that answers for them."""

    name: str
    forecaster: Forecaster
    made: ModelForecasts


class BatchForecasts:
    """The forecasts from every time of some records, each with only what was known then.

    Unless it `has_backup`, those without the target's own reading are left out.
    """

    def __init__(
        self, run: Contents, records: Records, start: Bound, end: Bound, has_backup: bool
    ) -> None:
        self._run = run
        self._records = records
        self._clock = run.clock
        self._feature_set = with_limits(run, records)
        self._screening = self._feature_set.screen(records.values, run.clock)
        self._inputs = self._read(self._feature_set)
        self._times = records.values.index
        self.leads = run.study.target.leads or (ZERO,)
        with blaming("start"):
            first = self._times[0] if start is None else run.clock.first_instant(start)
        with blaming("end"):
            last = self._times[-1] if end is None else run.clock.instant(end)
        wanted = (self._times >= first) & (self._times <= last)
        if not wanted.any():
            span = " to ".join(map(run.clock.words, self._times[[0, -1]]))
            raise InputError(f"No time lies from start to end. The data span {span}.")
        self._usual = wanted & self._feature_set.can_issue(self._inputs)
        self._on_backup = (
            has_backup & wanted & self._feature_set.needs_backup(self._inputs, run.clock)
        )

    def table(self) -> pd.DataFrame:
        """A row for each issue time and lead."""
        table = pd.concat(thread_map(self._rows_of, list(self._chunks())), ignore_index=True)
        return self._clock.label_table(table)

    def members(self) -> np.ndarray:
        """The traces, as `issue_times` by leads by traces."""

        def at_leads(chunk: _Chunk) -> np.ndarray:
            traces = self._traces(chunk)
            return traces.members[:, traces.places(self.leads)]

        return np.concatenate(thread_map(at_leads, list(self._chunks())))

    @property
    def issue_times(self) -> pd.DatetimeIndex:
        """The labels of the times that have a forecast."""
        return self._labels(np.concatenate([made.rows for _, _, made in self._made]))

    def features(self) -> pd.DataFrame:
        """The value of each term that the model's forecasts are shared among."""
        terms = self._run.forecasters["verified"].model.terms(self._feature_set)
        rows = np.flatnonzero(self._usual)
        names = [feature.name for feature in terms.features]
        return pd.DataFrame(self._read(terms, rows).X, self._labels(rows), names)

    def contributions(self, lead: pd.Timedelta) -> tuple[np.ndarray, pd.DataFrame]:
        """Each issue time's value, and what the `features` and any rain forecast add to it."""
        values, parts = [], []
        for chunk in self._chunks():
            traces = self._traces(chunk)
            inputs = self._inputs[chunk.made.rows]
            (node,) = traces.places([lead])
            shares = chunk.forecaster.model.attribute(self._feature_set, inputs, [lead])[lead]
            added = {f"{name} ahead": part[:, node] for name, part in traces.added.items()}
            parts.append(pd.DataFrame(shares.contributions).assign(**added))
            values.append(traces.value[:, node])
        return np.concatenate(values), pd.concat(parts, ignore_index=True)

    def _read(self, feature_set: FeatureSet, rows: np.ndarray | slice = slice(None)) -> Inputs:
        return feature_set.inputs(
            self._screening, self._clock, self._records.outlooks, self._records.details, rows
        )

    def _labels(self, rows: np.ndarray) -> pd.DatetimeIndex:
        return self._clock.label(self._times[rows]).rename("issue_time")

    @cached_property
    def _made(self) -> list[_Chunk]:
        """As in `forecast`, the refitted model answers only after the record that it learned."""
        is_new = (self._times > self._run.record_end) & ("refitted" in self._run.forecasters)
        found = []
        inputs = self._inputs
        for name, answers in (("verified", ~is_new), ("refitted", is_new)):
            if (answers & (self._usual | self._on_backup)).any():
                forecaster = self._run.forecasters[name]
                _refuse_site(forecaster)
                models = FoldModels([FoldModel(answers, forecaster.model)], forecaster.fallback)
                values = fold_forecasts(self.leads, models, inputs, 0, self._usual, self._on_backup)
                made = ModelForecasts(np.arange(len(inputs)), inputs.without_features(), values)
                found.append(_Chunk(name, forecaster, made.take(np.flatnonzero(made.is_made))))
        if not any(len(chunk.made.rows) for chunk in found):
            target = self._feature_set.target
            raise NoForecastError(f'Too little of "{target}" is known at any of these times.')
        return found

    def _chunks(self) -> Iterator[_Chunk]:
        for name, forecaster, made in self._made:
            for places in chunked(np.arange(len(made.rows)), forecaster):
                yield _Chunk(name, forecaster, made.take(places))

    def _traces(self, chunk: _Chunk) -> Traces:
        _, inputs, values = chunk.made
        return chunk.forecaster.trace_builder(self._feature_set, inputs, values).traces()

    def _rows_of(self, chunk: _Chunk) -> pd.DataFrame:
        traces = self._traces(chunk)
        places = traces.places(self.leads)
        rows = chunk.made.rows
        issued = self._times[rows]
        count = len(self.leads)
        ahead = pd.TimedeltaIndex(np.tile(pd.TimedeltaIndex(self.leads), len(rows)))
        quantiles = traces.quantiles(QUANTILES)[:, places].reshape(-1, len(QUANTILES))
        is_seen = [(issued >= first) & (issued <= last) for first, last in chunk.forecaster.learned]
        columns = {
            "issue_time": issued.repeat(count),
            "lead_hours": ahead / HOUR,
            "valid_time": issued.repeat(count) + ahead,
            "value": traces.value[:, places].ravel(),
            "unit": self._feature_set.target_gauge.unit,
        }
        columns |= {f"q{100 * level:02.0f}": quantiles[:, n] for n, level in enumerate(QUANTILES)}
        for name, level in self._run.study.target.levels.items():
            columns[f"exceedance_{name}"] = traces.exceedance(level)[:, places].ravel()
            columns[f"within_horizon_{name}"] = traces.chance(level).repeat(count)
        columns["on_backup"] = self._on_backup[rows].repeat(count)
        columns["model"] = chunk.name.replace("verified", self._run.study.split.model_name)
        columns["is_unseen"] = ~np.any(is_seen, axis=0).repeat(count)
        return pd.DataFrame(columns)


def _refuse_site(forecaster: Forecaster) -> None:
    model = forecaster.model
    channel = channel_of(model.inflow if isinstance(model, Lake) else model)
    if channel and any(inflow.is_site for inflow in channel.inflows):
        raise InputError(
            "This site's forecasts need those of the sites above it. Use its hindcast, or replay."
        )


class Predicting(RunReader):
    """The methods of a run that take many issue times at once.

    Their `data` is a DataFrame, an xarray Dataset, Series by name or a folder of newer files, and
    by default the run's own. `start` and `end` bound the issue times.
    """

    def predict(self, data: Any = None, *, start: Bound = None, end: Bound = None) -> pd.DataFrame:
        """Forecast from every time in the data, each with only what was known then.

        Parameters
        ----------
        data
            A DataFrame or an xarray Dataset with the run's series. Default: the run's own.
        start, end
            The first and the last issue time. Earlier rows still serve as history.

        Returns
        -------
        pandas.DataFrame
            A row for each `issue_time` and lead, with the `value`, its quantiles and the chances
            of warning levels. `is_unseen` is false where the model learned from the outcome.
        """
        return self._batch(data, start, end).table()

    def traces(self, data: Any = None, *, start: Bound = None, end: Bound = None) -> "xr.DataArray":
        """The traces behind `predict`, by `issue_time`, `lead_hours` and `trace`, in UTC."""
        import xarray as xr

        batch = self._batch(data, start, end)
        coordinates = {
            "issue_time": batch.issue_times.tz_convert(None),
            "lead_hours": [lead / HOUR for lead in batch.leads],
            "trace": np.arange(1, TRACES + 1),
        }
        traces = xr.DataArray(batch.members(), coordinates, list(coordinates))
        return _with_valid_time(traces.rename(self.feature_set.target).assign_attrs(self._units))

    def to_xarray(self) -> "xr.Dataset":
        """The `hindcast` by `issue_time` and `lead_hours`, with units. Times are in UTC."""
        table = self.hindcast.drop(columns=["valid_time", "fold", "on_backup"], errors="ignore")
        table = table.assign(issue_time=table.issue_time.dt.tz_convert(None))
        parts = table.groupby("issue_time").part.first().to_numpy(str)
        dataset = table.drop(columns="part").set_index(["issue_time", "lead_hours"]).to_xarray()
        dataset = dataset.sortby(["issue_time", "lead_hours"])
        for variable in dataset.data_vars.values():
            variable.attrs |= self._units
        return _with_valid_time(dataset.assign_coords(part=("issue_time", parts)))

    def features(self, data: Any = None, *, start: Bound = None, end: Bound = None) -> pd.DataFrame:
        """The feature matrix: a row for each issue time, and a column for each feature."""
        return self._batch(data, start, end).features()

    def shap_values(
        self, lead: str | None = None, data: Any = None, *, start: Bound = None, end: Bound = None
    ) -> "shap.Explanation":
        """The contributions to the forecasts of one lead, as shap's plots take them.

        Parameters
        ----------
        lead
            One of the run's, like "3h". It may be left out if there is only one.
        data, start, end
            As in `predict`.

        Returns
        -------
        shap.Explanation
            With the rows of `features`. Each adds up from its base to the `value` of `predict`.
        """
        require_extra("shap", "shap_values")
        from shap import Explanation

        chosen = self._lead(lead)
        batch = self._batch(data, start, end, has_backup=False)
        features = batch.features()
        values, parts = batch.contributions(chosen)
        names = [*features, *parts.columns[features.shape[1] :]]
        return Explanation(
            parts.to_numpy(),
            base_values=values - parts.to_numpy().sum(axis=1),
            data=features.reindex(columns=names).to_numpy(),
            feature_names=names,
        )

    @property
    def _units(self) -> dict[str, str]:
        unit = self.feature_set.target_gauge.unit
        return {"units": unit} if unit else {}

    def _lead(self, lead: str | None) -> pd.Timedelta:
        leads = self.study.target.leads or (ZERO,)
        with blaming("lead"):
            wanted = leads if lead is None else [parse_duration(lead)]
        if len(wanted) > 1 or wanted[0] not in leads:
            known = list_words(list(map(duration_words, leads)))
            raise InputError(f"lead must be one of the run's, which are {known}.")
        return wanted[0]

    def _batch(
        self, data: Any, start: Bound, end: Bound, *, has_backup: bool = True
    ) -> BatchForecasts:
        if is_dataset(data) or not isinstance(data, Mapping | str | Path | None):
            data = self._checked(data)
        records = self.read(None, None, data, span=_WHOLE_RECORD)
        return BatchForecasts(self, records, start, end, has_backup)

    def _checked(self, data: Any) -> pd.DataFrame:
        """A table must stand for all the readings, or old ones would quietly fill in."""
        frame = as_frame(data)
        gauges = self.feature_set.gauges
        for name, settings in self.study.series.items():
            if name not in gauges or gauges[name].forecasts or settings.mean_of:
                continue
            if name not in frame.values and (
                settings.has_source or settings.column not in frame.values
            ):
                raise InputError(
                    f'data has no column "{name}". Add it, filled with NaN if the gauge is out.'
                )
            stated = frame.units.get(name)
            learned = settings.unit
            if stated and learned and standard_spelling(stated) != standard_spelling(learned):
                raise InputError(f'data has "{name}" in {stated}. Convert it to {learned}.')
        return frame.values


def _with_valid_time(array: Any) -> Any:
    ahead = pd.to_timedelta(array.lead_hours.to_numpy(), "h").round("s").to_numpy()
    valid = array.issue_time.to_numpy()[:, None] + ahead
    return array.assign_coords(valid_time=(("issue_time", "lead_hours"), valid))

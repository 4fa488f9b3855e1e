"""Probes: read a measured store, such as soil moisture, from an LSTM's cell states."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from riverlens.common.tables import Tables, joined_tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.models.lstm.explaining.sample import Budget, answered, probes_of
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.weights import Weights, initial_weights
from riverlens.numerics.sampling import middles

_PENALTIES = 10.0 ** np.arange(-4, 1.5)  # for each row, on standardised states
_FOLDS = 4
_HARMONICS = 3
# Means are taken over the longest of these that gives each part enough of them.
_SPANS = {"month": "datetime64[M]", "day": "datetime64[D]", "step": "datetime64[s]"}
LEAST_MEANS = 12
_DAYS_FOR_A_CYCLE = 700
log = logging.getLogger(__name__)

_EXTREME_MONTHS = 20
_OF_THE_NETWORK = ["best_cell", "linear"]


def correlations(columns: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's correlation of each column with `other`; missing where either is constant."""
    first, second = (each - each.mean(axis=0) for each in (columns.astype(float), other))
    sizes = np.linalg.norm(first, axis=0), np.linalg.norm(second)
    # What rounding leaves of a constant is no variation.
    varies = (sizes[0] > 1e-6 * np.abs(columns).max(axis=0)) & (np.ptp(other) > 0)
    return np.divide(
        second @ first, sizes[0] * sizes[1], np.full(len(varies), np.nan), where=varies
    )


@dataclass(frozen=True)
class Probe:
    """A store's `observed` values at some wall-clock `times`. All but `train_mask` score it."""

    times: np.ndarray
    observed: np.ndarray
    train_mask: np.ndarray

    @cached_property
    def span(self) -> str:
        """What correlations are between the means of: each month, day or step."""
        for name, unit in _SPANS.items():
            parts = self.times[self.train_mask], self.times[~self.train_mask]
            if min(len(np.unique(part.astype(unit))) for part in parts) >= LEAST_MEANS:
                return name
        return "step"

    def means(self, values: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        """The means of each column, over each `span` of some rows."""
        spans = self.times[rows].astype(_SPANS[self.span]).astype("datetime64[s]")
        return pd.DataFrame(values[rows]).groupby(spans).mean()

    def agreement(
        self, columns: np.ndarray, rows: np.ndarray, *, on_anomalies: bool = False
    ) -> np.ndarray:
        """Each column's correlation with the store, on means. Anomalies lack the seasonal cycle."""
        both = np.column_stack([columns, self.observed])
        means = self.means(both - self.cycle(both) if on_anomalies else both, rows).to_numpy()
        return correlations(means[:, :-1], means[:, -1])

    @cached_property
    def knows_seasons(self) -> bool:
        """With less than two years, the seasons cannot be told from that year's weather."""
        return bool(np.ptp(self.times[self.train_mask]) >= np.timedelta64(_DAYS_FOR_A_CYCLE, "D"))

    def cycle(self, values: np.ndarray) -> np.ndarray:
        """What the day of the year alone says of some values: a sum of a few harmonics."""
        years = (self.times - np.datetime64(0, "s")) / np.timedelta64(1, "D") / 365.2425
        angles = 2 * np.pi * np.outer(years, np.arange(1, _HARMONICS + 1))
        waves = np.column_stack([np.ones(len(years)), np.sin(angles), np.cos(angles)])
        return waves @ np.linalg.lstsq(waves[self.train_mask], values[self.train_mask])[0]

    def best_column(self, columns: np.ndarray) -> tuple[int, np.ndarray]:
        """The column that follows the store best, either way up, and it in the store's unit."""
        fits = np.nan_to_num(self.agreement(columns, self.train_mask))
        best = int(np.abs(fits).argmax())
        column, wanted = self.means(
            np.c_[columns[:, best], self.observed], self.train_mask
        ).T.values
        slope = fits[best] * wanted.std() / (column.std() or 1)
        return best, wanted.mean() + slope * (columns[:, best] - column.mean())

    def linear(self, states: np.ndarray) -> np.ndarray:
        """A ridge regression on all cells, its penalty chosen on unbroken blocks of time."""
        spread = states[self.train_mask].std(axis=0, dtype=float)
        X = states / np.where(spread > 1e-6, spread, np.inf)
        known = X[self.train_mask]
        wanted = self.observed[self.train_mask]
        errors = np.zeros(len(_PENALTIES))
        for fit, held in KFold(_FOLDS).split(known):
            # A copy of the store for each penalty, so that one fit serves them all.
            copies = np.tile(wanted[fit, None], len(_PENALTIES))
            guesses = Ridge(_PENALTIES * len(fit)).fit(known[fit], copies).predict(known[held])
            errors += ((guesses - wanted[held, None]) ** 2).sum(axis=0)
        return Ridge(_PENALTIES[errors.argmin()] * len(known)).fit(known, wanted).predict(X)


def rain_indices(rain: np.ndarray, rows: np.ndarray, window: int) -> np.ndarray:
    """Antecedent rain at some rows: a column for each of a range of memories up to the window."""
    filled = pd.Series(rain).fillna(0.0)
    memories = np.geomspace(max(window / 100, 1), window, 12)
    return np.column_stack([filled.ewm(alpha=1 / m).mean().to_numpy()[rows] for m in memories])


def probe_tables(dataset: Dataset, lstm: Lstm, budget: Budget, tasks: TaskMap) -> Tables:
    """Probes learn outside the test period and are scored in it; without one, on validation."""
    part = "test" if dataset.holdout.validation.any() else "validation"
    folds = [dataset.holdout] if part == "test" else dataset.folds
    validation = np.any([fold.validation for fold in folds], axis=0)
    parts = []
    read: dict[bytes, list[np.ndarray]] = {}
    for name, store in probes_of(dataset).items():
        periods = [answered(dataset, lstm, m & ~np.isnan(store)) for m in (~validation, validation)]
        periods = [middles(rows, budget.states(lstm, len(rows))) for rows in periods]
        if fault := _fault(store, periods, part):
            log.warning('The probe "%s" is left out: %s.', name, fault)
            continue
        rows = np.sort(np.concatenate(periods))
        if rows.tobytes() not in read:
            read = {rows.tobytes(): _states(dataset, lstm, rows, tasks)}
        labels = dataset.clock.label(pd.DatetimeIndex(dataset.target.index[rows]))
        probe = Probe(labels.tz_localize(None).to_numpy(), store[rows], ~validation[rows])
        trained, untrained = read[rows.tobytes()]
        controls = dict(_controls(dataset, lstm, rows, probe, untrained))
        tables = _tables(probe, labels, trained, controls, len(lstm.members))
        for table in tables.values():
            table.insert(0, "series", name)
        described = {"part": part, "means_of": probe.span, "unit": dataset.records.units[name]}
        parts.append(tables | {"probes": tables["probes"].assign(**described)})
    return joined_tables(parts)


def _fault(store: np.ndarray, periods: list[np.ndarray], part: str) -> str:
    for rows, where in zip(periods, ("outside", "in"), strict=True):
        if len(rows) < LEAST_MEANS:
            return f"it has {len(rows)} values {where} the {part} period, and needs {LEAST_MEANS}"
        if not np.ptp(store[rows]):
            return f"it never varies {where} the {part} period"
    return ""


def _states(dataset: Dataset, lstm: Lstm, rows: np.ndarray, tasks: TaskMap) -> list[np.ndarray]:
    """The cell states, as rows by cells, of the networks and of as many untrained ones."""
    outputs, cells = lstm.members[0]["head.weight"].shape
    inputs = lstm.members[0]["lstm.weight_ih_l0"].shape[1]
    seeds = range(dataset.study.seed, dataset.study.seed + len(lstm.members))
    members = [*lstm.members, *(initial_weights(inputs, cells, outputs, seed) for seed in seeds)]
    shared = lstm.scaler.sequence(dataset.inputs.X), lstm.attributes, rows, lstm.window
    return np.hsplit(np.hstack(tasks(cell_states, shared, members, "Reading cells")), 2)


def cell_states(shared: tuple[np.ndarray, np.ndarray, np.ndarray, int], of: Weights) -> np.ndarray:
    from riverlens.models.lstm.network.windows import window_states

    return window_states(of, *shared)[1]


def _controls(
    dataset: Dataset, lstm: Lstm, rows: np.ndarray, probe: Probe, untrained: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Estimates of the store that owe nothing to training."""
    if probe.knows_seasons:
        yield "seasonal_cycle", probe.cycle(probe.observed)
    if dataset.feature_set.rain:
        indices = rain_indices(dataset.catchment_rain, rows, lstm.window)
        yield "rain_index", probe.best_column(indices)[1]
    yield "untrained_best_cell", probe.best_column(untrained)[1]
    yield "untrained_linear", probe.linear(untrained)


def _tables(
    probe: Probe,
    labels: pd.DatetimeIndex,
    states: np.ndarray,
    controls: dict[str, np.ndarray],
    members: int,
) -> Tables:
    scored = ~probe.train_mask
    best, in_unit = probe.best_column(states)
    estimates = pd.DataFrame({"best_cell": in_unit, "linear": probe.linear(states)} | controls)
    scores = _scores(probe, estimates)
    member, cell = np.divmod(np.arange(states.shape[1]), states.shape[1] // members)
    cells = pd.DataFrame({"member": member + 1, "cell": cell + 1}).assign(
        correlation=probe.agreement(states, scored),
        fit_correlation=probe.agreement(states, probe.train_mask),
        is_best=np.arange(len(cell)) == best,
    )
    shown = estimates[_OF_THE_NETWORK].assign(observed=probe.observed, state=states[:, best])
    means = probe.means(shown.to_numpy(), scored).set_axis(shown.columns, axis="columns")
    means.index = pd.DatetimeIndex(means.index).tz_localize(labels.tz, "NaT", "shift_forward")
    is_network = scores.probe.isin(_OF_THE_NETWORK)
    chosen = cells[["member", "cell"]].iloc[[best]].astype(float).reset_index(drop=True)
    return {
        "probes": scores[is_network].join(chosen),
        "probe_controls": scores[~is_network].rename(columns={"probe": "control"}),
        "probe_cells": cells,
        "probe_series": shown.set_index(labels.rename("time"))[scored].reset_index(),
        "probe_means": _with_extremes(means.rename_axis("time").reset_index()),
    }


def _scores(probe: Probe, estimates: pd.DataFrame) -> pd.DataFrame:
    values = estimates.to_numpy()
    scored = ~probe.train_mask
    anomalies = probe.agreement(values, scored, on_anomalies=True)
    has_anomalies = probe.knows_seasons & (estimates.columns != "seasonal_cycle")
    return pd.DataFrame({"probe": estimates.columns}).assign(
        correlation=probe.agreement(values, scored),
        anomaly_correlation=np.where(has_anomalies, anomalies, np.nan),
        step_correlation=correlations(values[scored], probe.observed[scored]),
        fit_correlation=probe.agreement(values, probe.train_mask),
    )


def _with_extremes(means: pd.DataFrame) -> pd.DataFrame:
    """The best cell's rank, from 1 for the lowest, and the store's highest and lowest means."""
    count = min(_EXTREME_MONTHS, len(means) // 4)
    rank = means.observed.rank(method="first")
    extreme = np.select([rank > len(means) - count, rank <= count], ["highest", "lowest"], "")
    return means.assign(rank=means.best_cell.rank(method="first").astype(int), extreme=extreme)

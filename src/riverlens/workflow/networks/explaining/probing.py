"""The tables that set an LSTM's cell states against each probe."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.explain.probes import LEAST_MEANS, Probe, correlations, rain_indices
from riverlens.lstm.weights import Weights, initial_weights
from riverlens.models.lstm import Lstm
from riverlens.tables import Tables, joined_tables
from riverlens.tasks import TaskMap
from riverlens.workflow.networks.explaining.budget import Portion, middles
from riverlens.workflow.networks.explaining.period import answered, probes_of
from riverlens.workflow.problem import Problem

log = logging.getLogger(__name__)

_EXTREME_MONTHS = 20
_OF_THE_NETWORK = ["best_cell", "linear"]


def probe_tables(problem: Problem, lstm: Lstm, portion: Portion, tasks: TaskMap) -> Tables:
    """Probes learn outside the test period and are judged in it; without one, on validation."""
    part = "test" if problem.holdout.judge.any() else "validation"
    folds = [problem.holdout] if part == "test" else problem.folds
    judge = np.any([fold.judge for fold in folds], axis=0)
    parts = []
    read: dict[bytes, list[np.ndarray]] = {}
    for name, store in probes_of(problem).items():
        periods = [answered(problem, lstm, mask & ~np.isnan(store)) for mask in (~judge, judge)]
        periods = [middles(rows, portion.states(lstm, len(rows))) for rows in periods]
        if fault := _fault(store, periods, part):
            log.warning('The probe "%s" is left out: %s.', name, fault)
            continue
        rows = np.sort(np.concatenate(periods))
        if rows.tobytes() not in read:
            read = {rows.tobytes(): _states(problem, lstm, rows, tasks)}
        labels = problem.clock.label(pd.DatetimeIndex(problem.target.index[rows]))
        probe = Probe(labels.tz_localize(None).to_numpy(), store[rows], ~judge[rows])
        trained, untrained = read[rows.tobytes()]
        controls = dict(_controls(problem, lstm, rows, probe, untrained))
        tables = _tables(probe, labels, trained, controls, len(lstm.members))
        for table in tables.values():
            table.insert(0, "series", name)
        described = {"part": part, "means_of": probe.span, "unit": problem.records.units[name]}
        parts.append(tables | {"probes": tables["probes"].assign(**described)})
    return joined_tables(parts)


def _fault(store: np.ndarray, periods: list[np.ndarray], part: str) -> str:
    for rows, where in zip(periods, ("outside", "in"), strict=True):
        if len(rows) < LEAST_MEANS:
            return f"it has {len(rows)} values {where} the {part} period, and needs {LEAST_MEANS}"
        if not np.ptp(store[rows]):
            return f"it never varies {where} the {part} period"
    return ""


def _states(problem: Problem, lstm: Lstm, rows: np.ndarray, tasks: TaskMap) -> list[np.ndarray]:
    """Rows by the cells of all members: of the networks, and of as many untrained ones."""
    outputs, cells = lstm.members[0]["head.weight"].shape
    inputs = lstm.members[0]["lstm.weight_ih_l0"].shape[1]
    seeds = range(problem.study.seed, problem.study.seed + len(lstm.members))
    members = [*lstm.members, *(initial_weights(inputs, cells, outputs, seed) for seed in seeds)]
    shared = lstm.encoding.sequence(problem.inputs.X), lstm.attributes, rows, lstm.window
    return np.hsplit(np.hstack(tasks(cell_states, shared, members, "Reading cells")), 2)


def cell_states(shared: tuple[np.ndarray, np.ndarray, np.ndarray, int], of: Weights) -> np.ndarray:
    from riverlens.lstm.windows import window_states

    return window_states(of, *shared)[1]


def _controls(
    problem: Problem, lstm: Lstm, rows: np.ndarray, probe: Probe, untrained: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Estimates of the store that owe nothing to training."""
    if probe.knows_seasons:
        yield "seasonal_cycle", probe.cycle(probe.observed)
    if problem.feature_set.rain:
        indices = rain_indices(problem.catchment_rain, rows, lstm.window)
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
    judged = ~probe.learns
    best, in_unit = probe.best_column(states)
    estimates = pd.DataFrame({"best_cell": in_unit, "linear": probe.linear(states)} | controls)
    scores = _scores(probe, estimates)
    member, cell = np.divmod(np.arange(states.shape[1]), states.shape[1] // members)
    cells = pd.DataFrame({"member": member + 1, "cell": cell + 1}).assign(
        correlation=probe.agreement(states, judged),
        fit_correlation=probe.agreement(states, probe.learns),
        is_best=np.arange(len(cell)) == best,
    )
    shown = estimates[_OF_THE_NETWORK].assign(observed=probe.observed, state=states[:, best])
    means = probe.means(shown.to_numpy(), judged).set_axis(shown.columns, axis="columns")
    means.index = pd.DatetimeIndex(means.index).tz_localize(labels.tz, "NaT", "shift_forward")
    own = scores.probe.isin(_OF_THE_NETWORK)
    chosen = cells[["member", "cell"]].iloc[[best]].astype(float).reset_index(drop=True)
    return {
        "probes": scores[own].join(chosen),
        "probe_controls": scores[~own].rename(columns={"probe": "control"}),
        "probe_cells": cells,
        "probe_series": shown.set_index(labels.rename("time"))[judged].reset_index(),
        "probe_means": _with_extremes(means.rename_axis("time").reset_index()),
    }


def _scores(probe: Probe, estimates: pd.DataFrame) -> pd.DataFrame:
    values, judged = estimates.to_numpy(), ~probe.learns
    anomalies = probe.agreement(values, judged, on_anomalies=True)
    has_anomalies = probe.knows_seasons & (estimates.columns != "seasonal_cycle")
    return pd.DataFrame({"probe": estimates.columns}).assign(
        correlation=probe.agreement(values, judged),
        anomaly_correlation=np.where(has_anomalies, anomalies, np.nan),
        step_correlation=correlations(values[judged], probe.observed[judged]),
        fit_correlation=probe.agreement(values, probe.learns),
    )


def _with_extremes(means: pd.DataFrame) -> pd.DataFrame:
    """The best cell's rank, from 1 for the lowest, and the store's highest and lowest means."""
    count, rank = min(_EXTREME_MONTHS, len(means) // 4), means.observed.rank(method="first")
    extreme = np.select([rank > len(means) - count, rank <= count], ["highest", "lowest"], "")
    return means.assign(rank=means.best_cell.rank(method="first").astype(int), extreme=extreme)

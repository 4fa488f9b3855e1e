"""Attribute a few days at a time, and keep only what the tables need."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riverlens.explain.influence import steps_of_influence
from riverlens.features import Inputs
from riverlens.lstm.explained import Explained
from riverlens.lstm.integrating import integrated_gradients
from riverlens.models.lstm import Lstm
from riverlens.study.attributions import ATTRIBUTIONS

_MOST_VALUES = 2**19  # in the windows of one task
_MOST_LAG_BINS = 92


@dataclass(frozen=True)
class Subject:
    """`owners` is features by series: 1 where a feature is made from a series."""

    lstm: Lstm
    inputs: Inputs
    owners: np.ndarray
    share: float


class Job(NamedTuple):
    method: str
    rows: np.ndarray
    output: int
    seed: int
    keeps_lags: bool = False


@dataclass(frozen=True)
class Digest:
    """What is kept of a job's attributions.

    `steps` and `at_edge` are days by series, and `sizes` each feature's absolute sum. `lags` is
    days by series by `lag_bins`. `checks` has the integral's change, gap and points for each day.
    """

    steps: np.ndarray
    at_edge: np.ndarray
    sizes: np.ndarray
    lags: np.ndarray | None
    checks: np.ndarray | None


def jobs_for(lstm: Lstm, method: str, rows: np.ndarray, output: int, seed: int) -> list[Job]:
    """Each takes days from the whole period, so that permutation swaps values among seasons."""
    fitting = _MOST_VALUES // (lstm.window * len(lstm.encoding.series))
    # With at most four, no job is left with the one day that cannot be permuted.
    count = -(-len(rows) // max(min(ATTRIBUTIONS[method].days_a_task, fitting), 4))
    return [Job(method, rows[n::count], output, (seed + n) % 2**32) for n in range(count)]


def lag_bins(window: int) -> np.ndarray:
    """The first lag of each."""
    return np.arange(0, window, -(-window // _MOST_LAG_BINS))


def explained_windows(lstm: Lstm, inputs: Inputs, output: int) -> tuple[Explained, np.ndarray]:
    """The baseline has every feature at its mean and, in a forecast, every gauge reporting."""
    windows = lstm.windows(inputs)
    origin = (np.arange(windows.shape[2]) >= len(lstm.encoding.series)).astype(np.float32)
    return Explained(lstm.members, lstm.attributes, output, origin), windows - origin


def attribute(subject: Subject, job: Job) -> Digest:
    from riverlens.lstm import attributions

    given, checks = explained_windows(subject.lstm, subject.inputs[job.rows], job.output), None
    if job.method == "integrated_gradients":
        values, start, end, gaps, points = integrated_gradients(*given)
        checks = np.column_stack([end - start, gaps, points])
    elif ATTRIBUTIONS[job.method].takes_seed:
        values = getattr(attributions, job.method)(*given, job.seed)
    else:
        values = getattr(attributions, job.method)(*given)
    values = values[..., : len(subject.owners)]
    by_series = np.abs(values @ subject.owners).transpose(0, 2, 1)
    bins = lag_bins(subject.lstm.window)
    return Digest(
        *steps_of_influence(by_series, subject.share),
        sizes=np.abs(values).sum(axis=(0, 1), dtype=float),
        lags=np.add.reduceat(by_series[..., ::-1], bins, axis=2) if job.keeps_lags else None,
        checks=checks,
    )

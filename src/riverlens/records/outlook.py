"""Weather forecasts: values with an issue time as well as a valid time, in one or more members."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

# If the newest issue does not reach far enough, so many earlier ones are tried.
_ISSUES_TRIED = 4


@dataclass(frozen=True)
class Outlook:
    """Times are in seconds. A run is one member of one issue, and runs are in order of issue.

    Each run is a curve of running totals: of the depth for rain, and else of value times seconds.
    `keys` holds each point's run in its upper half, and its time since `origin` in the lower.
    """

    is_depth: bool
    issued: np.ndarray
    first_runs: np.ndarray  # of each issue, and then the count of all
    origin: int
    keys: np.ndarray
    totals: np.ndarray

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, *, is_depth: bool) -> Self:
        """Rows of `issued, member, valid, span, value`, sorted, where `span` ends at `valid`."""
        starts = ~rows.duplicated(["issued", "member"]).to_numpy()
        run = np.cumsum(starts) - 1
        amounts = rows.value if is_depth else rows.value * rows.span
        totals = amounts.groupby(run).cumsum(skipna=False).to_numpy()
        begins = (rows.valid - rows.span).to_numpy()[starts]
        origin = int(begins.min()) if len(rows) else 0
        times = np.concatenate([begins, rows.valid.to_numpy()]) - origin
        keys = np.concatenate([run[starts], run]).astype(np.int64) << 32 | times.astype(np.int64)
        order = np.argsort(keys, kind="stable")
        issued, first_runs = np.unique(rows.issued.to_numpy()[starts], return_index=True)
        first_runs = np.append(first_runs, len(begins))
        totals = np.concatenate([np.zeros(len(begins)), totals])
        return cls(is_depth, issued, first_runs, origin, keys[order], totals[order])

    def newest_issue(self, times: np.ndarray, latency: int) -> np.ndarray:
        """The place in `issued` of the newest that is known at each time, or -1."""
        return np.searchsorted(self.issued, times - latency, "right") - 1

    def ahead(
        self, times: np.ndarray, window: int, latency: int, max_age: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The members' mean and spread over the window after each time, as known at that time."""
        mean, spread = np.full((2, len(times)), np.nan)
        newest = self.newest_issue(times, latency)
        for back in range(min(_ISSUES_TRIED, len(self.issued))):
            issue = newest - back
            is_fresh = times - latency - self.issued[issue.clip(min=0)] <= max_age
            rows = np.flatnonzero(np.isnan(mean) & (issue >= 0) & is_fresh)
            counts = np.diff(self.first_runs)[issue[rows]]
            which = np.repeat(np.arange(len(rows)), counts)
            members = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
            runs, start = self.first_runs[issue[rows]][which] + members, times[rows][which]
            amounts = self._total(runs, start + window) - self._total(runs, start)
            by_row = pd.Series(amounts if self.is_depth else amounts / window).groupby(which)
            # Rounding removes what subtracting two totals leaves of a dry spell.
            mean[rows], spread[rows] = by_row.mean().round(9), by_row.std(ddof=0).round(9)
        return mean, spread

    def _total(self, runs: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Each run's curve at a time, or NaN outside it."""
        wanted = runs.astype(np.int64) << 32 | (times - self.origin).clip(0, 2**32 - 1)
        after = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        before = np.where(self.keys[after] == wanted, after, after - 1)
        low, high = self.keys[before], self.keys[after]
        inside = (low >> 32 == runs) & (low <= wanted) & (wanted <= high) & (high >> 32 == runs)
        along = (wanted - low) / np.maximum(high - low, 1)
        totals = self.totals[before] + along * (self.totals[after] - self.totals[before])
        return np.where(inside & (times >= self.origin), totals, np.nan)

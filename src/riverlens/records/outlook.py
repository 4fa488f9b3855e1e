"""Weather forecasts: values with an issue time as well as a valid time, in one or more members."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

# If the newest issue does not reach far enough, so many earlier ones are tried.
_ISSUES_TRIED = 4
# An issue is late once it is this many times older than the usual wait, within these seconds.
_LATE_AFTER = 1.5
_SOONEST = 3 * 3600
_LATEST = 36 * 3600
_FIRST_WAIT = 12 * 3600


class Members(NamedTuple):
    """A row for each member of the issue in use at each time, and a column for each step ahead.

    `owners` has the place of each row's time, in order, and `ages` the seconds since its issue.
    Where that issue ends, `is_own` is false, and the value is an earlier issue's mean, or NaN.
    """

    owners: np.ndarray
    ages: np.ndarray
    values: np.ndarray
    is_own: np.ndarray

    def take(self, rows: np.ndarray) -> "Members":
        return Members(*(part[rows] for part in self))

    def mean(self, values: np.ndarray, count: int) -> np.ndarray:
        """Of some values by member, for each of so many times. NaN where there is no issue."""
        means = pd.DataFrame(values).groupby(self.owners).mean().reindex(range(count))
        return np.asarray(means.to_numpy(float).reshape(count, *values.shape[1:]))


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

    @classmethod
    def empty(cls) -> Self:
        none = np.empty(0, np.int64)
        return cls(True, none, np.zeros(1, int), 0, none, np.empty(0))

    def rows(self, issue: int) -> pd.DataFrame:
        """One issue as `from_rows` takes it."""
        first, last = self.keys.searchsorted(self.first_runs[issue : issue + 2] << 32)
        runs, times = np.divmod(self.keys[first:last], 2**32)
        spans = np.diff(times)
        amounts = np.diff(self.totals[first:last]).round(9)
        rows = {"issued": self.issued[issue], "member": runs[1:] - runs[0]}
        table = pd.DataFrame(rows | {"valid": times[1:] + self.origin, "span": spans})
        table = table.assign(value=amounts)[np.diff(runs) == 0]
        return table if self.is_depth else table.assign(value=table.value / table.span)

    def is_late(self, times: np.ndarray, latency: int, max_age: int) -> np.ndarray:
        """Whether the newest issue has run out, or is older than the last few waits explain."""
        waits = pd.Series(self.issued).diff().rolling(_ISSUES_TRIED, min_periods=1).median()
        allowed = (_LATE_AFTER * waits.fillna(_FIRST_WAIT)).clip(_SOONEST, _LATEST)
        ends = self.keys[self.keys.searchsorted(self.first_runs[:-1] + 1 << 32) - 1] % 2**32
        due = np.minimum(
            self.issued + latency + allowed.clip(upper=max_age), ends + self.origin - 1
        )
        return np.asarray(times > np.append(due, -np.inf)[self.newest_issue(times, latency)])

    def brought_forward(self, known: int, until: int) -> Self:
        """With the issues after `known`, and up to `until`, as if issued at the former."""
        is_new = (self.issued > known) & (self.issued <= until)
        return replace(self, issued=np.where(is_new, known, self.issued))

    def members(self, times: np.ndarray, edges: np.ndarray, latency: int, max_age: int) -> Members:
        """Depths or means between `edges`, which are seconds after each time, as known then."""
        newest = self.newest_issue(times, latency)
        found = self._members(times, edges, newest, times - latency - max_age)
        for back in range(1, _ISSUES_TRIED):
            is_short = np.isnan(found.values[:, [0, -1]]).any(axis=1)
            if len(short := np.unique(found.owners[is_short])):
                oldest = times[short] - latency - max_age
                older = self._members(times[short], edges, newest[short] - back, oldest)
                means = np.full((len(times), len(edges) - 1), np.nan)
                means[short] = older.mean(older.values, len(short))
                np.copyto(found.values, means[found.owners], where=np.isnan(found.values))
        return found

    def _members(
        self, times: np.ndarray, edges: np.ndarray, issues: np.ndarray, oldest: np.ndarray
    ) -> Members:
        """Of one issue for each time, unless it is older than `oldest` or has run out."""
        rows = np.flatnonzero(issues >= 0)
        rows = rows[self.issued[issues[rows]] >= oldest[rows]]
        runs, which = self._runs(issues[rows])
        owners = rows[which]
        amounts = np.diff(self._total(runs[:, None], times[owners, None] + edges)).round(9)
        values = amounts / (1 if self.is_depth else np.diff(edges))
        ages = times[owners]
        found = Members(owners, ages - self.issued[issues[owners]], values, ~np.isnan(values))
        return found.take(np.flatnonzero(found.is_own[:, edges[1:] > 0].any(axis=1)))

    def _runs(self, issues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of some issues, and the place of each one's issue among these."""
        counts = np.diff(self.first_runs)[issues]
        which = np.repeat(np.arange(len(issues)), counts)
        members = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
        return self.first_runs[issues][which] + members, which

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
            runs, which = self._runs(issue[rows])
            start = times[rows][which]
            amounts = self._total(runs, start + window) - self._total(runs, start)
            by_row = pd.Series(amounts if self.is_depth else amounts / window).groupby(which)
            # Rounding removes what subtracting two totals leaves of a dry spell.
            mean[rows] = by_row.mean().round(9)
            spread[rows] = by_row.std(ddof=0).round(9)
        return mean, spread

    def at(self, issues: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The members' mean of a state such as flow, on straight lines between its valid times."""
        runs, which = self._runs(issues)
        wanted = runs.astype(np.int64) << 32 | (times[which] - self.origin).clip(0, 2**32 - 1)
        after = np.searchsorted(self.keys, wanted).clip(1, len(self.keys) - 1)
        before = (after - (self.keys[after] != wanted)).clip(min=1)
        # A run's first key only opens the span of its first value.
        inside = (self.keys[before - 1] >> 32 == runs) & (self.keys[after] >> 32 == runs)
        inside &= (self.keys[before] <= wanted) & (wanted <= self.keys[after])
        low, high = (
            (self.totals[n] - self.totals[n - 1]) / np.maximum(self.keys[n] - self.keys[n - 1], 1)
            for n in (before, after)
        )
        along = (wanted - self.keys[before]) / np.maximum(self.keys[after] - self.keys[before], 1)
        values = np.where(inside, low + along * (high - low), 0)
        counts = np.bincount(which, inside, len(times))
        return np.bincount(which, values, len(times)) / np.where(counts > 0, counts, np.nan)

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

"""One site's successive forecasts beside what then happened, and the messages that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.issuing.alerts import Alert, Status, next_status
from riverlens.issuing.forecast import Forecast, NoForecast
from riverlens.numerics.windows import highest_ahead
from riverlens.verification import LevelWatch
from riverlens.warning_state import WarningState

_FIRST_COLUMNS = [
    *("issue_time", "lead_hours", "valid_time", "forecast", "observed", "q05", "q95", "status")
]


@dataclass(frozen=True, eq=False)
class SiteReplay:
    """`notices` are in the order of issue. `observed` is the river with hindsight, by instant."""

    notices: tuple[Forecast | NoForecast, ...]
    observed: pd.Series

    @property
    def first(self) -> Forecast | NoForecast:
        return self.notices[0]

    @property
    def clock(self) -> Clock:
        return self.first.clock

    @cached_property
    def issue_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex([notice.issue_time for notice in self.notices])

    @cached_property
    def in_force(self) -> pd.Series:
        """The height of the level in force at each issue time, or NaN."""
        heights = [self.first.levels.get(alert.level or "") for alert in self.alerts]
        return pd.Series(heights, self.issue_times, float)

    @cached_property
    def forecasts(self) -> list[Forecast]:
        return [notice for notice in self.notices if isinstance(notice, Forecast)]

    @cached_property
    def leads(self) -> list[pd.Timedelta]:
        first = self.notices[0]
        if isinstance(first, NoForecast):
            return [*first.leads]
        return [ahead.lead for ahead in first.forecasts]

    @cached_property
    def river(self) -> pd.Series:
        """`observed`, by label."""
        return self.observed.set_axis(self.clock.label(self.observed.index))

    @cached_property
    def _chain(self) -> list[tuple[WarningState, Alert]]:
        """The warning and the message of each issue time, starting with no warning in force."""
        chain: list[tuple[WarningState, Alert]] = []
        for notice in self.notices:
            before = Status(*chain[-1]) if chain else Status()
            chain.append(next_status(before, notice, self.clock.unlabel(notice.issue_time)))
        return chain

    @cached_property
    def alerts(self) -> list[Alert]:
        return [alert for _, alert in self._chain]

    @cached_property
    def crossings(self) -> pd.DataFrame:
        """Each level's hits, misses and false alarms, by the messages. Times are labels.

        `is_from_start` marks a warning that the first message gave, which may have come earlier.
        """
        levels, clock, first = self.first.levels, self.clock, self.first.issue_time
        issued = clock.unlabel(self.issue_times)
        standing = self.in_force.set_axis(issued).reindex(self.observed.index)
        horizon = max(self.leads, default=ZERO)
        columns = ["level", "threshold", "time", "outcome", "peak", "hours_gained", "is_from_start"]
        if not self.observed.count():
            return pd.DataFrame(columns=columns)
        tables = []
        for name, level in levels.items():
            watch = LevelWatch(
                observed=self.observed,
                highest_ahead=highest_ahead(self.observed, clock.steps(horizon)),
                chance=np.full(len(standing), np.nan),
                scored=self.observed.index.isin(issued),
                level=level,
                warned=(standing >= level).to_numpy(),
                horizon=horizon,
                clock=clock,
            )
            events = clock.label_table(watch.events())
            is_from_start = events.hours_gained >= (events.time - first) / HOUR
            tables.append(events.assign(level=name, threshold=level, is_from_start=is_from_start))
        tables = [table[columns] for table in tables if len(table)]
        whole = pd.concat(tables) if tables else pd.DataFrame(columns=columns)
        return whole.sort_values("time", ignore_index=True)

    def to_frame(self) -> pd.DataFrame:
        """The columns of `forecast --format csv`, with the outcome, the states and the message."""
        tables = []
        for notice, alert in zip(self.notices, self.alerts, strict=True):
            table = notice.to_frame().rename(columns={"value": "forecast"})
            states = notice.inputs if isinstance(notice, Forecast) else ()
            if isinstance(notice, NoForecast):
                leads = pd.TimedeltaIndex(notice.leads)
                table = table.loc[[0] * len(leads)].assign(
                    lead_hours=leads / HOUR, valid_time=notice.issue_time + leads, forecast=np.nan
                )
            said = {"message": alert.type, "warning": alert.level or ""}
            tables.append(table.assign(**said, **{f"state_{s.series}": s.state for s in states}))
        whole = pd.concat(tables, ignore_index=True)
        whole["observed"] = self.river.reindex(whole.valid_time).to_numpy()
        return whole.reindex(columns=[*dict.fromkeys([*_FIRST_COLUMNS, *whole])])

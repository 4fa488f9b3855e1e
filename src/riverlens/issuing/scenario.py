"""A what-if: more rain than the forecast expects, or another plan for a series known ahead."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock, duration_words, parse_duration
from riverlens.common.words import amount_words, list_words
from riverlens.errors import InputError, blaming, suggest
from riverlens.features import Gauge
from riverlens.issuing.situation import Situation
from riverlens.records import Outlook, Plan
from riverlens.records.forecasts.given import read_hyetograph, read_plan

DEEPEST_MM = 2000

Plans = Mapping[str, float | str | Path]


@dataclass(frozen=True)
class Scenario:
    """A what-if of `depth` mm over the catchment, and of other `plans`.

    The rain falls as in the `hyetograph`, or else evenly over the next `duration`. A plan is one
    value from now on, or values by Unix time.
    """

    depth: float = 0.0
    duration: pd.Timedelta = ZERO
    hyetograph: Outlook | None = None
    plans: dict[str, float | pd.Series] = field(default_factory=dict)
    words: str = ""

    @classmethod
    def of(
        cls, rain: str | Path | None, plans: Plans, gauges: Mapping[str, Gauge], clock: Clock
    ) -> Self | None:
        if rain is None and not plans:
            return None
        scenario = cls() if rain is None else cls.parse(rain, clock)
        words, known = [scenario.words], [name for name, g in gauges.items() if g.takes_plan]
        for name, given in plans.items():
            if name not in known:
                advice = suggest(name, known) if known else "Give it known_ahead = true first."
                raise InputError(f'"{name}" is no series that is known ahead. {advice}')
            with blaming(f'The plan for "{name}"'):
                scenario.plans[name], what = _plan(given, gauges[name], clock)
            words.append(f"{gauges[name].label} {what}")
        return replace(scenario, words=list_words([*filter(None, words)]))

    @classmethod
    def parse(cls, text: str | Path, clock: Clock) -> Self:
        match = re.fullmatch(
            r"\s*\+?(\d+(?:\.\d+)?)\s*mm\s*(?:/|in|over)\s*(\d.*)", str(text).lower()
        )
        if not match:
            return cls._from_file(Path(text), clock)
        with blaming(f'The rain scenario "{text}"'):
            depth, duration = float(match[1]), parse_duration(match[2])
            if not clock.steps(duration) or depth > DEEPEST_MM:
                raise InputError(f"it must last a step or more, and be {DEEPEST_MM} mm at most.")
        words = f"{amount_words(depth, 'mm')} more rain in the next {duration_words(duration)}"
        return cls(depth, duration, words=words)

    @classmethod
    def _from_file(cls, path: Path, clock: Clock) -> Self:
        if len(path.name) > 255 or not path.is_file():
            raise InputError(
                f'"{path}" is no rain scenario. Write it like "40mm in 6h", or name a file of '
                "times and mm."
            )
        rows = read_hyetograph(path, clock)
        if (totals := rows.groupby("member").value.sum()).max() > DEEPEST_MM:
            raise InputError(f"{path} holds more than {DEEPEST_MM} mm. Check its unit.")
        members = f", the mean of {len(totals)} members" if len(totals) > 1 else ""
        words = f"{amount_words(totals.mean(), 'mm')} more rain as in {path.name}{members}"
        return cls(totals.mean(), ZERO, Outlook.from_rows(rows, is_depth=True), words=words)

    @property
    def has_rain(self) -> bool:
        return bool(self.duration or self.hyetograph)

    def future(self, time: pd.Timestamp, horizon: pd.Timedelta, clock: Clock) -> np.ndarray:
        """A row for each member, with the depth in each step after the issue time."""
        steps = np.arange(clock.steps(horizon) + 1)
        if self.hyetograph is None:
            is_raining = steps[None, 1:] <= clock.steps(self.duration)
            return np.where(is_raining, self.depth * (clock.step / self.duration), 0)
        edges = int(time.timestamp()) + steps * int(clock.step.total_seconds())
        members = self.hyetograph.rows(0).groupby("member")
        curves = [
            np.interp(edges, [(m.valid - m.span).iloc[0], *m.valid], [0, *m.value.cumsum()])
            for _, m in members
        ]
        if self.depth and not np.diff(curves).any():
            raise InputError(
                f"None of the scenario's rain falls in the {duration_words(horizon)} after "
                f"{clock.words(time)}. Correct its times, or choose the issue time with --at."
            )
        return np.diff(curves)

    def with_plans(self, situation: Situation, horizon: pd.Timedelta) -> Situation:
        """The situation with its own plans in place of the study's, after the issue time."""
        now, step = int(situation.time.timestamp()), int(situation.clock.step.total_seconds())
        times = now + step * np.arange(1, situation.clock.steps(horizon) + 1)
        outlooks = dict(situation.records.outlooks)
        for name, given in self.plans.items():
            gauge, plan = situation.feature_set.gauges[name], outlooks.get(name)
            if gauge.is_release and not gauge.known_ahead:
                plan = Plan(now, step, situation.known.series(name)[-1:])
            if not isinstance(plan, Plan) or np.isnan(plan.at(np.array(now))):
                raise InputError(f"A what-if needs the present {gauge.label}, which is not known.")
            if not isinstance(given, pd.Series):
                values = np.full(len(times), given)
            elif gauge.kind == "flow":
                values = given.reindex(times, method="ffill").to_numpy()
            else:
                values = np.interp(times, given.index, given, np.nan, np.nan)
            if np.isnan(values).all():
                raise InputError(
                    f'The plan for "{name}" has nothing in the {duration_words(horizon)} after '
                    f"{situation.clock.words(situation.time)}. Correct its times."
                )
            outlooks[name] = plan.replaced(now, values)
        return situation.with_outlooks(outlooks) if self.plans else situation


def _plan(given: float | str | Path, gauge: Gauge, clock: Clock) -> tuple[float | pd.Series, str]:
    """A plan's values, and words for them."""
    try:
        value = float(str(given))
    except ValueError:
        path = Path(str(given))
        return read_plan(path, gauge.name, gauge.kind, gauge.unit, clock), f"as in {path.name}"
    if not np.isfinite(value) or (value < 0 and gauge.scale.root):
        raise InputError(f"{given} is no possible {gauge.label}. Give a number, or a file.")
    return value, f"at {gauge.amount(value)} from now on"

"""Where everything lies in the bulletin's chart, in the units of its SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, duration_words
from riverlens.issuing.forecast import Forecast

WIDTH, HEIGHT = 380, 250
LEFT, RIGHT, TOP, BOTTOM = 52, 366, 22, 222
# The rain has a strip of its own, above the top of the river's chart.
RAIN_TOP, RAIN_BOTTOM = -46, -6
_LEAST_PAST_STEPS = 36
_TICK_HOURS = (0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720, 2160, 8760)

Mark = tuple[float, str]


@dataclass(frozen=True)
class RainStrip:
    """Outlines of bars, by what they show, and the words for the height of the strip."""

    bars: dict[str, str]
    height: str
    unit: str


@dataclass(frozen=True)
class FanChart:
    """Lines are lists of points as SVG spells them. A mark is a place and its label."""

    observed: list[str]
    forecast: str
    dots: list[tuple[float, float]]
    outer: str
    inner: str
    now: float
    levels: list[Mark]
    heights: list[Mark]
    times: list[Mark]
    rain: RainStrip | None


def fan_chart(forecast: Forecast) -> FanChart:
    leads, issued, past = forecast.forecasts, forecast.issue_time, forecast.observed
    # Long leads need the room more than the past does.
    past = past.iloc[-max(forecast.clock.steps(forecast.horizon), _LEAST_PAST_STEPS) :]
    first, last = past.index[0], max(leads[-1].valid_time, issued + forecast.clock.step)
    values = [*past.dropna(), *(one.quantiles[q] for one in leads for q in (0.05, 0.95))]
    low, high = min(values), max(values)
    floor = min(forecast.target.scale.floor, low)
    # A long upper tail runs off the chart, or it would flatten the river and its levels.
    likely = max([*past.dropna(), *(one.value for one in leads)])
    high = min(high, floor + 2 * (likely - floor))
    # The next level up is shown if that leaves the river visible.
    next_up = min((v for v in forecast.levels.values() if v > high), default=high)
    high = next_up if next_up - floor <= 3 * (high - floor) else high
    ticks = _round_numbers(floor if forecast.target.scale.root else low, high)

    def x(time: pd.Timestamp) -> float:
        return round(LEFT + (time - first) / (last - first) * (RIGHT - LEFT), 1)

    def y(value: float) -> float:
        return round(float(BOTTOM + (value - ticks[0]) / np.ptp(ticks) * (TOP - BOTTOM)), 1)

    def points(pairs: Sequence[tuple[pd.Timestamp, float]]) -> str:
        return " ".join(f"{x(time)},{y(value)}" for time, value in pairs)

    start = (
        []
        if not forecast.is_target_sound or not forecast.horizon
        else list(past.dropna().iloc[-1:].items())
    )

    def fan(lower: float, upper: float) -> str:
        edges = [[(one.valid_time, one.quantiles[q]) for one in leads] for q in (upper, lower)]
        return points([*start, *edges[0], *reversed(edges[1])])

    stretches = past.dropna().groupby(past.isna().cumsum())
    return FanChart(
        # Each ends with its last point again, so that a lone reading still shows as a dot.
        observed=[points([*s.items(), *s.iloc[-1:].items()]) for _, s in stretches],
        forecast=points([*start, *((one.valid_time, one.value) for one in leads)]),
        dots=[(x(one.valid_time), y(one.value)) for one in leads],
        outer=fan(0.05, 0.95),
        inner=fan(0.25, 0.75),
        now=x(issued),
        levels=[(y(v), name) for name, v in forecast.levels.items() if ticks[0] <= v <= ticks[-1]],
        heights=[(y(tick), f"{round(tick, 10):,.10g}") for tick in ticks],
        times=[(x(time), words) for time, words in _time_ticks(first, last, forecast.clock.step)],
        rain=_rain_strip(forecast, first, x),
    )


def _rain_strip(
    forecast: Forecast, first: pd.Timestamp, x: Callable[[pd.Timestamp], float]
) -> RainStrip | None:
    rain, step = forecast.rainfall, forecast.clock.step
    if rain.fallen.empty:
        return None
    parts = {"fallen": rain.fallen[rain.fallen.index > first].fillna(0)}
    if len(rain.scenario):
        parts["scenario"] = rain.scenario.add(rain.ahead["mean"], fill_value=0).astype(float)
    if len(rain.ahead):
        parts |= {"high": rain.ahead.high, "forecast": rain.ahead["mean"]}
    top = _round_numbers(0, max(1, *(depths.max() for depths in parts.values())))[-1]

    def outline(depths: pd.Series) -> str:
        heights = (RAIN_BOTTOM + depths / top * (RAIN_TOP - RAIN_BOTTOM)).round(1)
        steps = "".join(f"V{y}H{x(time)}" for time, y in heights.items())
        return f"M{x(depths.index[0] - step)} {RAIN_BOTTOM}{steps}V{RAIN_BOTTOM}Z"

    bars = {name: outline(depths) for name, depths in parts.items() if len(depths)}
    return RainStrip(bars, f"{top:g}", f"mm in {duration_words(step)}")


def _round_numbers(low: float, high: float) -> np.ndarray:
    """About five, that enclose the range."""
    wanted = (high - low) / 5 or max(abs(high) / 5, 0.2)
    sizes = 10.0 ** np.floor(np.log10(wanted)) * np.array([1, 2, 5, 10])
    size = sizes[sizes >= wanted][0]
    first = np.floor(low / size)
    return np.arange(first, max(np.ceil(high / size), first + 1) + 1) * size + 0.0


def _time_ticks(
    first: pd.Timestamp, last: pd.Timestamp, step: pd.Timedelta
) -> list[tuple[pd.Timestamp, str]]:
    fitting = (
        hours * HOUR for hours in _TICK_HOURS if hours * HOUR >= max((last - first) / 5, step)
    )
    every = next(fitting, last - first)
    # On the wall clock, so that ticks keep to round hours when the clocks change.
    start, end = (time.tz_localize(None) for time in (first, last))
    walls = pd.date_range(start.ceil(every), end, freq=every)
    times = walls.tz_localize(first.tz, ambiguous="NaT", nonexistent="NaT").dropna()
    is_day = [every >= DAY or not (time.hour or time.minute) for time in times]
    return [
        (t, f"{t.day} {t:%b}" if day else f"{t:%H:%M}")
        for t, day in zip(times, is_day, strict=True)
    ]

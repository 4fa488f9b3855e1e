"""The state of each gauge at an issue time, and what in them keeps a warning up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.features import Gauge
from riverlens.issuing.forecast import InputState
from riverlens.issuing.prediction import Prediction
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.trace_builder import TraceBuilder
from riverlens.study.series import RIVER_KINDS
from riverlens.verification.in_force import GIVEN_UP, RISING_OVER, STEADY

# A reading this many widths of the 90 % band below it contradicts the forecast.
_CONTRADICTS = 2.0


def input_states(prediction: Prediction) -> Iterator[InputState]:
    situation, forecaster = prediction.situation, prediction.forecaster
    feature_set, above = situation.feature_set, prediction.above
    for name, last in situation.last_readings.items():
        is_target = name == feature_set.target
        if is_target and feature_set.simulates:
            continue
        state, why = situation.state(name)
        if is_target and state == "ok" and (why := _against_last_forecast(situation, forecaster)):
            state = "suspect"
        if name in above and state == "ok" and (fault := _river_fault(above[name])):
            state = "suspect"
            why = f"the forecast of {feature_set.gauges[name].label} is in doubt: {fault}"
        label = pd.NaT if pd.isna(last) else situation.clock.label(last)
        age, value = (situation.time - last) / HOUR, situation.last_value(name)
        yield InputState(name, label, value, age, situation.is_late(name), state, why)


def _river_fault(prediction: Prediction) -> str:
    """Words for the first river gauge in doubt that a site's forecast rests on, or none."""
    situation = prediction.situation
    gauges = situation.feature_set.gauges.values()
    faults = (situation.state(gauge.name)[1] for gauge in gauges if gauge.kind in RIVER_KINDS)
    return next(filter(None, chain(faults, map(_river_fault, prediction.above.values()))), "")


def _against_last_forecast(situation: Situation, forecaster: Forecaster) -> str:
    """Words for a reading far below what was forecast for its time, or none."""
    gauge, history = situation.feature_set.target_gauge, situation.history
    lead = min(forecaster.leads)
    row = len(history) - 1 - situation.clock.steps_to_cover(lead + gauge.latency)
    limits = situation.feature_set.limits.get(gauge.name)
    then = history[row : row + 1]
    if row < 0 or not limits or then.quality_flags.age[0]:
        return ""
    # A lake's level follows its gates, which may not have kept to the plan.
    if np.isnan(then.last_known[0]) or situation.feature_set.lakes.own:
        return ""
    values, reading = forecaster.model.predict(then, [lead]), float(history.last_known[-1])
    value = values[lead]
    # The errors of the model alone: no rain to come can lower the river.
    generator = replace(forecaster.generator, response=None)
    traces = TraceBuilder(generator, situation.feature_set, None, then, values).traces()
    low, high = limits.height(traces.quantiles((0.05, 0.95))[0, traces.places([lead])[0]])
    if limits.height(reading) >= low - _CONTRADICTS * (high - low) - 2 * limits.noise:
        return ""
    return (
        f"{gauge.label} is suspect: {gauge.amount(reading)}, where {gauge.amount(value[0])} was "
        f"forecast {duration_words(lead)} before"
    )


def unsettled(situation: Situation, states: Sequence[InputState]) -> Iterator[str]:
    """Why the danger cannot be called over: a gauge is in doubt, rising or beyond its record."""
    gauges = situation.feature_set.gauges
    sees_rain = any(s.state == "ok" and gauges[s.series].kind == "rain" for s in states)
    for state in states:
        gauge = gauges[state.series]
        if state.state != "ok" and _is_missed(situation, gauge, state, sees_rain=sees_rain):
            yield state.why
        elif state.state == "ok" and gauge.kind in RIVER_KINDS:
            steps = max(situation.clock.steps_to_cover(RISING_OVER), 1)
            *before, now = situation.known.series(gauge.name)[-steps - 1 :]
            height = max(now - gauge.scale.floor, gauge.scale.span)
            if now > gauge.highest:
                yield f"{gauge.label} is above its record"
            elif now - np.fmin.reduce(before) > STEADY * height and not now < before[-1]:
                yield f"{gauge.label} is rising"


def _is_missed(situation: Situation, gauge: Gauge, state: InputState, *, sees_rain: bool) -> bool:
    """Whether a gauge's fault could hide a flood. It `sees_rain` if a rain gauge works."""
    age = state.age_hours * HOUR
    if gauge.name == situation.feature_set.target:
        return True
    if gauge.name in situation.struck_out or not age <= GIVEN_UP:
        return False
    if gauge.is_forcing and gauge.forecasts == "rain":
        # The storm that the last issue foresaw may still come.
        return bool(age <= 2 * gauge.max_age)
    if gauge.kind == "rain":
        return not sees_rain or state.state != "overdue"
    return gauge.kind in RIVER_KINDS

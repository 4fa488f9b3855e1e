"""The state of each gauge at an issue time, and what in them keeps a warning up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.issuing.forecast import InputState
from riverlens.issuing.prediction import Prediction
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import Prospect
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
            state, why = (
                "suspect",
                f"the forecast of {feature_set.gauges[name].label} is in doubt: {fault}",
            )
        label = pd.NaT if pd.isna(last) else situation.clock.label(last)
        age, value = (situation.time - last) / HOUR, situation.last_value(name)
        yield InputState(name, label, value, age, situation.is_late(name), state, why)


def _river_fault(prediction: Prediction) -> str:
    """Words for the first river gauge in doubt that a site's forecast rests on, or none."""
    situation = prediction.situation
    gauges = situation.feature_set.gauges.values()
    own = (situation.state(gauge.name)[1] for gauge in gauges if gauge.kind in RIVER_KINDS)
    return next(filter(None, chain(own, map(_river_fault, prediction.above.values()))), "")


def _against_last_forecast(situation: Situation, forecaster: Forecaster) -> str:
    """Words for a reading far below what was forecast for its time, or none."""
    gauge, history = situation.feature_set.target_gauge, situation.history
    lead = min(forecaster.leads)
    row = len(history) - 1 - situation.clock.steps_to_cover(lead + gauge.latency)
    limits = situation.feature_set.limits.get(gauge.name)
    if row < 0 or not limits or (then := history[row : row + 1]).quality_flags.age[0]:
        return ""
    # A lake's level follows its gates, which may not have kept to the plan.
    if np.isnan(then.last_known[0]) or situation.feature_set.lakes.own:
        return ""
    values, reading = forecaster.model.predict(then, [lead]), float(history.last_known[-1])
    value = values[lead]
    # The errors of the model alone: no rain to come can lower the river.
    generator = replace(forecaster.generator, response=None)
    traces = Prospect(generator, situation.feature_set, None, then, values).traces()
    low, high = limits.height(traces.quantiles((0.05, 0.95))[0, traces.places([lead])[0]])
    if limits.height(reading) >= low - _CONTRADICTS * (high - low) - 2 * limits.noise:
        return ""
    return (
        f"{gauge.label} is suspect: {gauge.amount(reading)}, where {gauge.amount(value[0])} was "
        f"forecast {duration_words(lead)} before"
    )


def unsettled(situation: Situation, states: Sequence[InputState]) -> Iterator[str]:
    """Why the danger cannot be called over: a gauge is in doubt, rising or beyond its record."""
    feature_set, clock = situation.feature_set, situation.clock
    gauges = feature_set.gauges
    sees_rain = any(one.state == "ok" and gauges[one.series].kind == "rain" for one in states)
    for one in states:
        gauge, is_target = gauges[one.series], one.series == feature_set.target
        is_missed = gauge.kind in RIVER_KINDS or (gauge.kind == "rain" and not sees_rain)
        is_given_up = one.series in situation.struck_out or not one.age_hours * HOUR <= GIVEN_UP
        if gauge.is_forcing and gauge.forecasts == "rain":
            # The storm that the last issue foresaw may still come.
            if one.state != "ok" and not is_given_up and one.age_hours * HOUR <= 2 * gauge.max_age:
                yield one.why
        elif one.state != "ok" and (is_target or not is_given_up):
            if is_target or is_missed or (one.state != "overdue" and gauge.kind == "rain"):
                yield one.why
        elif one.state == "ok" and gauge.kind in RIVER_KINDS:
            steps = max(clock.steps_to_cover(RISING_OVER), 1)
            *before, now = situation.known.series(one.series)[-steps - 1 :]
            height = max(now - gauge.scale.floor, gauge.scale.span)
            if now > gauge.highest:
                yield f"{gauge.label} is above its record"
            elif now - np.fmin.reduce(before) > STEADY * height and not now < before[-1]:
                yield f"{gauge.label} is rising"

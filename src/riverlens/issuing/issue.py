"""Issue a forecast for every lead, and say what the leads mean together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO
from riverlens.issuing.flags import range_flags, sees_rain, situation_flags
from riverlens.issuing.forecast import (
    Forecast,
    LeadForecast,
    Notice,
    Peak,
    ThresholdExceedance,
    find_peak,
    first_span,
)
from riverlens.issuing.freshness import age_words
from riverlens.issuing.lake import with_outflow
from riverlens.issuing.prediction import Prediction, answering, attribute
from riverlens.issuing.rain_ahead import RainAhead
from riverlens.issuing.reason import STEADY, give_reason
from riverlens.issuing.scenario import Scenario
from riverlens.issuing.situation import Situation
from riverlens.issuing.states import input_states, unsettled
from riverlens.postprocess.analogues import Analogue
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.traces import QUANTILES, Traces, share
from riverlens.quality import is_warned, severe_levels

_ANALOGUES = 3
# Between the leads the forecast is only shaped, so a crest there must pass theirs by this share.
_CLEAR_CREST = 0.1
_HELD = "The warning is kept from before a gauge fell into doubt."
_WIDENED = "One wrong reading has widened the band, so this waits for the next."
_UNCONFIRMED = "It rests on an unconfirmed rise, and is warned of once that is borne out."


def issue_forecast(
    notice: Notice,
    situation: Situation,
    forecaster: Forecaster,
    model: str,
    age: pd.Timedelta | None = None,
    scenario: Scenario | None = None,
) -> Forecast:
    situation = scenario.with_plans(situation, max(forecaster.leads)) if scenario else situation
    prediction, clock = Prediction(situation, forecaster, scenario), situation.clock
    prediction.require_response()
    traces, rain = prediction.own_traces(), RainAhead(prediction)
    assert traces, "a situation that cannot be answered gets no forecast"
    states = tuple(input_states(prediction))

    flags = tuple(situation_flags(situation, forecaster, states))
    if age is not None and age >= max(2 * clock.step, HOUR):
        flags = (f"the newest data are {age_words(age)} old", *flags)
    if scenario:
        flags = (f"a what-if with {scenario.words}, and no forecast", *flags)
    leads = tuple(_leads(notice, prediction, traces, rain, flags))
    leads = tuple(with_outflow(leads, situation, traces))
    peak = _peak(situation, forecaster, traces)
    highest = max(peak.quantiles[0.95], _present(situation))
    shown = max(3 * clock.steps(max(forecaster.leads)), 24)
    observed = situation.target_readings.iloc[-shown:]
    return Forecast(
        **vars(notice),
        model=model,
        forecasts=leads,
        traces=_by_step(situation, traces),
        peak=peak,
        warnings=tuple(_outlooks(notice, prediction, traces, leads)),
        inputs=states,
        unsettled=tuple(dict.fromkeys(unsettled(situation, states))),
        analogues=tuple(_analogues(situation, forecaster, highest)),
        observed=observed.set_axis(clock.label(observed.index)),
        scenario=scenario,
        age=age,
        rainfall=rain.rainfall(notice.levels, shown),
        spill=_spill(notice, prediction, traces, leads),
    )


def _leads(
    notice: Notice, prediction: Prediction, traces: Traces, rain: RainAhead, flags: tuple[str, ...]
) -> Iterator[LeadForecast]:
    situation, forecaster = prediction.situation, prediction.forecaster
    model, target = answering(situation, forecaster), situation.feature_set.target_gauge
    attributions, by_terms = attribute(situation, forecaster, prediction.values)
    shares, quantiles = by_terms.feature_set.series_shares(), traces.quantiles(QUANTILES)[0]
    chances = {name: traces.exceedance(level)[0] for name, level in notice.levels.items()}
    for lead, ((base,), (terms,)) in attributions.items():
        (node,) = traces.places([lead])
        value = float(traces.value[0, node])
        # What keeps the value among its traces is no gauge's doing, so it counts as base.
        moved = value - float(traces.expected[0, node])
        usual = float(traces.centre[0, node]) + moved
        added = {name: float(part[0, node]) for name, part in traces.added.items()}
        yield LeadForecast(
            lead=lead,
            valid_time=situation.clock.label(situation.time + lead),
            value=value,
            persistence=situation.persistence,
            base=float(base) + moved,
            contributions=(terms @ shares).to_dict() | added,
            quantiles=dict(zip(QUANTILES, quantiles[node].tolist(), strict=True)),
            exceedance={name: float(chance[node]) for name, chance in chances.items()},
            reason=rain.reason(lead, give_reason(by_terms, usual, terms), usual, added),
            flags=(
                *rain.flags(lead),
                *model.flags(target, situation.inputs, lead, value),
                *range_flags(situation, forecaster, value),
                *flags,
            ),
        )


def _peak(situation: Situation, forecaster: Forecaster, traces: Traces) -> Peak:
    """The highest of the leads' values, or a crest between two leads that clearly passes both."""
    values, nodes = traces.value[0], traces.places(forecaster.leads)
    at_leads = values[nodes].max()
    floor = situation.feature_set.target_gauge.scale.floor
    if values.max() > at_leads + _CLEAR_CREST * abs(at_leads - floor):
        nodes = sorted([*nodes, int(values.argmax())])
    ahead = (ZERO, *(traces.nodes[node] for node in nodes))
    times = [situation.clock.label(situation.time + lead) for lead in ahead]
    highest = dict(zip(QUANTILES, np.quantile(traces.peaks[0], QUANTILES).tolist(), strict=True))
    peak = find_peak(times, values[nodes], _no_rise_up_to(situation, forecaster), highest)
    return replace(peak, sees_rain=sees_rain(situation))


def _by_step(situation: Situation, traces: Traces) -> pd.DataFrame:
    """The traces at every step up to the longest lead, on straight lines between their nodes."""
    clock = situation.clock
    nodes = [clock.steps(node) for node in traces.nodes]
    steps = np.arange(nodes[0], nodes[-1] + 1)
    values = [np.interp(steps, nodes, trace) for trace in traces.members[0].T]
    times = pd.date_range(situation.time + traces.nodes[0], periods=len(steps), freq=clock.step)
    names = pd.RangeIndex(1, len(values) + 1, name="trace")
    return pd.DataFrame(np.transpose(values), clock.label(times).rename("valid_time"), names)


def _present(situation: Situation, steps_back: int = 0) -> float:
    readings = situation.history.last_known
    return np.nan if situation.feature_set.simulates else float(readings[-1 - steps_back])


def _no_rise_up_to(situation: Situation, forecaster: Forecaster) -> float:
    """The river now, as read or else as estimated, plus a change that counts as none."""
    now, history = situation.inputs.last_known, situation.history
    if situation.on_backup and forecaster.fallback:
        last = np.array([len(history) - 1])
        now = forecaster.fallback.present(
            forecaster.model, history, last, situation.last_observation
        )
    return float(now[0] + STEADY * abs(now[0] - situation.feature_set.target_gauge.scale.floor))


def _outlooks(
    notice: Notice, prediction: Prediction, traces: Traces, leads: Sequence[LeadForecast]
) -> Iterator[ThresholdExceedance]:
    """The outlook for each warning level, from the lowest up."""
    situation = prediction.situation
    times = [notice.issue_time, *(lead.valid_time for lead in leads)]
    values = np.array([lead.value for lead in leads])
    observed = situation.target_readings
    for name, level in sorted(notice.levels.items(), key=lambda pair: pair[1]):
        chance = float(traces.chance(level)[0])
        is_above = _present(situation) > level
        is_called = is_above or chance >= notice.duty.warn_at
        warned = _is_warned(notice, prediction, name, chance, is_above=is_above)
        doubt = ""
        if warned and not is_called:
            doubt = _HELD
        elif is_called and not warned:
            doubt = _UNCONFIRMED if situation.inputs.quality_flags.is_unconfirmed[0] else _WIDENED
        passed_by = share(np.maximum.accumulate(traces.members[0] > level))
        is_likely = passed_by[traces.places(prediction.leads)] >= notice.duty.warn_at
        last = observed[observed > level].last_valid_index() if warned or not is_called else None
        yield ThresholdExceedance(
            name=name,
            level=level,
            chance=chance,
            is_above=is_above and warned,
            is_warned=warned,
            earliest=None if is_above else first_span(times, is_likely | (values > level)),
            expected=None if is_above else first_span(times, values > level),
            last_above=last and situation.clock.label(last),
            doubt=doubt,
        )


def _is_warned(
    notice: Notice, prediction: Prediction, name: str, chance: float, *, is_above: bool
) -> bool:
    """Whether a level is warned of, once quality control has had its say."""
    situation = prediction.situation
    # What a sound gauge has measured needs nothing to bear it out.
    if is_above and situation.state(notice.target.name)[0] != "suspect":
        return True
    warn_at = notice.duty.warn_at
    warned = is_warned(
        np.array([max(chance, is_above)]),
        np.array([_was_called(prediction, notice.levels[name], warn_at)]),
        situation.inputs.quality_flags,
        warn_at,
        is_severe=name in severe_levels(notice.levels),
    )
    return bool(warned[0])


def _spill(
    notice: Notice, prediction: Prediction, traces: Traces, leads: Sequence[LeadForecast]
) -> ThresholdExceedance | None:
    lake = prediction.situation.feature_set.lakes.own
    if lake is None or lake.pool.crest is None:
        return None
    crest = replace(notice, levels={"spill": lake.pool.crest})
    return next(_outlooks(crest, prediction, traces, leads))


def _was_called(prediction: Prediction, level: float, warn_at: float) -> bool:
    """Whether the last forecast before the present, fresh quality flags called for a level."""
    age = int(prediction.situation.inputs.quality_flags.age[0])
    before = prediction.own_traces(age) if age else None
    if before is None:
        return False
    return bool(_present(prediction.situation, age) > level or before.chance(level)[0] >= warn_at)


def _analogues(situation: Situation, forecaster: Forecaster, highest: float) -> Iterator[Analogue]:
    """Similar floods, if a flood is possible. In a drought, even the nearest would mislead."""
    if highest <= forecaster.flood_level or np.isnan(situation.inputs.last_known[0]):
        return
    label, training = situation.clock.label, forecaster.training
    now = situation.feature_set, situation.inputs, situation.time
    for found in training.analogues(*now, _ANALOGUES):
        yield replace(found, time=label(found.time), peak_time=label(found.peak_time))

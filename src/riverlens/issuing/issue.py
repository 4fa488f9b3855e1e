"""Issue a forecast for every lead, and say what the leads mean together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.errors import InputError
from riverlens.issuing.flags import ceiling_flags, range_flags, situation_flags
from riverlens.issuing.forecast import Forecast, InputState, LeadForecast, Notice
from riverlens.issuing.freshness import age_words
from riverlens.issuing.horizon import LevelOutlook, find_peak, first_span
from riverlens.issuing.reason import STEADY, give_reason
from riverlens.issuing.scenario import SCENARIO, Scenario
from riverlens.issuing.sharing import answering, share_out
from riverlens.issuing.situation import Situation
from riverlens.models import QUANTILES, Analogue, Distribution, Forecaster, ensemble_doubts
from riverlens.models.distribution import chance_within
from riverlens.words import amount_words

_ANALOGUES = 3


class _Answer(NamedTuple):
    """One lead's forecast before its band. `doubt` widens that, in the target's unit."""

    value: float
    base: float
    contributions: dict[str, float]
    doubt: float
    reason: str
    flags: tuple[str, ...] = ()


def issue_forecast(
    notice: Notice,
    situation: Situation,
    forecaster: Forecaster,
    model: str,
    age: pd.Timedelta | None = None,
    scenario: Scenario | None = None,
) -> Forecast:
    answers = _answers(situation, forecaster)
    forecaster, inputs, clock = answering(situation, forecaster), situation.inputs, situation.clock
    if scenario:
        answers = {
            lead: _with(scenario, one, situation, forecaster, lead) for lead, one in answers.items()
        }
    values, doubts = np.array([(one.value, one.doubt) for one in answers.values()]).T
    spreads = [
        forecaster.bands[lead].distribution(inputs, np.array([one.value]), one.doubt)
        for lead, one in answers.items()
    ]
    of_peak = forecaster.peak_bands.distribution(inputs, values.max(keepdims=True), doubts.max())

    flags = tuple(situation_flags(situation, forecaster))
    if age is not None and age >= max(2 * clock.step, HOUR):
        flags = (f"the newest data are {age_words(age)} old", *flags)
    leads = tuple(
        LeadForecast(
            lead=lead,
            valid_time=clock.label(situation.time + lead),
            value=one.value,
            persistence=situation.persistence,
            base=one.base,
            contributions=one.contributions,
            quantiles=_quantiles(spread),
            exceedance={
                n: float(spread.exceedance(level)[0]) for n, level in notice.levels.items()
            },
            reason=one.reason,
            flags=(*one.flags, *range_flags(situation, forecaster, one.value), *flags),
        )
        for (lead, one), spread in zip(answers.items(), spreads, strict=True)
    )
    times = [notice.issue_time, *(one.valid_time for one in leads)]
    present = np.nan if situation.feature_set.simulates else float(inputs.last_known[0])
    # The highest value in the horizon is at least that of any lead, whatever their own bands say.
    highest = {
        level: max(value, *(one.quantiles[level] for one in leads))
        for level, value in _quantiles(of_peak).items()
    }
    peak = find_peak(times, values, _no_rise_up_to(situation, forecaster), highest)
    shown = max(3 * clock.steps(max(answers)), 24)
    observed = (
        situation.recent[notice.target.name]
        .loc[: situation.time - notice.target.latency]
        .iloc[-shown:]
    )
    return Forecast(
        **vars(notice),
        model=model,
        forecasts=leads,
        peak=peak,
        warnings=tuple(_outlooks(notice, leads, [of_peak, *spreads], present)),
        inputs=tuple(_input_states(situation)),
        analogues=tuple(_analogues(situation, forecaster, max(peak.quantiles[0.95], present))),
        observed=observed.set_axis(clock.label(observed.index)),
        scenario=scenario,
        age=age,
    )


def _answers(situation: Situation, forecaster: Forecaster) -> dict[pd.Timedelta, _Answer]:
    by_terms, shares = share_out(situation, forecaster)
    forecaster = answering(situation, forecaster)
    doubts = ensemble_doubts(forecaster.models, situation.inputs)
    return {
        lead: _Answer(
            value=float(value),
            base=float(base),
            contributions=(by_feature @ by_terms.feature_set.series_shares()).to_dict(),
            doubt=float(doubts[lead][0]),
            reason=give_reason(by_terms, float(value), by_feature),
            flags=tuple(ceiling_flags(situation, forecaster, lead, float(value))),
        )
        for lead, ((value,), (base,), (by_feature,)) in shares.items()
    }


def _with(
    scenario: Scenario,
    usual: _Answer,
    situation: Situation,
    forecaster: Forecaster,
    lead: pd.Timedelta,
) -> _Answer:
    if lead not in forecaster.responses:
        raise InputError(
            "This run has no model of future rain, which takes leads and a rain gauge that "
            "recorded some rain. Add those and run the study again, or leave out the scenario."
        )
    response, future = forecaster.responses[lead], scenario.future(lead, situation.clock)
    target, value = situation.feature_set.target_gauge, np.array([usual.value])
    more = float(response.added(value, future)[0])
    added = amount_words(more, target.unit)
    flags = [f"a what-if with {scenario.words}, and no forecast"]
    if future.sum() > response.deepest:
        deepest = f"{amount_words(response.deepest, 'mm')} in {duration_words(lead)}"
        flags.append(f"more rain than any in training, which had {deepest}")
    return _Answer(
        value=usual.value + more,
        base=usual.base,
        contributions=usual.contributions | {SCENARIO: more},
        doubt=float(np.hypot(usual.doubt, response.relative_error * more)),
        reason=f"The scenario adds {added} to the forecast of {target.amount(usual.value)}.",
        flags=(*flags, *usual.flags),
    )


def _no_rise_up_to(situation: Situation, forecaster: Forecaster) -> float:
    """The river now, as read or else as estimated, plus a change that counts as none."""
    now, history = situation.inputs.last_known, situation.history
    if situation.on_backup and forecaster.backup:
        last = np.array([len(history) - 1])
        now = forecaster.backup.stand_in.present(history, last, situation.silence)
    return float(now[0] + STEADY * abs(now[0] - situation.feature_set.target_gauge.scale.floor))


def _quantiles(spread: Distribution) -> dict[float, float]:
    return dict(zip(QUANTILES, spread.quantiles(QUANTILES)[0].tolist(), strict=True))


def _outlooks(
    notice: Notice, leads: Sequence[LeadForecast], spreads: list[Distribution], present: float
) -> Iterator[LevelOutlook]:
    """From the lowest level up."""
    times = [notice.issue_time, *(one.valid_time for one in leads)]
    values, warn_at = np.array([one.value for one in leads]), notice.duty.warn_at
    for name, level in sorted(notice.levels.items(), key=lambda pair: pair[1]):
        chance, is_above = float(chance_within(spreads, level)[0]), present > level
        chances = np.array([one.exceedance[name] for one in leads])
        # A peak between leads may call for a warning that none does. The likeliest says when.
        calls = chances >= (min(warn_at, chances.max()) if chance >= warn_at else warn_at)
        earliest, expected = (
            first_span(times, marks & (not is_above))
            for marks in (calls | (values > level), values > level)
        )
        yield LevelOutlook(
            name, level, chance, is_above, is_above or chance >= warn_at, earliest, expected
        )


def _input_states(situation: Situation) -> Iterator[InputState]:
    feature_set = situation.feature_set
    for name, last in situation.last_readings.items():
        if name != feature_set.target or not feature_set.simulates:
            label = pd.NaT if pd.isna(last) else situation.clock.label(last)
            age = (situation.time - last) / HOUR
            yield InputState(name, label, situation.last_value(name), age, situation.is_late(name))


def _analogues(situation: Situation, forecaster: Forecaster, highest: float) -> Iterator[Analogue]:
    """Only when a flood is possible: in a drought, even the most similar one would mislead."""
    if highest <= forecaster.flood_level or np.isnan(situation.inputs.last_known[0]):
        return
    label = situation.clock.label
    for found in forecaster.experience.analogues(situation.inputs, situation.time, _ANALOGUES):
        yield replace(found, time=label(found.time), peak_time=label(found.peak_time))

"""Forecasts and the review of their log, as text for a terminal."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby

import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import aligned, amount_words, capitalised, count_words, number_words
from riverlens.exports.rain import MOST_LEADS, main_leads, rain_lines
from riverlens.exports.sentences import (
    analogue_words,
    chance_words,
    crest_words,
    flag_words,
    headline,
    lead_band_words,
    level_words,
    main_caution,
    main_levels,
    main_reason,
    model_words,
    peak_words,
    spill_words,
)
from riverlens.issuing.forecast import Forecast, LeadForecast, NoForecast

RULE = f"\n{'-' * 80}\n"  # between the sites of a basin
_CHANGE = re.compile(r"(?<=ing by )\S+|(?<=adds )\S+")
_TITLES = {
    "live": "Issued live",
    "model": "The model's own advice, without the desk",
    "replay": "Issued for a past time, which the model may have learned from",
}


def review_text(tables: Mapping[str, pd.DataFrame], unit: str) -> str:
    paragraphs = []
    for part, issued, failed in tables["counts"].itertuples(index=False):
        rows = {name: table[table.part == part] for name, table in tables.items()}
        waiting = rows["issued"].observed.isna().sum()
        opening = (
            f"{_TITLES[part]}: {count_words(issued, 'forecast')}, and {failed:,} without one. "
            f"{waiting:,} of their {len(rows['issued']):,} values have no observation."
        )
        paragraphs += [[opening], _skill_lines(rows, unit), _warning_lines(rows)]
    return join_paragraphs(*paragraphs)


def _skill_lines(tables: Mapping[str, pd.DataFrame], unit: str) -> list[str]:
    if not len(scores := tables.get("scores", pd.DataFrame())):
        return []
    errors = scores[scores.metric == "rmse"].set_index("lead_hours")
    rows = [["Lead", "Judged", f"RMSE {unit}".strip(), "Persistence's", "In the 90 % band"]]
    rows += [
        [
            duration_words(band.lead_hours * HOUR),
            f"{band.rows:,}",
            *(number_words(errors[column][band.lead_hours]) for column in ("value", "persistence")),
            f"{100 * band.coverage:.0f} %",
        ]
        for band in tables["bands"].query("situation == 'all'").itertuples()
    ]
    return aligned(rows, ">>>>>")


def _warning_lines(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "warning_scores" not in tables:
        return []
    rows = [["Level", "Floods", "Warned of", "False alarms", "Median warning (h)", "Brier"]]
    rows += [
        [
            row.level,
            *map(
                number_words,
                (row.events, row.hits, row.false_alarms, row.median_hours_gained, row.brier),
            ),
        ]
        for row in tables["warning_scores"].itertuples()
    ]
    return aligned(rows, "<>>>>>")


def forecast_summary(forecast: Forecast | NoForecast) -> str:
    """Height, time and chance first, and then one reason and one caution."""
    if isinstance(forecast, NoForecast):
        return forecast_table(forecast)
    outlook = [
        f"{headline(forecast)}. {crest_words(forecast)}",
        *(level_words(forecast, level) for level in main_levels(forecast)),
        *spill_words(forecast),
    ]
    alarms = [*forecast.overrides[:1], *filter(None, [main_caution(forecast)])]
    more = len(flag_words(forecast)) + len(forecast.cautions) - len(alarms)
    closing = [main_reason(forecast), *(f"! {alarm}" for alarm in alarms)]
    if more > 0:
        closing.append(f"--details has {count_words(more, 'more caution')}.")
    table = _lead_lines(forecast, main_leads(forecast))
    return join_paragraphs([*heading_lines(forecast), *outlook], table, closing)


def _lead_lines(forecast: Forecast, leads: Sequence[LeadForecast]) -> list[str]:
    number = forecast.target.number
    rating = forecast.target.rating
    height = rating.amount if rating and rating.gives == "stage" else number
    levels = [f"{name} ({height(level)})" for name, level in forecast.levels.items()]
    other = [capitalised(rating.gives)] if rating else []
    other += ["Outflow"] if leads[0].lake else []
    rows = [["Lead", "Valid", "Forecast", "90 % band", *other, *levels]]
    rows += [
        [
            duration_words(lead.lead),
            forecast.clock.label_words(lead.valid_time),
            number(lead.value),
            lead_band_words(forecast, lead),
            *([rating.amount(lead.value)] if rating else []),
            *([amount_words(lead.lake.outflow, lead.lake.flow_unit)] if lead.lake else []),
            *map(chance_words, lead.exceedance.values()),
        ]
        for lead in leads
    ]
    return aligned(rows, "><>>" + ">" * (len(other) + len(levels)))


def forecast_table(forecast: Forecast | NoForecast) -> str:
    """All that is known, as `--details` gives it."""
    if isinstance(forecast, NoForecast):
        return join_paragraphs([f"{forecast.title}: {forecast.target.label}", forecast.words])
    key = ["Each chance is that of being above the level at that time."] if forecast.levels else []
    outlook = [
        *(level_words(forecast, level) for level in forecast.warnings),
        *peak_words(forecast),
    ]
    similar = [f"  {line}" for line in analogue_words(forecast)]
    return join_paragraphs(
        heading_lines(forecast),
        caution_lines(forecast),
        _lead_lines(forecast, forecast.forecasts) + key,
        outlook + spill_words(forecast),
        _reason_lines(forecast),
        rain_lines(forecast),
        ["The most similar past rises:", *similar] if similar else [],
        flag_lines(forecast),
    )


def _reason_lines(forecast: Forecast) -> list[str]:
    """Each reason once for the leads that share it, with the change at the last of them."""
    if len(forecast.forecasts) > MOST_LEADS:
        return [main_reason(forecast)]
    rows = []
    for _, group in groupby(forecast.forecasts, lambda lead: _CHANGE.sub("", lead.reason)):
        *earlier, last = group
        leads = " to ".join(duration_words(lead.lead) for lead in [*earlier[:1], last])
        rows.append([f"{leads}:", last.reason])
    return aligned(rows, "><")


def issued_words(notice: Forecast | NoForecast) -> str:
    return f"Issued {notice.clock.label_words(notice.issue_time)} ({notice.issue_time.tzname()})"


def heading_lines(forecast: Forecast) -> list[str]:
    target = forecast.target
    title = f"{forecast.title}: {target.label}" + (f", in {target.unit}" if target.unit else "")
    last_known = target.height(forecast.forecasts[0].persistence)
    return [
        f"WHAT IF, with {forecast.scenario.words}. {title}" if forecast.scenario else title,
        f"{issued_words(forecast)} by {model_words(forecast)}. Last known: {last_known}.",
    ]


def caution_lines(forecast: Forecast) -> list[str]:
    lines = [
        textwrap.fill(text, 100, initial_indent="  - ", subsequent_indent="    ")
        for text in forecast.cautions
    ]
    return ["Cautions:", *lines] if lines else []


def flag_lines(forecast: Forecast) -> list[str]:
    return [f"! {flag}" for flag in flag_words(forecast)]


def join_paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"

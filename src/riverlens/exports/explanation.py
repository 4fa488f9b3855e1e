"""An explanation as text, one function for each `--format`."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import aligned, capitalised, number_words
from riverlens.exports.markup import json_text
from riverlens.exports.terminal import (
    RULE,
    caution_lines,
    flag_lines,
    forecast_table,
    heading_lines,
    join_paragraphs,
)
from riverlens.issuing import Forecast, LeadForecast, NoForecast
from riverlens.issuing.explanation import Explanation

_DRIVERS_SHOWN = 8
# By the method of attribution.
_KEYS = {
    "shap": [
        "SHAP adds up from the base to the forecast. Each line sums the lags and windows of a "
        "gauge.",
        "LIME says what it adds that these readings lie in their present range and not in another.",
        "It keeps only a few features, and does not add up. --format json lists every feature.",
    ],
    "integrated_gradients": [
        "The base is the forecast with every input at its training mean. The shares are integrated",
        "gradients, and add up from there to the forecast. --format json lists them by lag.",
    ],
}


def explanation_text(explanation: Explanation) -> str:
    """For each lead, the way from the base to the forecast, and LIME beside it."""
    forecast = explanation.forecast
    has_lime = explanation.method == "shap"
    fits = explanation.lime_fits.set_index("lead_hours")
    paragraphs = []
    for lead in forecast.forecasts:
        drivers = explanation.drivers[explanation.drivers.lead_hours == lead.lead / HOUR]
        valid = forecast.clock.label_words(lead.valid_time)
        when = f"{duration_words(lead.lead)} ahead, for {valid}" if lead.lead else f"For {valid}"
        lines = [*_way(forecast, lead, drivers, has_lime), *_fit_words(fits.loc[lead.lead / HOUR])]
        paragraphs.append([f"{when}. {lead.reason}", *(f"    {line}" for line in lines)])
    key = _KEYS.get(explanation.method, ["The shares add up from the base to the forecast."])
    opening = heading_lines(forecast), caution_lines(forecast), list(explanation.catchment)
    return join_paragraphs(*opening, *paragraphs, flag_lines(forecast), key)


def _way(
    forecast: Forecast, lead: LeadForecast, drivers: pd.DataFrame, has_lime: bool
) -> list[str]:
    shown, rest = drivers.iloc[:_DRIVERS_SHOWN], drivers.iloc[_DRIVERS_SHOWN:]
    # All lines get the decimals that give the largest three digits, so that they can be added.
    largest = drivers.contribution.abs().max()
    decimals = int(np.clip(2 - np.floor(np.log10(largest)), 0, 6)) if largest else 0

    def signed(value: float) -> str:
        return "" if np.isnan(value) else f"{value:+z,.{decimals}f}"

    rows = [["", "State", "SHAP" if has_lime else "Share", "LIME"]]
    rows.append(["Base", "", f"{lead.base:,.{decimals}f}", ""])
    rows += [
        [capitalised(row.label), row.state, signed(row.contribution), signed(row.lime)]
        for row in shown.itertuples()
    ]
    if len(rest):
        sums = rest[["contribution", "lime"]].sum(min_count=1)
        rows.append([f"{len(rest)} smaller", "", *map(signed, sums)])
    rows.append(["Forecast", forecast.unit, f"{lead.value:,.{decimals}f}", ""])
    sides = "<<>>" if has_lime else "<<>"
    return aligned([row[: len(sides)] for row in rows], sides)


def _fit_words(fit: pd.Series) -> list[str]:
    if np.isnan(fit.r2):
        return []
    samples = number_words(fit.effective_samples)
    lines = [f"LIME's fit: R2 {fit.r2:.2f} on {samples} effective samples."]
    if fit.caution:
        lines.append(f"That is too poor to read, since {fit.caution}. Go by SHAP.")
    return lines


EXPLANATION_FORMATS: dict[str, Callable[[Explanation], str]] = {
    "table": explanation_text,
    "json": lambda explanation: json_text(explanation.to_dict()),
}


def site_explanations(sites: Mapping[str, Explanation | NoForecast], format: str) -> str:
    """The explanations of a basin's sites, from the headwaters down."""
    if format == "json":
        return json_text({"sites": {key: site.to_dict() for key, site in sites.items()}})
    return RULE.join(
        forecast_table(site) if isinstance(site, NoForecast) else explanation_text(site)
        for site in sites.values()
    )

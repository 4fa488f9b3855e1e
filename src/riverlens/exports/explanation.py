"""An explanation as text, one function for each `--format`."""

import json
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import aligned, capitalised, number_words
from riverlens.exports.terminal import (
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
    forecast, paragraphs = explanation.forecast, []
    has_lime = explanation.method == "shap"
    fits = explanation.lime_fits.set_index("lead_hours")
    for one in forecast.forecasts:
        drivers = explanation.drivers[explanation.drivers.lead_hours == one.lead / HOUR]
        valid = forecast.clock.label_words(one.valid_time)
        when = f"{duration_words(one.lead)} ahead, for {valid}" if one.lead else f"For {valid}"
        lines = [*_way(forecast, one, drivers, has_lime), *_fit_words(fits.loc[one.lead / HOUR])]
        paragraphs.append([f"{when}. {one.reason}", *(f"    {line}" for line in lines)])
    key = _KEYS.get(explanation.method, ["The shares add up from the base to the forecast."])
    opening = heading_lines(forecast), caution_lines(forecast), list(explanation.catchment)
    return join_paragraphs(*opening, *paragraphs, flag_lines(forecast), key)


def _way(forecast: Forecast, one: LeadForecast, drivers: pd.DataFrame, has_lime: bool) -> list[str]:
    shown, rest = drivers.iloc[:_DRIVERS_SHOWN], drivers.iloc[_DRIVERS_SHOWN:]
    # All lines get the decimals that give the largest three digits, so that they can be added.
    largest = drivers.contribution.abs().max()
    decimals = int(np.clip(2 - np.floor(np.log10(largest)), 0, 6)) if largest else 0

    def signed(value: float) -> str:
        return "" if np.isnan(value) else f"{round(value, decimals) + 0.0:+,.{decimals}f}"

    rows = [["", "State", "SHAP" if has_lime else "Share", "LIME"]]
    rows.append(["Base", "", f"{one.base:,.{decimals}f}", ""])
    rows += [
        [capitalised(row.label), row.state, signed(row.contribution), signed(row.lime)]
        for row in shown.itertuples()
    ]
    if len(rest):
        sums = rest[["contribution", "lime"]].sum(min_count=1)
        rows.append([f"{len(rest)} smaller", "", *map(signed, sums)])
    rows.append(["Forecast", forecast.unit, f"{one.value:,.{decimals}f}", ""])
    sides = "<<>>" if has_lime else "<<>"
    return aligned([row[: len(sides)] for row in rows], sides)


def _fit_words(fit: pd.Series) -> list[str]:
    if np.isnan(fit.r2):
        return []
    samples = number_words(fit.effective_samples)
    advice = [f"That is too poor to read, since {fit.caution}. Go by SHAP."] * bool(fit.caution)
    return [f"LIME's fit: R2 {fit.r2:.2f} on {samples} effective samples.", *advice]


EXPLANATION_FORMATS: dict[str, Callable[[Explanation], str]] = {
    "table": explanation_text,
    "json": lambda explanation: json.dumps(explanation.to_dict(), indent=2, allow_nan=False) + "\n",
}


def site_explanations(sites: Mapping[str, Explanation | NoForecast], format: str) -> str:
    """Those of a basin, from the headwaters down."""
    if format == "json":
        whole = {"sites": {site: one.to_dict() for site, one in sites.items()}}
        return json.dumps(whole, indent=2, allow_nan=False) + "\n"
    return f"\n{'-' * 80}\n".join(
        forecast_table(one) if isinstance(one, NoForecast) else explanation_text(one)
        for one in sites.values()
    )

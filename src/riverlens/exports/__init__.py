"""A forecast, or the lack of one, as text: a function for each `--format`. They compute nothing."""

import json
from collections.abc import Callable

from riverlens.exports.bulletin import bulletin_html
from riverlens.exports.cap import cap_xml
from riverlens.exports.fews import fews_xml
from riverlens.exports.terminal import forecast_table
from riverlens.files import csv_text
from riverlens.issuing import Forecast, NoForecast

FORMATS: dict[str, Callable[[Forecast | NoForecast], str]] = {
    "table": forecast_table,
    "json": lambda forecast: json.dumps(forecast.to_dict(), indent=2, allow_nan=False) + "\n",
    "csv": lambda forecast: csv_text(forecast.to_frame()),
    "html": bulletin_html,
    "fews": fews_xml,
    "cap": cap_xml,
}

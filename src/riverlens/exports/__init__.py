"""A forecast as text, one function for each `--format`. They compute nothing."""

import json
from collections.abc import Callable

from riverlens.exports.terminal import forecast_table
from riverlens.files import csv_text
from riverlens.issuing import Forecast

FORMATS: dict[str, Callable[[Forecast], str]] = {
    "table": forecast_table,
    "json": lambda forecast: json.dumps(forecast.to_dict(), indent=2, allow_nan=False) + "\n",
    "csv": lambda forecast: csv_text(forecast.to_frame()),
}

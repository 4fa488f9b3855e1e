"""A forecast, or the lack of one, as text: a function for each `--format`. They compute nothing."""

import re
from collections.abc import Callable

from riverlens.common.files import csv_text
from riverlens.exports.cap import cap_xml
from riverlens.exports.fews import fews_xml
from riverlens.exports.markup import json_text
from riverlens.exports.templating import bulletin_html
from riverlens.exports.terminal import forecast_summary
from riverlens.issuing import Forecast, NoForecast

FORMATS: dict[str, Callable[[Forecast | NoForecast], str]] = {
    "table": forecast_summary,
    "json": lambda forecast: json_text(forecast.to_dict()),
    "csv": lambda forecast: csv_text(forecast.to_frame()),
    "traces": lambda forecast: csv_text(forecast.trace_table()),
    "html": bulletin_html,
    "fews": fews_xml,
    "cap": cap_xml,
}

# What each format always says, with a forecast or without, in the same order.
_MARKS = (
    r"\A.*\n(Issued .* model.*\. Last known|No forecast, which does not mean no flood): ",
    r'\A\{\n  "name": .*\n  "issue_time": ',
    r"\Aissue_time,lead_hours,valid_time,value,unit,",
    r"\A(site,)?trace,valid_time,value\r?\n",
    r'(?s)\A<!doctype html>.*<p class="headline ',
    r'\A<\?xml .*\n<TimeSeries xmlns="http://www\.wldelft\.nl/fews/PI" version="1\.23">',
    r"\A<\?xml .*\n<alert .*\s+<identifier>riverlens-",
    # The formats of a basin.
    r"\A.*: \d+ sites?, .*\n\nSite +(Issued|Last known) ",
    r'\A\{\n  "sites": ',
    r"\Asite,issue_time,lead_hours,",
    r'(?s)\A<!doctype html>.*<table class="sites">',
)


def is_forecast(text: str) -> bool:
    """Whether a file's first lines are those of one of the formats."""
    return any(re.search(mark, text) for mark in _MARKS)

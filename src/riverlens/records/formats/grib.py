"""A weather model's GRIB2 messages, averaged over an outline or at a point."""

from collections.abc import Iterator
from typing import Any

import eccodes
import numpy as np
import pandas as pd

from riverlens.common.files import read_text
from riverlens.errors import InputError, suggest
from riverlens.records.conventions import PUBLISHERS
from riverlens.records.formats.places import cell_shares
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES, MOST_CELLS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.tables.table import Content

# Section 4's templates for a run and a member. The others hold spreads, chances or percentiles.
_FORECASTS = (0, 1, 8, 11)
_ENSEMBLE_MEAN = 0
_MOST_GRIDS = 16
# Finding a catchment's cells takes longer than decoding a field, and each step has its own file.
_cells_by_grid: dict[object, tuple[np.ndarray, np.ndarray]] = {}


def read(content: Content, request: Request) -> tuple[pd.DataFrame, str]:
    """The rows of the field that suits the series best, and their unit."""
    source = content.source
    kind = request.settings.kind
    wanted = request.settings.column
    # Step 0 lies before the forecast, and services leave fields out of it or give others.
    later = [message for message in _messages(content) if message["endStep:int"] > 0]
    messages, unit = _chosen(list(filter(_is_forecast, later)), request)
    if later and not messages:
        names = suggest(
            str(wanted or ""), sorted({message["shortName"] for message in later} - {wanted})
        )
        fault = f"{source} has no {quoted(wanted) if wanted else kind} at one level. {names}"
        raise request.refusal(fault, 'column = "NAME"')
    rows = [(*_times(message), _mean(message, source, request)) for message in messages]
    return pd.DataFrame(rows, columns=["issued", "member", "valid", "start", "value"]), unit


def _messages(content: Content) -> Iterator[Any]:
    """ecCodes' own reader of bytes copies the rest of the file for each message."""
    data = content.data
    end = 0
    while (start := data.find(b"GRIB", end)) >= 0:
        if data[start + 7 : start + 8] != b"\2":
            raise InputError(f"{content.source} is GRIB of edition 1. Get it as GRIB2 or NetCDF.")
        end = start + int.from_bytes(data[start + 8 : start + 16])
        message = data[start:end]
        if not message.endswith(b"7777") or end > len(data):
            raise InputError(f"{content.source} is cut short. Download it again.")
        yield eccodes.GRIBMessage(eccodes.codes_new_from_message(message))


def _is_forecast(message: Any) -> bool:
    is_run = message["productDefinitionTemplateNumber"] in _FORECASTS
    return is_run or message.get("derivedForecast:int") == _ENSEMBLE_MEAN


def _chosen(messages: list[Any], request: Request) -> tuple[list[Any], str]:
    """The messages of the first known field that there is, or else of the one named."""
    wanted = str(request.settings.column or "").lower()
    for field in PUBLISHERS["grib"]:
        is_asked = wanted in field["names"] if wanted else field["kind"] == request.settings.kind
        if is_asked and (found := [m for m in messages if _has(m, field["keys"])]):
            return found, field["unit"]
    named = [message for message in messages if message["shortName"].lower() == wanted]
    if len({(m["typeOfLevel"], m["level"], m["stepType"]) for m in named}) != 1:
        return [], ""
    return named, named[0]["units"]


def _has(message: Any, keys: dict[str, Any]) -> bool:
    return all(message.get(key) in np.ravel(values).tolist() for key, values in keys.items())


def _times(message: Any) -> tuple[int, object, int, float]:
    """A message's issue, member, valid time and, unless it is of one moment, start."""
    parts = ("year", "month", "day", "hour", "minute")
    issued = int(pd.Timestamp(*(message[part] for part in parts), tz="UTC").timestamp())
    message.set("stepUnits", "s")
    start, end = issued + message["startStep:int"], issued + message["endStep:int"]
    return issued, message.get("number", ""), end, start if start < end else np.nan


def _mean(message: Any, source: str, request: Request) -> float:
    if message["gridType"] == "unstructured_grid":
        raise InputError(
            f"{source} is on an icosahedral grid, whose coordinates are in another file. Download "
            "the regular-lat-lon product, as of ICON-EU or ICON-D2, or regrid it with cdo remap."
        )
    refuse_above(MOST_CELLS, message["numberOfDataPoints"], source, "grid cells")
    point = request.settings.point
    outline = request.settings.outline
    key = message["md5GridSection"], point, outline and read_text(outline, LARGEST_SIDE_FILE_BYTES)
    if (found := _cells_by_grid.get(key)) is None:
        if len(_cells_by_grid) >= _MOST_GRIDS:
            _cells_by_grid.clear()
        lats, lons = message.get_array("latitudes"), message.get_array("longitudes")
        found = _cells_by_grid[key] = cell_shares(lats, lons, source, request)
    message.set("missingValue", np.inf)
    values = message.get_array("values")
    if message.get("alternativeRowScanning"):  # ecCodes gives coordinates as if no row turned.
        turned = values.reshape(message["Nj"], -1)[1::2]
        turned[:] = turned[:, ::-1].copy()
    cells, shares = found
    return float(np.nan_to_num(values[cells], posinf=np.nan) @ shares)

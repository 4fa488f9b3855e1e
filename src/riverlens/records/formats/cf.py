"""What a NetCDF file or a Zarr store declares under the CF conventions, for series and grids."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from riverlens.errors import InputError
from riverlens.records.conventions import Conventions
from riverlens.records.request import quoted

_SINCE = re.compile(
    r"\s*(?P<unit>\w+)\s+since\s+(?P<date>[\d./-]+)(?:[T_ ]+(?P<time>\d[\d:.]*))?"
    r"\s*(?P<zone>.*?)\s*",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"\(?(?:Z|UTC|GMT)?\s*(?:([+-]?)(\d\d??):?(\d\d)?)?\)?", re.IGNORECASE)
OPENING: dict[str, Any] = {"cache": False, "decode_times": False, "decode_timedelta": False}
GROUPS = "the file's groups"  # The attribute under which `dataset_of` lists them.
_BOUNDS = ("time_bnds", "time_bounds")
_MADE_UP_DAYS = ("360_day", "all_leap", "366_day")
_NO_ECHO = re.compile(r"undetect|no_?(?:echo|rain|precip)|below_|dry|trace", re.IGNORECASE)
_NO_READING = re.compile(
    r"miss|no_?(?:data|cover)|invalid|clutter|outside|out_of|fill|bad|error", re.IGNORECASE
)
_NO_UNITS = ("", "1", "-", "none", "unknown", "n/a")
_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_DAY, _HALF_HOUR, _SECOND = np.timedelta64(1, "D"), np.timedelta64(30, "m"), np.timedelta64(1, "s")


@dataclass(frozen=True)
class Times:
    """A file's stamps along `dims`, which a lone frame lacks, and their intervals if it says.

    They are in UTC, unless the file names another `zone` in words.
    `has_lost_bounds` is set where the file names bounds that it does not hold.
    """

    dims: tuple[str, ...]
    stamps: np.ndarray
    starts: np.ndarray | None = None
    ends: np.ndarray | None = None
    zone: str = "UTC"
    has_lost_bounds: bool = False

    def of(self, variable: Any) -> "Times":
        """Bounds say nothing about the readings of a moment."""
        is_moment = method(variable, self) == "point"
        return replace(self, starts=None, ends=None, has_lost_bounds=False) if is_moment else self


LOST_BOUNDS = (
    "the file names bounds for its times but lacks them, so each time is taken to end its "
    'interval; if it begins it, add stamp = "start"'
)


def dataset_of(file: Any) -> Any:
    """An open `netCDF4.Dataset`, or its one group of values, as in IMERG. Times stay numbers."""
    filled = [group for group in file.groups.values() if group.variables]
    is_bare = not any(variable.ndim for variable in file.variables.values())
    store = xr.backends.NetCDF4DataStore(filled[0] if is_bare and len(filled) == 1 else file)
    dataset = xr.open_dataset(store, **OPENING)
    dataset.attrs = file.__dict__ | dataset.attrs | {GROUPS: list(file.groups)}
    return dataset


def is_imerg(dataset: Any) -> bool:
    about = (
        dataset.attrs.get(key, "") for key in ("FileHeader", "HDF5_GLOBAL.FileHeader", "title")
    )
    return any("IMERG" in str(text) for text in about)


def is_time(variable: Any) -> bool:
    return " since " in str(variable.attrs.get("units", "")).lower()


def value_names(dataset: Any) -> list[str]:
    """The variables of numbers that are neither coordinates, times nor bounds."""
    bounds = [variable.attrs.get("bounds") for variable in dataset.variables.values()]
    return [
        str(name)
        for name, variable in dataset.variables.items()
        if variable.ndim
        and variable.dtype.kind in "fiu"
        and not (name in dataset.coords or name in bounds or is_time(variable))
        and not str(name).endswith(("_bnds", "_bounds"))
        and not {"bnds", "nv", "bounds"} & set(variable.dims)
    ]


def find_times(dataset: Any, dims: tuple[str, ...], source: str) -> Times | None:
    """The times along one of some dimensions or, for a lone frame, the file's one time."""

    def rank(name: str) -> tuple[bool, ...]:
        time = dataset.variables[name]
        return (
            time.attrs.get("standard_name") == "forecast_reference_time",
            time.ndim != 1 or time.dims[0] not in dims,
            name not in ("time", "valid_time") and name not in dims,
            time.size == 1,
            name not in dims,
        )

    names = [
        name
        for name, time in dataset.variables.items()
        if is_time(time) and (time.size == 1 or (time.ndim == 1 and time.dims[0] in dims))
    ]
    if not names:
        return None
    time = dataset.variables[min(names, key=rank)]
    along = tuple(name for name in time.dims if name in dims)[:1]
    stamps, zone_name = _decode(time, time, source)
    stamps = stamps.ravel()
    offset = _offset(zone_name)
    bounds = _bounds(dataset, time, stamps, source)
    if offset is None:
        times = Times(along, stamps, zone=zone_name)
    else:
        if (
            offset
            and bounds is None
            and len(stamps) > 1
            and (stamps == stamps.astype("M8[D]")).all()
        ):
            bounds = np.column_stack([stamps, stamps + _DAY])  # Dates, which UTC would hide.
        times = Times(along, stamps - offset)
        bounds = None if bounds is None else bounds - offset
    if bounds is None or (bounds[:, 0] == bounds[:, 1]).any():
        return replace(times, has_lost_bounds=bounds is None and "bounds" in time.attrs)
    starts, ends = bounds.min(axis=1), bounds.max(axis=1)
    # Some intervals stop a second short of the next.
    is_short = (ends - starts + _SECOND) % np.timedelta64(1, "m") == np.timedelta64(0, "s")
    return replace(times, starts=starts, ends=np.where(is_short, ends + _SECOND, ends))


def instants(time: Any, source: str) -> np.ndarray:
    """A variable of times of any shape, in UTC."""
    stamps, zone = _decode(time, time, source)
    if (offset := _offset(zone)) is None:
        raise InputError(f"{source} has times in {quoted(zone)}. Save them in UTC.")
    return np.asarray(stamps - offset)


def _bounds(dataset: Any, time: Any, stamps: np.ndarray, source: str) -> np.ndarray | None:
    """Each interval's two ends, as (time, 2)."""
    variables = dataset.variables
    # Tools that cut or join files often lose the attribute, and keep the variable.
    name = next((n for n in (time.attrs.get("bounds"), *_BOUNDS) if n in variables), None)
    if name and variables[name].size == 2 * time.size:
        bounds = variables[name].transpose(*time.dims, ..., missing_dims="ignore")
        ends = _decode(bounds, time, source)[0].reshape(-1, 2)
        if time.attrs.get("calendar") in ("noleap", "365_day"):
            # Such a calendar's 28 February ends on 1 March, and still lasts one day.
            leap = (ends - _SECOND).astype("M8[D]")
            is_leap = leap - leap.astype("M8[M]") == np.timedelta64(28, "D")
            is_leap &= leap.astype("M8[M]").astype(int) % 12 == 1
            ends[is_leap[:, 1], 1] -= _DAY
        return ends
    start = variables.get("start_time")  # As in Australia's Rainfields.
    if start is not None and start is not time and is_time(start) and start.size == time.size:
        return np.column_stack([_decode(start, time, source)[0].ravel(), stamps])
    is_half_hourly = "since 1980-01-06" in time.attrs["units"] and is_imerg(dataset)
    return np.column_stack([stamps, stamps + _HALF_HOUR]) if is_half_hourly else None


def _decode(numbers: Any, time: Any, source: str) -> tuple[np.ndarray, str]:
    """Times to the second, with NaT where none was written, and the name of their zone."""
    units = str((numbers if is_time(numbers) else time).attrs["units"])
    calendar = str(time.attrs.get("calendar", "standard")).lower()
    if calendar in _MADE_UP_DAYS:
        raise InputError(
            f"{source} is in the calendar {quoted(calendar)}, some of whose days do not exist. "
            'Convert it, as with xarray\'s convert_calendar("standard", align_on="year").'
        )
    values = numbers.to_numpy()
    is_written = np.isfinite(values) & (values != default_fillvals.get(values.dtype.str[1:]))
    stamps = np.full(values.shape, np.datetime64("NaT", "s"))
    try:
        if not (found := _SINCE.fullmatch(units)):
            raise ValueError
        origin = f"{found['date']} {found['time'] or ''}".strip()
        about = {"units": f"{found['unit'].lower()} since {origin}", "calendar": calendar}
        if is_written.any():
            coded = xr.Variable("time", values[is_written], about)
            dates = xr.coders.CFDatetimeCoder().decode(coded).to_numpy()
            # Another calendar's dates are taken by their names.
            dates = dates if dates.dtype.kind == "M" else np.array([d.isoformat() for d in dates])
            # Rounded, since hours that were stored as floats fall just short of their mark.
            stamps[is_written] = dates.astype("M8[ms]") + np.timedelta64(500, "ms")
    except (ValueError, OverflowError):
        raise InputError(
            f"{source} has times in {quoted(units)} of the calendar {quoted(calendar)}, which "
            'cannot be read. Save them in a unit like "hours since 2020-01-01".'
        ) from None
    return stamps, found["zone"]


def _offset(zone: str) -> np.timedelta64 | None:
    """None for a zone that is named in words, which xarray would take for UTC."""
    if not (found := _OFFSET.fullmatch(zone)):
        return None
    minutes = 60 * int(found[2] or 0) + int(found[3] or 0)
    return np.timedelta64(-minutes if found[1] == "-" else minutes, "m")


def method(variable: Any, times: Times) -> str | None:
    """How a value stands for its interval: "point", "sum", "mean" and so on."""
    names = "|".join(map(re.escape, ("time", *times.dims)))
    found = re.findall(
        rf"\b(?:{names}):\s*(?:\w+:\s*)*(\w+)", str(variable.attrs.get("cell_methods"))
    )
    return found[-1].lower() if found else None


def conventions(variable: Any) -> Conventions:
    """The unit, and the codes and limits that xarray has not applied, as it unpacks them."""
    attributes = variable.attrs
    encoding = variable.encoding
    unit = str(attributes.get("units", attributes.get("unit", ""))).strip()

    def codes(*keys: str) -> list[float]:
        return [code for key in keys for code in _unpacked(attributes.get(key), variable)]

    missing, zero = codes("nodata", "_Nodata"), codes("undetect", "_Undetect")
    if isinstance(text := encoding.get("missing_value", attributes.get("missing_value")), str):
        missing += _unpacked(text, variable)
    meanings = str(attributes.get("flag_meanings", "")).split()
    for code, meaning in zip(codes("flag_values"), meanings, strict=False):
        if _NO_ECHO.search(meaning):
            zero.append(code)
        elif _NO_READING.search(meaning):
            missing.append(code)
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    # What was never written has its type's own fill. Packed, that may well be a reading.
    if stored.itemsize > 1 and not {"_FillValue", *_PACKING} & set(encoding):
        missing += [float(np.array(default_fillvals.get(stored.str[1:], np.nan), stored))]

    limits = codes("valid_range") or [*codes("valid_min"), np.nan][:1] + codes("valid_max")
    low, high = [*limits, np.nan][:2]
    if encoding.get("scale_factor", 1) < 0:
        low, high = high, low
    low = np.nan_to_num(low, nan=-np.inf)
    high = np.nan_to_num(high, nan=np.inf)
    return Conventions(
        unit=None if unit.lower() in _NO_UNITS else unit,
        missing=tuple(missing),
        zero=tuple(zero),
        valid=(float(low), float(high)) if low < high and np.isfinite([low, high]).any() else None,
    )


def _unpacked(attribute: Any, variable: Any) -> list[float]:
    """An attribute's numbers are packed like the values, unless only they have decimals."""
    if attribute is None:
        return []
    numbers = np.atleast_1d(attribute)
    if numbers.dtype.kind not in "fiu":
        words = re.findall(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", str(attribute))
        numbers = np.empty(0)
        with suppress(ValueError):
            numbers = np.array(words, float)
            numbers = (
                numbers.astype(int) if all(w.lstrip("+-").isdigit() for w in words) else numbers
            )
    packing = {key: variable.encoding[key] for key in _PACKING if key in variable.encoding}
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
    if not packing or (numbers.dtype.kind == "f" and stored.kind != "f"):
        kind = variable.dtype if variable.dtype.kind == "f" else float
        with np.errstate(over="ignore"):
            return [float(number) for number in numbers.astype(kind)]
    if stored.kind != "f" and "_Unsigned" not in packing:
        numbers = numbers.astype(float).clip(np.iinfo(stored).min, np.iinfo(stored).max)
    packed = xr.Dataset({"codes": ("code", numbers.astype(stored), packing)})
    return [float(number) for number in xr.decode_cf(packed).codes.to_numpy()]

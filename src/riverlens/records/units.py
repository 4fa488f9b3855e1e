"""Units in hydrologists' spellings. pint is loaded only when something must be converted."""

import re
import unicodedata
from functools import cache
from typing import Any, Literal

import numpy as np

from riverlens.clock import parse_duration
from riverlens.errors import InputError

Measure = Literal["flow", "depth rate", "length", "temperature", "share"]

# As shown to people: what it measures, pint's name, and other spellings.
_UNITS: dict[str, tuple[Measure, str, str]] = {
    "m3/s": ("flow", "m**3/s", "cumec|cumecs|cms|m3s|cubic metres/s|cubic meters/s"),
    "l/s": ("flow", "liter/s", "lps|litres/s|liters/s"),
    "cfs": ("flow", "ft**3/s", "ft3/s|cusec|cusecs|cubic feet/s"),
    "ML/d": ("flow", "megaliter/day", "mld|megalitres/d|megaliters/d"),
    "m3/h": ("flow", "m**3/hour", ""),
    "m3/d": ("flow", "m**3/day", ""),
    "mm/s": ("depth rate", "mm/s", "kg/m2/s"),
    "mm/h": ("depth rate", "mm/hour", "mmh|kg/m2/h"),
    "mm/d": ("depth rate", "mm/day", "mmd"),
    "in/h": ("depth rate", "inch/hour", "inches/h"),
    "in/d": ("depth rate", "inch/day", "inches/d"),
    "mm": ("length", "mm", "millimetres|millimeters|kg/m2|l/m2"),
    "cm": ("length", "cm", "centimetres|centimeters"),
    "m": ("length", "m", "metres|meters|metre|meter|maod|mahd|masl"),
    "in": ("length", "inch", "inch|inches"),
    "ft": ("length", "ft", "feet|foot"),
    "°C": ("temperature", "degC", "c|degc|deg c|oc|celsius|degrees c|degree_celsius"),
    "°F": ("temperature", "degF", "f|degf|deg f|fahrenheit"),
    "K": ("temperature", "kelvin", "kelvin"),
    "%": ("share", "percent", "percent"),
    "m3/m3": ("share", "dimensionless", "fraction"),
}
_SPELLINGS = {
    spelling: unit
    for unit, (_, _, others) in _UNITS.items()
    for spelling in (unit.lower(), *others.split("|"))
    if spelling
}
_REWRITES = (
    (r"\*\*|\^", ""),
    (r"[ .*·]([a-z]+)[-\u2212]1\b", r"/\1"),
    (r"[ .*·]([a-z]+)[-\u2212](\d)\b", r"/\1\2"),
    (r"\s*/\s*| per ", "/"),
    (r"/(?:sec|second)$", "/s"),
    (r"/(?:hr|hour)$", "/h"),
    (r"/day$", "/d"),
)
# pint evaluates arithmetic, so it is given only a factor and names with small powers.
_SIMPLE = re.compile(r"(?:\d+(?:\.\d+)? ?)?[A-Za-z_]+[23]?(?:[/ *][A-Za-z_]+[23]?){0,3}")


def standard_spelling(unit: str) -> str:
    """ "m3/s" for "m³ s-1" or "cumecs". A unit that is not an everyday one stays as typed."""
    return _SPELLINGS.get(_with_slashes(unit), unit.strip())


def _with_slashes(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).strip().lower()
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def is_unit(text: str) -> bool:
    return standard_spelling(text) in _UNITS


def measure_of(unit: str) -> Measure | None:
    """What an everyday unit measures."""
    known = _UNITS.get(standard_spelling(unit))
    return known[0] if known else None


def convert(values: np.ndarray, unit: str, to: str, area_km2: float | None = None) -> np.ndarray:
    """Values in another unit. With an area, flows and depths per time convert to each other."""
    if standard_spelling(unit) == standard_spelling(to):
        return values
    given, wanted = _quantity(unit), _quantity(to)
    amount = _registry().Quantity(values * given.magnitude, given.units)
    for power in (0, 1, -1):
        scaled = amount * _registry().Quantity(area_km2 or 1, "km**2") ** power if power else amount
        if scaled.is_compatible_with(wanted.units):
            if power and area_km2 is None:
                raise InputError(f'"{unit}" becomes "{to}" only with a line area = ... (in km2).')
            return scaled.to(wanted.units).magnitude / wanted.magnitude
        if measure_of(unit) == "temperature":
            break
    raise InputError(f'"{unit}" cannot be converted to "{to}". Check unit and convert_to.')


def rain_scale(unit: str) -> tuple[float, int | None]:
    """The mm in one unit of rain and, if the unit is a rate, the seconds that it is per."""
    depth, _, per = _with_slashes(standard_spelling(unit)).partition("/")
    per = per.replace("step", "").strip()
    try:
        period = parse_duration(per if per[0].isdigit() else f"1{per}") if per else None
        scale = float(convert(np.ones(1), depth, "mm")[0])
        return scale, None if period is None else max(int(period.total_seconds()), 1)
    except InputError:
        raise InputError(
            f'"{unit}" is no unit of rain. Write a depth like unit = "mm", a rate like "mm/h", '
            'or the size of one tip, like "0.2 mm".'
        ) from None


def _quantity(unit: str) -> Any:
    if known := _UNITS.get(standard_spelling(unit)):
        return _registry().Quantity(1, known[1])
    text = re.sub(r"\*\*|\^", "", unicodedata.normalize("NFKC", unit).strip())
    if _SIMPLE.fullmatch(text):
        import pint

        factor, names = re.split(r"(?=[A-Za-z_])", text, maxsplit=1)
        try:
            if size := float(factor or 1):
                return _registry().Quantity(size, re.sub(r"([23])", r"**\1", names))
        except (pint.PintError, ValueError):
            pass
    raise InputError(f'"{unit}" is no unit. Write one like unit = "m3/s", "l/s", "cfs" or "mm/d".')


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()

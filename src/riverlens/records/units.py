"""Units in hydrologists' spellings. pint is loaded only when something must be converted."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from riverlens.clock import parse_duration
from riverlens.errors import InputError
from riverlens.records.conventions import SPELLINGS
from riverlens.records.request import as_seconds

_UNITS = SPELLINGS["units"]
USUAL_UNITS = {"flow": "m3/s", "level": "m", "rain": "mm", "temperature": "°C"}
_SPELLINGS = {name: unit for unit in _UNITS for name in (unit.lower(), *_UNITS[unit]["also"])}
_POWERS = (
    (r"\*\*|\^", ""),
    (r"[ .*·]([A-Za-z]+)[-\u2212]1\b", r"/\1"),
    (r"[ .*·]([A-Za-z]+)[-\u2212](\d)\b", r"/\1\2"),
    (r"\s*/\s*| per | pro | par | por ", "/"),
)
_WORDS = (
    (r"\bmill?im[eèé]t\w+|^(?:kg|l)/m2", "mm"),
    (r"\b[cz]entim[eè]t\w+", "cm"),
    (r"\bm[eè]t(?:re|er|ro)s?\b", "m"),
    (r"\b(?:inch(?:es)?|zoll|pouces?|pulgadas?)\b|\[in_i\]", "in"),
    (r"\bf(?:ee|oo)t\b|\[ft_i\]", "ft"),
    (r"\bmegalit(?:re|er)s?\b", "ml"),
    (r"\blit(?:re|er|ro)s?\b", "l"),
    (r"^(?:deg(?:rees?)?|gra+d(?:en|os)?|degrés?|°)[ _.]*(?=[cf](?:elsius|ahrenheit)?$)", ""),
    (r"/(?:se[ck]|seg|second)$", "/s"),
    (r"/(?:hr|hour|std)$", "/h"),
    (r"/(?:day|tag|jour|j|d[ií]a)$", "/d"),
    # A level's datum, and the substance of a depth, are no part of the unit.
    (r"^([cm]?m|ft)(?:[ .+_(]*(?:a\.?[ohs]\.?[dl]|[am]*sl|n[ah]?[npg]f?|s\.?[nl]\.?m|[üu])\b.*"
     r"| (?:above|over|[üu]e?ber|sobre|of water|n[ag]vd ?\d*|n\.p\.m)\b.*)$", r"\1"),
)  # fmt: skip
_FACTOR = re.compile(
    r"(?i)(?:(?P<number>\d+(?:[.,]\d+)?(?:e-?\d\d?)?)|1/(?P<part>10+) ?(?:e|ths?|[eè]mes?)?\b"
    r"|(?P<tenth>tenths?|zehntel|tienden?|dixi[eè]mes?|d[eé]cim[aoi]s?)\b|(?P<hundredth>hundredths?))"
    r"[ *]*(?:(?:of|de|di|van) (?:an? )?)?(?P<unit>[^\d\s/.,].*)"
)
# pint evaluates arithmetic, so it gets only names with small powers. Its point is a printer's.
_SIMPLE = re.compile(r"(?!points?\b)[A-Za-z_]+[23]?(?:[/ *][A-Za-z_]+[23]?){0,3}")


@lru_cache(maxsize=10_000)
def standard_spelling(unit: str) -> str:
    """ "m3/s" for "m³ s-1" or "cumecs". A unit that is not an everyday one stays as typed."""
    return _SPELLINGS.get(_simplified(unit), unit.strip())


def _rewritten(text: str, rewrites: Iterable[tuple[str, str]]) -> str:
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text)
    return text


def _with_slashes(unit: str) -> str:
    return _rewritten(unicodedata.normalize("NFKC", unit[:80]).strip(), _POWERS)


def _simplified(unit: str) -> str:
    return _rewritten(_with_slashes(unit.lower()), _WORDS)


def split_factor(unit: str) -> tuple[float, str]:
    """(0.1, "mm") for "0.1 mm", "1/10 mm", "mm/10" or "tenths of a millimetre"."""
    text = re.sub(r"^(\D+?) ?/ ?(10+)$", r"1/\2 \1", unit.strip())
    if not (found := _FACTOR.fullmatch(text)):
        return 1, standard_spelling(unit)
    parts = found["part"] or (10 if found["tenth"] else 100)
    size = float(found["number"].replace(",", ".")) if found["number"] else 1 / float(parts)
    return (size, standard_spelling(found["unit"])) if size else (1, unit)


def known_unit(text: str) -> bool:
    """Whether values in this unit can be converted. Only a rare unit loads pint."""
    if is_scaled_unit(text):
        return True
    try:
        _quantity(text)
    except InputError:
        return False
    return True


def is_unit(text: str) -> bool:
    return standard_spelling(text) in _UNITS


def is_scaled_unit(text: str) -> bool:
    """Whether text is an everyday unit, with or without a factor such as 0.1."""
    return is_unit(split_factor(text)[1])


def measure_of(unit: str) -> str | None:
    """What an everyday unit measures."""
    known = _UNITS.get(standard_spelling(unit))
    return known["measure"] if known else None


def convert(values: np.ndarray, unit: str, to: str, area_km2: float | None = None) -> np.ndarray:
    """Values in another unit. With an area, flows and depths per time convert to each other."""
    if standard_spelling(unit) == standard_spelling(to):
        return values
    size, unit = split_factor(unit)
    values = values if size == 1 else values * size
    if unit == standard_spelling(to):
        return values
    given, wanted = _quantity(unit), _quantity(to)
    amount = _registry().Quantity(values, given.units)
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
    size, base = split_factor(unit)
    depth, _, per = _simplified(base).partition("/")
    per = per.replace("step", "").strip()
    try:
        period = parse_duration(per if per[0].isdigit() else f"1{per}") if per else None
        scale = size * float(convert(np.ones(1), depth, "mm")[0])
        return scale, None if period is None else max(as_seconds(period), 1)
    except InputError:
        raise InputError(
            f'"{unit}" is no unit of rain. Write a depth like unit = "mm", a rate like "mm/h", '
            'or the size of one tip, like "0.2 mm".'
        ) from None


def _quantity(unit: str) -> Any:
    size, base = split_factor(unit)
    if known := _UNITS.get(base):
        return _registry().Quantity(size, known["pint"])
    if _SIMPLE.fullmatch(names := _with_slashes(base)):
        import pint

        with suppress(pint.PintError, ValueError):
            return _registry().Quantity(size, re.sub(r"([23])", r"**\1", names))
    raise InputError(f'"{unit}" is no unit. Write one like unit = "m3/s", "l/s", "cfs" or "mm/d".')


_MAKING = threading.Lock()


def _registry() -> Any:
    """Sites are fitted in threads, and the quantities of two registries do not mix."""
    with _MAKING:
        return _made_registry()


@cache
def _made_registry() -> Any:
    import pint

    return pint.UnitRegistry()

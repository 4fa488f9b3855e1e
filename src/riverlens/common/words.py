"""Numbers, lists and tables as a sentence or a terminal wants them."""

import math
from collections.abc import Sequence


def number_words(value: float, digits: int = 3, *, beside: float | None = None) -> str:
    """`digits` significant digits, never as an exponent.

    They are counted on `beside` if that is smaller.
    """
    if not math.isfinite(value):
        return "n/a"
    size = min((abs(n) for n in (value, beside) if n and math.isfinite(n)), default=0)
    decimals = min(max(digits - 1 - math.floor(math.log10(size)), 0), 6) if size else 0
    text = f"{value:,.{decimals}f}"
    text = text.rstrip("0").rstrip(".") if decimals else text
    return "0" if text == "-0" else text


def amount_words(value: float, unit: str) -> str:
    """A number with its unit, if it has one."""
    return f"{number_words(value)} {unit}".strip()


def place_words(east_km: float, north_km: float, origin: str) -> str:
    """A place as seen from an origin: "12 km west and 3.5 km north of the outlet"."""
    ways = (east_km, "east", "west"), (north_km, "north", "south")
    parts = [f"{abs(round(km, 1)):g} km {way[km < 0]}" for km, *way in ways if round(km, 1)]
    return f"{' and '.join(parts)} of {origin}" if parts else f"at {origin}"


def list_words(items: Sequence[str], last: str = "and") -> str:
    """Items joined by commas and a `last` word."""
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def some_words(items: Sequence[str], most: int) -> str:
    """The first few, and how many more there are."""
    more = len(items) - most
    return list_words([*items[:most], f"{more} more"] if more > 0 else items)


def capitalised(text: str) -> str:
    """With a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def shortened(text: str, most: int) -> str:
    """Cut to so many characters, with dots where it was cut."""
    return text if len(text) <= most else f"{text[: most - 3]}..."


def count_words(count: int, thing: str) -> str:
    """Like "1 scan" or "1,200 scans"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Rows in columns. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]

"""Draft the study of a basin from a table of its sites and the files of their records."""

import csv
import io
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from riverlens.clock import DAY, HOUR, format_duration
from riverlens.common.files import read_text
from riverlens.errors import InputError
from riverlens.records.drafting import (
    Guess,
    as_name,
    guesses_in,
    literal,
    named_files,
    series_table,
)
from riverlens.records.request import as_duration, quoted
from riverlens.records.series.masking import LOW_CODES
from riverlens.records.tables.headings import plain, split_unit
from riverlens.study.series import RIVER_KINDS

log = logging.getLogger(__name__)

_LARGEST_BYTES = 2_000_000
_TITLE_ROWS = 10
_LEAD_HOURS = (3, 6, 12, 18, 24, 36, 48)
_LEAD_STEPS = (1, 2, 3)  # for steps that do not divide an hour
_LEVELS = ("minor", "moderate", "major")
_HEADINGS = {
    "id": r"(?:(?:site|station|gauge) )?(?:id|no|number|code)|site|station|gauge",
    "name": r"(?:(?:site|station|gauge) )?name",
    "latitude": r"lat(?:itude)?",
    "longitude": r"lon(?:g|gitude)?|lng",
    "area": r"(?:(?:catchment|drainage) )?area",
    "upstream": r"upstream(?: (?:sites?|gauges?|ids?))?",
    "downstream": r"downstream(?: (?:site|gauge|id))?",
    "rain": r"rain(?: gauges?)?",
    "dam": r"dam",
    **{level: rf"{level}(?: flood)?(?: (?:level|stage|flow))?" for level in _LEVELS},
}
# In km2, by the plain words of a heading's end.
_AREAS = {"": 1, "km2": 1, "sq km": 1, "m2": 1e-6, "ha": 0.01, "mi2": 2.589988, "sq mi": 2.589988}
_ENDINGS = {
    "area": tuple(_AREAS),
    **dict.fromkeys(("latitude", "longitude"), ("deg", "degrees", "dd", "n", "e", "wgs84")),
    **dict.fromkeys(_LEVELS, ("m",)),
}
# A "flood level" may be either.
_KINDS = {"flow": "flow", "stage": "level"}
_MISSING = re.compile(r"-9{2,}|9{4,}")
_YES = ("true", "yes", "y", "1", "x")


@dataclass(frozen=True)
class SiteTable:
    """By id, a row's cells under the keys of `_HEADINGS`. `numbers` has each row's number.

    `units` has what follows the key's words in its heading, and `kinds` says of a warning level
    whether its heading calls it a flow or a stage.
    """

    path: Path
    rows: dict[str, dict[str, str]]
    numbers: dict[str, int]
    units: dict[str, str]
    unused: list[str]
    kinds: dict[str, str]

    def fault(self, site: str, what: str) -> InputError:
        return InputError(f"{self.path}, row {self.numbers[site]}: {what}")

    def number(self, site: str, key: str) -> float | None:
        if not (cell := self.rows[site].get(key, "")):
            return None
        # With three digits after it, a comma may as well part the thousands.
        is_unclear = key not in ("latitude", "longitude") and re.fullmatch(r"\d+,\d{3}", cell)
        if is_unclear or not re.fullmatch(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?", cell):
            raise self.fault(site, f'{key} is "{cell}". Write a plain number, like 1234.5.')
        return float(cell.replace(",", "."))

    def ids(self, site: str, key: str) -> list[str]:
        """The ids that a cell lists, spelt as in the table's column of ids if they are there."""
        cell = self.rows[site].get(key, "")
        spelt = {id.casefold(): id for id in self.rows}
        parts = [part.strip() for part in re.split(r"[,;|]", cell)]
        words = [
            w for part in parts for w in ([part] if part.casefold() in spelt else part.split())
        ]
        return [spelt.get(word.casefold(), word) for word in words]

    def above(self) -> dict[str, list[str]]:
        above = {site: self.ids(site, "upstream") for site in self.rows}
        for site in self.rows:
            for below in self.ids(site, "downstream"):
                if below not in above:
                    raise self.fault(site, f'"{below}" lies downstream, and has no row. Add one.')
                above[below].append(site)
        return above


def site_table(path: Path) -> SiteTable | None:
    """The file's rows, if it lists ids with what lies upstream or downstream."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return None
    if path.stat().st_size > _LARGEST_BYTES:
        return None
    try:
        text = read_text(path, _LARGEST_BYTES)
        readings = [list(csv.reader(io.StringIO(text, ""), delimiter=mark)) for mark in ",;\t"]
    except (InputError, csv.Error):
        return None
    for rows in readings:
        for first, header in enumerate(rows[:_TITLE_ROWS], 1):
            keys = [_key_of(heading)[0] for heading in header]
            is_timed = any(re.search("time|date", plain(heading)) for heading in header[:2])
            if "id" in keys and {"upstream", "downstream"} & {*keys} and not is_timed:
                return _table(path, header, rows[first:], first + 1)
    return None


def _key_of(heading: str) -> tuple[str, str]:
    """The key that a heading stands for, if any, and the unit that it gives."""
    words, unit = split_unit(heading)
    for key, form in _HEADINGS.items():
        if key in _LEVELS and unit and re.fullmatch(form, plain(words)):
            return key, unit
        # split_unit takes no lone letter for a unit, and knows none of area.
        if found := re.fullmatch(rf"(?:{form})(?: in)?((?: .*)?)", plain(heading)):
            ending = found[1].strip()
            if not ending or ending in _ENDINGS.get(key, ()):
                return key, ending
    return "", ""


def _table(path: Path, header: list[str], rows: list[list[str]], first: int) -> SiteTable:
    units: dict[str, str] = {}
    kinds: dict[str, str] = {}
    keys = []
    unused = []
    for heading in header:
        key, unit = _key_of(heading)
        if key and key not in units:
            keys.append(key)
            units[key] = unit
            for word in _KINDS.keys() & plain(heading).split():
                kinds[key] = _KINDS[word]
        else:
            keys.append("")
            unused.append(heading.strip())
    table = SiteTable(path, {}, {}, units, list(filter(None, unused)), kinds)
    for number, cells in enumerate(rows, first):
        row = {key: cell.strip() for key, cell in zip(keys, cells, strict=False) if key}
        if not any(row.values()):
            continue
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{path}, row {number} has {len(cells)} cells under {len(header)} headings. Give "
                "each heading one cell, and put quotes around a cell that holds the separator."
            )
        if not row.get("id") or row["id"] in table.rows:
            raise InputError(f"{path}, row {number} needs an id that no other row has.")
        table.rows[row["id"]] = row
        table.numbers[row["id"]] = number
    return table


def draft_basin(table: SiteTable, paths: Sequence[Path], folder: Path) -> str:
    """The text of a study in `folder`. With no `paths`, the records lie beside the table."""
    paths = paths or [path for path in named_files([table.path.parent]) if path != table.path]
    if not paths:
        raise InputError(f"{table.path} lists sites. Name the files of their records too.")
    draft = _SiteDraft(table, paths)
    sites = list(filter(None, map(draft.site_lines, table.rows)))
    if not sites:
        raise InputError(
            f"{table.path} lists no site whose flow or level is in the files. Name each column or "
            "file of records after its site's id."
        )
    left_out = dict.fromkeys(draft.missing)
    for heading in table.unused:
        left_out[f"column {quoted(heading)} of {table.path.name}, which is not understood"] = None
    for reason in left_out:
        log.warning("left out: %s", reason)
    step = min(as_duration(max(draft.steps) or 3600), DAY)
    leads = [n * step for n in _LEAD_STEPS] if HOUR % step else [n * HOUR for n in _LEAD_HOURS]
    lines = [
        "# Check each line marked GUESS, then run: riverlens check STUDY",
        *(f"# Left out: {''.join(filter(str.isprintable, reason))}" for reason in left_out),
        f"name = {literal(table.path.resolve().parent.name or 'Basin')}  # GUESS",
        'timezone = "UTC"  # GUESS: of times that carry no zone, like "+10:00" or "Europe/Madrid"',
        f'step = "{format_duration(step)}"',
        "\n[target]",
        f"leads = [{', '.join(literal(format_duration(lead)) for lead in leads)}]  # GUESS",
        *sites,
        *(series_table(guess, folder) for guess in draft.series.values()),
    ]
    return "\n".join(lines) + "\n"


class _SiteDraft:
    """Finds each site's series in the files, and notes those that it uses and those `missing`.

    `steps` has those of the targets and the rain, in seconds.
    """

    def __init__(self, table: SiteTable, paths: Sequence[Path]) -> None:
        self._table = table
        self._above = table.above()
        rain = [table.ids(site, "rain") for site in table.rows]
        stations = chain(table.rows, *self._above.values(), *rain)
        self._guesses = defaultdict(list)
        for guess in guesses_in(paths, set(map(as_name, stations)))[0]:
            self._guesses[as_name(guess.station)].append(guess)
        self.series: dict[str, Guess] = {}
        self.missing: list[str] = []
        self.steps: list[int] = []

    def site_lines(self, site: str) -> str:
        """A site's table, or nothing for a dam or a site without a record."""
        is_dam = self._table.rows[site].get("dam", "").lower() in _YES
        if is_dam or not (target := self._find(site, RIVER_KINDS)):
            return ""
        rivers = [self._find(station, RIVER_KINDS) for station in self._above[site]]
        rain = [self._find(station, ["rain"]) for station in self._table.ids(site, "rain")]
        self.steps += [guess.step for guess in (target, *rain) if guess]
        inputs = dict.fromkeys(guess.name for guess in (*rivers, *rain) if guess)
        return _site_lines(self._table, site, target.name, target.kind, list(inputs))

    def _find(self, station: str, kinds: Sequence[str]) -> Guess | None:
        """The station's series of the first of these kinds, which joins the study."""
        found = [guess for guess in self._guesses[as_name(station)] if guess.kind in kinds]
        if not found:
            self.missing.append(f"no {' or '.join(kinds)} of {station} is in the files")
            return None
        guess = min(found, key=lambda guess: kinds.index(guess.kind))
        return self.series.setdefault(guess.name, _described(guess, self._table, station))


def _described(guess: Guess, table: SiteTable, station: str) -> Guess:
    lines = []
    if guess.kind in RIVER_KINDS and station in table.rows:
        if name := table.rows[station].get("name"):
            # Sentences say "flow at" before it.
            lines.append(f"label = {literal(name.rpartition(' at ')[2])}")
        if area := table.number(station, "area"):
            lines.append(f"area = {round(area * _AREAS[table.units['area']], 6)}")
    return replace(guess, lines=(*guess.lines, *lines), used=True)


def _site_lines(table: SiteTable, site: str, series: str, kind: str, inputs: list[str]) -> str:
    lines = [f"\n[sites.{site if re.fullmatch(r'[A-Za-z0-9_-]+', site) else literal(site)}]"]
    if name := table.rows[site].get("name"):
        lines.append(f"name = {literal(name)}")
    lines += [f"series = {literal(series)}", f"inputs = [{', '.join(map(literal, inputs))}]"]
    place = [table.number(site, key) for key in ("latitude", "longitude")]
    if None not in place:
        lines.append(f"place = {place}")
    levels = []
    for key in _LEVELS:
        level = table.number(site, key)
        if level not in (None, *LOW_CODES) and not _MISSING.fullmatch(f"{level:g}"):
            if not (unit := table.units[key]) and table.kinds.get(key, kind) != kind:
                fault = f"{key} is a {table.kinds[key]}, and the site has a {kind}."
                raise table.fault(site, f"{fault} Give the unit in the heading, like (m).")
            levels.append(f"{key} = {literal(f'{level} {unit}') if unit else level}")
    hint = "# warnings = { minor = 60, major = 300 }  # in the series' unit"
    return "\n".join([*lines, f"warnings = {{ {', '.join(levels)} }}" if levels else hint])

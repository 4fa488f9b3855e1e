"""Guess, from a look at one file, which series it holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records import headings
from riverlens.records.columns import (
    headed,
    key_columns,
    matching_columns,
    unit_column,
    value_columns,
)
from riverlens.records.formats import read_table
from riverlens.records.headings import core, fits, kind_in, plain
from riverlens.records.readings import is_irregular, logged_instants, usual_step
from riverlens.records.request import Request
from riverlens.records.series.converting import unit_in_file
from riverlens.records.series.rain import counts_tips
from riverlens.records.table import Table, as_text
from riverlens.records.times.stamps import looks_like_time
from riverlens.records.times.time_columns import find_time_columns, read_times
from riverlens.records.units import measure_of
from riverlens.study import Kind, SeriesSettings

_MOST_SERIES_A_FILE = 40
_LONGEST_NAME = 40
_KIND_BY_MEASURE: dict[str | None, Kind] = {"flow": "flow", "temperature": "temperature"}
# Too short to tell a column's kind when reading, but good enough for a guess that is marked.
_KIND_BY_PREFIX: dict[str, Kind] = {"wl": "level", "h": "level", "fw": "flow", "rf": "rain"}
_USUAL_UNITS = {"flow": "m3/s", "level": "m", "rain": "mm", "temperature": "°C"}
_MOST_METRES_OF_RISE = 40
_VAGUE = re.compile(r"|value|valeur|valor|wert|mean|total|point|event|calculated|period|ch\d")
_KINDS = "flow | level | rain | temperature | soil_moisture | other"
UNSTATED = "# GUESS: the file does not say"
_ID = re.compile(r"[A-Za-z]{0,3}\d{4,15}[A-Za-z]?")
_DATE = re.compile(r"(?:1[89]|20)\d\d(?:(?:0[1-9]|1[0-2])(?:\d\d){0,4})?")


@dataclass(frozen=True)
class Guess:
    """A series in some files. `lines` are its settings, and `span` its first and last second."""

    name: str
    kind: Kind
    paths: tuple[Path, ...]
    lines: tuple[str, ...]
    station: str = ""
    step: int = 0
    span: tuple[int, int] | None = None
    used: bool = True
    is_open: bool = False  # Whether the file cannot be read until a question is answered.


class NoSeriesError(InputError):
    """A file that holds no readings: an empty download, or a list of codes or stations."""


def guess_series(path: Path, stations: Collection[str] = ()) -> list[Guess]:
    """`stations` are ids that a table of sites has named, as `as_name` spells them."""
    request, table = _request("other"), None
    try:
        table = read_table(path, request)
        time_columns = find_time_columns(table, request)
    except InputError as error:
        if not path.is_file():
            raise
        if "[series.NAME]" not in str(error):
            raise NoSeriesError(
                str(error) if path.stat().st_size else f"{path} is empty."
            ) from None
        # A choice is open, such as the sheet. The study says which, and `check` asks again.
        kind = kind_in(path.stem) or ("rain" if "point =" in str(error) else "flow")
        lines = (f'kind = "{kind}"  # GUESS', _to_do(error))
        is_timed = table is None or _has_times(table)
        return [Guess(kind, kind, (path,), lines, used=is_timed, is_open=True)]
    questions: tuple[str, ...] = ()
    try:
        wall = read_times(table, request)[1].wall
    except InputError as error:
        wall = np.full(len(table.cells), np.datetime64("NaT", "s"))
        questions = (_to_do(error),)
    columns = value_columns(table, time_columns)
    # A file's name tells what it holds if that is one thing, or a column for each station.
    is_alike = len(columns) == 1 or all(_ID.fullmatch(table.names[n]) for n in columns)
    is_alike |= any(as_name(table.names[n]) in stations for n in columns)
    most = _MOST_SERIES_A_FILE + 4 * len(stations)
    guesses = [
        _guess(table, column, keys, rows, wall, path, is_alike, stations)
        for keys, rows in _stations(table, most)
        for column in columns
        if not keys or table.is_filled(column, rows).any()
    ]
    if not guesses:
        raise NoSeriesError(f"{path} has no column of numbers. Check that it is the right file.")
    any_used = any(guess.used for guess in guesses)
    guesses = [replace(g, lines=g.lines + questions, used=g.used or not any_used) for g in guesses]
    return sorted(guesses, key=lambda guess: not guess.used)[:most]


def literal(text: str) -> str:
    import tomlkit

    return tomlkit.string(text).as_string()


def as_name(text: str) -> str:
    """Words as a series' name, which needs no quotes in TOML."""
    name = "_".join(plain(text).encode("ascii", "ignore").decode().split())
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME].rsplit("_", 1)[0]


def is_date(word: str) -> bool:
    return bool(_DATE.fullmatch(word))


def _request(kind: Kind) -> Request:
    return Request("NAME", SeriesSettings.model_construct(kind=kind))


def _to_do(error: InputError) -> str:
    question = "".join(filter(str.isprintable, str(error)))
    return f"# TO DO: {question.replace('[series.NAME]', 'this table')}"


def _has_times(table: Table) -> bool:
    firsts = (cell for column in table.cells.columns[:60] for cell in table.sample(column, 3))
    return any(map(headings.names_time, table.names)) or any(map(looks_like_time, firsts))


def _stations(table: Table, most: int) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    """Each series of a long table: the values of its key columns, and its rows."""
    keys = pd.DataFrame({table.names[n]: as_text(table.cells[n]) for n in key_columns(table)})
    keys = keys[[name for name in keys if keys[name][keys[name] != ""].nunique() > 1]]
    if keys.empty:
        yield {}, np.ones(len(table.cells), bool)
        return
    for _, key in keys[(keys != "").any(axis="columns")].drop_duplicates()[:most].iterrows():
        yield key[key != ""].to_dict(), (keys == key).all(axis="columns").to_numpy()


def _guess(
    table: Table,
    column: int,
    keys: dict[str, str],
    rows: np.ndarray,
    wall: np.ndarray,
    path: Path,
    is_alike: bool,
    stations: Collection[str],
) -> Guess:
    positions = np.flatnonzero(rows)
    heading = table.declared(column, positions)
    kind = heading.kind or _kind(table, column, positions, path.name if is_alike else "")
    words = core(heading.name)
    is_id = bool(_ID.fullmatch(heading.name)) and heading.name[0].isdigit()
    is_id |= as_name(heading.name) in stations
    station = heading.name if is_id else _station(table, column, positions, path)
    if stations and as_name(station) not in stations:
        clues = (*keys.values(), *_words(heading.name), path.stem, *_words(path.stem))
        station = next((clue for clue in clues if as_name(clue) in stations), station)
    if heading.kind or is_id or _VAGUE.fullmatch(words) or counts_tips(heading.name):
        words = kind
    own = keys.values() or [station] * (words == kind)

    lines = []
    if keys:
        pairs = ", ".join(f"{literal(key)} = {literal(value)}" for key, value in keys.items())
        lines.append(f"station = {{ {pairs} }}")
    by_name = heading.name and matching_columns(table, heading.name) == [column]
    lines.append(f"column = {literal(heading.name) if by_name else column + 1}")
    lines.append(f'kind = "{kind}"' + ("" if heading.kind else f"  # GUESS: {_KINDS}"))
    lines += _unit_lines(table, column, positions, kind)
    if core(heading.name) == "mean" and not heading.stamp:
        # The safe guess: a start taken for an end shows the model one step of the future.
        lines.append('stamp = "start"  # GUESS: remove it if each mean is stamped at its end')
    elif heading.remark:
        lines.append(f"# GUESS: {heading.remark}")

    timed = rows & ~np.isnat(wall)
    instants = logged_instants(wall[timed].astype(np.int64), table.is_filled(column, timed))
    # Where the format names the usual inputs, the others are offered but left out.
    declared = any(other.kind for other in table.columns)
    return Guess(
        as_name(" ".join([as_name(words) or kind, *own])),
        kind,
        (path,),
        tuple(lines),
        station,
        step=0 if is_irregular(instants) else usual_step(instants),
        span=(int(instants[0]), int(instants[-1])) if len(instants) else None,
        used=bool(heading.kind) if declared else kind != "other",
    )


def _kind(table: Table, column: int, positions: np.ndarray, file_name: str) -> Kind:
    """What the first clue says that suits the unit."""
    heading, units = table.declared(column, positions), unit_column(table, column)
    unit = heading.unit or ("" if units is None else "".join(table.distinct(units, positions)[:1]))
    parameters = [
        p for n in headed(table, headings.PARAMETER) for p in table.distinct(n, positions)
    ]
    hints = [kind_in(clue) for clue in (*parameters[:3], file_name, *heading.aliases)]
    hints.append(_KIND_BY_PREFIX.get(re.split(r"[\s\d]", plain(heading.name))[0]))
    suited = (hint for hint in hints if hint and (not unit or fits(unit, hint)))
    kind = kind_in(heading.name) or next(suited, _KIND_BY_MEASURE.get(measure_of(unit)))
    return kind or ("rain" if counts_tips(heading.name) else "other")


def _station(table: Table, column: int, positions: np.ndarray, path: Path) -> str:
    """The id in a column of stations, above the heading, or in the file's name."""
    keys = [n for n in key_columns(table) if n not in headed(table, headings.PARAMETER)]
    in_cells = [
        word for n in keys for key in table.distinct(n, positions)[:1] for word in _words(key)
    ]
    above = [alias for alias in table.columns[column].aliases[:1] if alias.isdigit()]
    elsewhere = [word for word in (*above, *_words(path.name)) if not is_date(word)]
    return next(filter(_ID.fullmatch, in_cells + elsewhere), "")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _unit_lines(table: Table, column: int, positions: np.ndarray, kind: Kind) -> list[str]:
    try:
        if unit := unit_in_file(table, column, positions, _request(kind)):
            return [f"unit = {literal(unit)}"]
    except InputError as error:
        return [_to_do(error)]
    if counts_tips(table.names[column]):
        return ['# unit = "0.2 mm"  # TO DO: the size of one tip']
    if kind not in _USUAL_UNITS:
        return []
    unit = _USUAL_UNITS[kind]
    if kind == "level":
        cells = as_text(table.cells[column].iloc[positions]).str.replace(",", ".")
        levels = pd.to_numeric(cells, errors="coerce")
        low, high = levels[levels.abs() < 999].quantile([0.05, 0.95])
        unit = "cm" if high - low > _MOST_METRES_OF_RISE else unit
    return [f'unit = "{unit}"  {UNSTATED}']

"""Guess which series some files hold, and draft a study that marks each guess."""

import logging
import operator
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, format_duration
from riverlens.errors import InputError
from riverlens.records.formats import read_table
from riverlens.records.formats.sources import matching_files
from riverlens.records.request import Request, as_duration, quoted
from riverlens.records.series.converting import unit_in_file
from riverlens.records.series.rain import counts_tips
from riverlens.records.series.readings import is_irregular, logged_instants, usual_step
from riverlens.records.tables import headings
from riverlens.records.tables.columns import (
    DECIMAL,
    headed,
    is_auxiliary,
    key_columns,
    labels,
    likely_kind,
    matching_columns,
    unit_column,
    value_columns,
)
from riverlens.records.tables.headings import core, fits, kind_in, plain
from riverlens.records.tables.table import Table, as_text
from riverlens.records.times.stamps import NO_TIME
from riverlens.records.times.time_columns import find_time_columns, read_times
from riverlens.records.units import USUAL_UNITS, measure_of
from riverlens.study import Kind, SeriesSettings

log = logging.getLogger(__name__)

_MOST_SERIES_A_FILE = 40
_MOST_QUESTIONS = 4
# Their first answer is drafted, since a wrong one leaves no table. The others are left to do.
_EVIDENT_SETTINGS = ("separator", "widths", "quoted_rows", "names", "year_offset")
_LONGEST_NAME = 40
_KIND_BY_MEASURE: dict[str | None, Kind] = {"flow": "flow", "temperature": "temperature"}
# Too short to tell a column's kind when reading, but good enough for a guess that is marked.
_KIND_BY_PREFIX: dict[str, Kind] = {"wl": "level", "h": "level", "fw": "flow", "rf": "rain"}
_MOST_METRES_OF_RISE = 40
_VAGUE = re.compile(r"|value|valeur|valor|wert|mean|total|point|event|calculated|period|ch\d")
_KINDS = "flow | level | rain | temperature | soil_moisture | other"
UNSTATED = "# GUESS: the file does not say"
_ID = re.compile(r"[A-Za-z]{0,3}\d{4,15}[A-Za-z]?")
_NUMBERED_ID = re.compile(r"\d{4,15}[A-Za-z]?")
# A number with signs or a few letters stuck to it, as in "<0.5", "(12)" or "1.5E".
_MARKED = re.compile(r"[^\w\s+.,-]+ ?-?\d[\d.,]*\S{0,5}|-?\d[\d.,]* ?[^\d\s.,:/-]\S{0,4}")
_DATE = re.compile(r"(?:1[89]|20)\d\d(?:(?:0[1-9]|1[0-2])(?:\d\d){0,4})?")

_TABLES = {".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".json", ".xml", ".zrx", ".parquet"}
_DAY_IN_NAME = re.compile(r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_SLIGHT_OVERLAP = 0.1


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
    is_constant: bool = False  # Such a column describes its station, unless it has a kind.
    is_open: bool = False  # Whether the file cannot be read until a question is answered.


class NoSeriesError(InputError):
    """A file that holds no readings: an empty download, or a list of codes or stations."""


def guess_series(path: Path, stations: Collection[str] = ()) -> list[Guess]:
    """`stations` are ids that a table of sites has named, as `as_name` spells them."""
    request = _request("other")
    answers: list[str] = []
    table = time_columns = wall = None
    while wall is None and len(answers) < _MOST_QUESTIONS:
        try:
            table = read_table(path, request)
            time_columns = find_time_columns(table, request)
            wall = read_times(table, request)[1].wall
        except InputError as error:
            if not path.is_file():
                raise
            if "[series.NAME]" not in str(error):
                reason = str(error) if path.stat().st_size else f"{path} is empty."
                raise NoSeriesError(reason) from None
            line = _try_answer(error, request)
            is_evident = line.partition(" ")[0] in _EVIDENT_SETTINGS
            answers.append(f"{line}  # GUESS" if is_evident else _to_do(error))
            if not line:
                break
    if table is None or not time_columns:
        # A choice is open, such as a grid's point. The study says which, and `check` asks again.
        kind = kind_in(path.stem) or ("rain" if "point =" in answers[-1] else "flow")
        lines = (f'kind = "{kind}"  # GUESS', *answers)
        return [Guess(kind, kind, (path,), lines, used=table is None, is_open=True)]
    wall = np.full(len(table.cells), NO_TIME) if wall is None else wall
    guesses = _series_in(table, time_columns, wall, path, stations)
    return [replace(guess, lines=(*guess.lines, *answers)) for guess in guesses]


def _try_answer(error: InputError, request: Request) -> str:
    """Put the line that an error proposes into the request, so that the look can go on."""
    with suppress(ValueError, InputError):
        (line,) = re.findall(r"Add (.*?)(?: \(or .*\))? to \[series.NAME\]", str(error))
        given = request.settings.model_dump(exclude_defaults=True)
        request.settings = SeriesSettings.model_validate(given | tomllib.loads(line))
        return str(line)
    return ""


def _series_in(
    table: Table,
    time_columns: Collection[int],
    wall: np.ndarray,
    path: Path,
    stations: Collection[str],
) -> list[Guess]:
    columns = value_columns(table, time_columns)
    for n in sorted(set(table.cells) - {*columns, *time_columns}):
        cells = set(table.sample(n))
        if len(set(filter(_MARKED.fullmatch, cells))) > 2:
            log.warning("left out: %s has no plain numbers. Does it need marks?", table.place(n))
        elif len(set(filter(DECIMAL.fullmatch, cells))) > 2 and not is_auxiliary(table.names[n]):
            log.warning("left out: %s, which may only describe the values.", table.place(n))
    # A file's name tells what it holds if that is one thing, or a column for each station.
    is_alike = len(columns) == 1 or all(_ID.fullmatch(table.names[n]) for n in columns)
    is_alike |= any(as_name(table.names[n]) in stations for n in columns)
    most = _MOST_SERIES_A_FILE + 4 * len(stations)
    guesses = [
        _guess(table, column, keys, rows, wall, path, is_alike, stations)
        for keys, rows in _stations(table, most + 1)
        for column in columns
        if not keys or table.is_filled(column, rows).any()
    ]
    if not guesses:
        raise NoSeriesError(f"{path} has no column of numbers. Check that it is the right file.")
    if len(guesses) > most:
        log.warning("left out: the series of %s after its first %d.", path, most)
    if not any(guess.used for guess in guesses):
        varying = [guess for guess in guesses if not guess.is_constant]
        guesses = [replace(guess, used=True) for guess in varying or guesses]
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
    """One column in the `rows` that `keys` pick. If `is_alike`, the file's name tells its kind."""
    positions = np.flatnonzero(rows)
    heading = table.declared(column, positions)
    kind = heading.kind or guess_kind(table, column, positions, path.name if is_alike else "")
    is_id = _NUMBERED_ID.fullmatch(heading.name) or as_name(heading.name) in stations
    station = heading.name if is_id else _station(table, column, positions, path)
    station = _named_site(station, [*keys.values(), *_words(heading.name)], path, stations)
    words = core(heading.name)
    if heading.kind or is_id or _VAGUE.fullmatch(words) or counts_tips(heading.name):
        words = kind
    qualifiers = keys.values() or [station if words == kind else ""]

    timed = rows & ~np.isnat(wall)
    instants = logged_instants(wall[timed].astype(np.int64), table.is_filled(column, timed))
    is_named = is_alike or likely_kind(table.columns[column])
    is_constant = not is_named and len(table.distinct(column, positions)) < 2
    # Where the format names the usual inputs, the others are offered but left out.
    is_usual = heading.kind if any(other.kind for other in table.columns) else kind != "other"
    return Guess(
        as_name(" ".join([as_name(words) or kind, *qualifiers])),
        kind,
        (path,),
        tuple(_setting_lines(table, column, positions, keys, kind)),
        station,
        step=0 if is_irregular(instants) else usual_step(instants),
        span=(int(instants[0]), int(instants[-1])) if len(instants) else None,
        used=bool(is_usual) and not is_constant,
        is_constant=is_constant,
    )


def _named_site(station: str, clues: list[str], path: Path, stations: Collection[str]) -> str:
    """The first clue that is the id of a site in the table of sites, or else the station."""
    clues = [station, *clues, path.stem, *_words(path.stem)]
    return next((clue for clue in clues if as_name(clue) in stations), station)


def _setting_lines(
    table: Table, column: int, positions: np.ndarray, keys: dict[str, str], kind: Kind
) -> Iterator[str]:
    heading = table.declared(column, positions)
    if keys:
        pairs = ", ".join(f"{literal(key)} = {literal(value)}" for key, value in keys.items())
        yield f"station = {{ {pairs} }}"
    by_name = heading.name and matching_columns(table, heading.name) == [column]
    yield f"column = {literal(heading.name) if by_name else column + 1}"
    yield f'kind = "{kind}"' + ("" if heading.kind else f"  # GUESS: {_KINDS}")
    yield from _unit_lines(table, column, positions, kind)
    if core(heading.name) == "mean" and not heading.stamp:
        # The safe guess: a start taken for an end shows the model one step of the future.
        yield 'stamp = "start"  # GUESS: remove it if each mean is stamped at its end'
    elif heading.remark:
        yield f"# GUESS: {heading.remark}"


def guess_kind(table: Table, column: int, positions: np.ndarray, file_name: str) -> Kind:
    """What the first clue says that suits the unit."""
    heading = table.declared(column, positions)
    units = unit_column(table, column)
    unit = heading.unit or ("" if units is None else "".join(table.distinct(units, positions)[:1]))
    parameters = labels(table, headings.PARAMETER, positions)
    hints = [kind_in(clue) for clue in (*parameters, file_name, *heading.aliases)]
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
    if kind not in USUAL_UNITS:
        return []
    unit = USUAL_UNITS[kind]
    if kind == "level":
        cells = as_text(table.cells[column].iloc[positions]).str.replace(",", ".")
        levels = pd.to_numeric(cells, errors="coerce")
        low, high = levels[levels.abs() < 999].quantile([0.05, 0.95])
        unit = "cm" if high - low > _MOST_METRES_OF_RISE else unit
    return [f'unit = "{unit}"  {UNSTATED}']


def named_files(patterns: Sequence[Path]) -> list[Path]:
    """The files that globs match, and those in a folder of tables. A folder of grids stays one."""
    paths = []
    for pattern in patterns:
        inside = matching_files(pattern / "*") if pattern.is_dir() else []
        tables = sum(bool(_TABLES & {s.lower() for s in path.suffixes}) for path in inside)
        paths += inside if tables > len(inside) / 2 else matching_files(pattern) or [pattern]
    return list(dict.fromkeys(paths))


def draft_study(paths: Sequence[Path], folder: Path) -> str:
    """The text of a study that is to lie in `folder`."""
    guesses, skipped = guesses_in(paths)
    for reason in skipped:
        log.warning("left out: %s", reason)
    ranks = {"flow": 0, "level": 1}
    target = min(
        guesses, key=lambda g: (not g.used, ranks.get(g.kind, 2), g.is_open, g.name != g.kind)
    )
    steps = [g.step for g in guesses if g.step and (g is target or (g.used and g.kind == "rain"))]
    step = min(as_duration(max(steps if target.step else [*steps, 3600])), DAY)
    unit = step if HOUR % step else HOUR
    leads = [n * unit for n in ((1, 2, 3) if step == DAY else (1, 3, 6, 12))]
    lines = [
        "# Check each line marked GUESS, then run: riverlens check STUDY",
        *(f"# Left out: {''.join(filter(str.isprintable, reason))}" for reason in skipped),
        f"name = {quoted(_title(target.paths))}",
        'timezone = "UTC"  # GUESS: of times that carry no zone, like "+10:00" or "Europe/Madrid"',
        f'step = "{format_duration(step)}"  # GUESS' if step != as_duration(target.step) else "",
        "\n[target]",
        f"series = {quoted(target.name)}  # GUESS: what to forecast",
        f"leads = [{', '.join(quoted(format_duration(lead)) for lead in leads)}]  # GUESS",
        "# warnings = { minor = 60, major = 300 }  # in the target's unit",
    ]
    lines += [series_table(guess, folder) for guess in guesses]
    return "\n".join(filter(None, lines)) + "\n"


def series_table(guess: Guess, folder: Path) -> str:
    table = [f"[series.{guess.name}]", _file_line(guess.paths, folder), *guess.lines]
    return "\n" + "\n".join(line if guess.used else f"# {line}" for line in table)


def seen_from(folder: Path, path: Path) -> str:
    """Relative, so that a study moves with its files, unless the two share no folder."""
    path = path.parent.resolve() / path.name
    related = folder.parts[:2] == path.parts[:2]
    return (Path(os.path.relpath(path, folder)) if related else path).as_posix()


def guesses_in(
    paths: Sequence[Path], stations: Collection[str] = ()
) -> tuple[list[Guess], list[str]]:
    """The files' series, and why some files have none."""
    guesses, errors = [], []
    for path in paths:
        try:
            guesses += guess_series(path, stations)
        except NoSeriesError as error:
            errors.append(error)
    if not guesses:
        raise errors[0]
    if not any(guess.used for guess in guesses):
        guesses = [replace(guess, used=True) for guess in guesses]
    untimed = [guess for guess in guesses if guess.is_open and not guess.used]
    reasons = [f"{guess.paths[0]} has no column of dates." for guess in untimed]
    joined = _joined([guess for guess in guesses if guess not in untimed])
    return _with_distinct_names(list(joined)), [*map(str, errors), *reasons]


def _joined(guesses: list[Guess]) -> Iterator[Guess]:
    """Files that hold the same column of one station for different times are one series."""
    alike: dict[object, list[Guess]] = defaultdict(list)
    for guess in guesses:
        settled = tuple(line for line in guess.lines if not line.endswith(UNSTATED))
        alike[guess.name, guess.station, settled].append(guess)
    for group in alike.values():
        chains: list[Guess] = []
        for guess in sorted(group, key=lambda guess: guess.span or (0, 0)):
            follows = [n for n, chain in enumerate(chains) if _follows(guess, chain)]
            if not follows:
                chains.append(guess)
                continue
            place = max(follows, key=lambda n: _stem(chains[n].paths[-1]) == _stem(guess.paths[0]))
            chain = chains[place]
            ends = [*(chain.span or ()), *(guess.span or ())]
            span = (min(ends), max(ends)) if ends else None
            step = max(chain.step, guess.step)
            chains[place] = replace(chain, paths=chain.paths + guess.paths, span=span, step=step)
        yield from sorted(chains, key=lambda chain: chain.paths)


def _follows(guess: Guess, chain: Guess) -> bool:
    """Whether a file carries a series on. Downloads that are named for their day may overlap."""
    path = guess.paths[0]
    is_namesake = _stem(path) == _stem(chain.paths[-1])
    if path in chain.paths or not (is_namesake or guess.step == chain.step):
        return False
    if not (guess.span and chain.span):
        return is_namesake
    (start, end) = guess.span
    (first, last) = chain.span
    # A year alone in a name may as well be a station's number.
    may_overlap = is_namesake and _DAY_IN_NAME.search(path.name)
    return bool(may_overlap) or last - start <= _SLIGHT_OVERLAP * min(end - start, last - first)


def _stem(path: Path) -> str:
    """A path without the dates in it, such as 2021, 202103 and 2021-03-14."""

    def undated(number: re.Match[str]) -> str:
        return "*" if is_date(number[1]) else number[0]

    return re.sub(r"(\d+)(?:[-_.](?:0[1-9]|1[0-2])(?:[-_.][0-3]\d)?(?!\d))?", undated, str(path))


def _title(paths: Sequence[Path]) -> str:
    name = paths[0].stem if len(paths) == 1 else _stem(Path(paths[0].name)).partition(".")[0]
    return name.strip("*_- ") or paths[0].stem


def _file_line(paths: Sequence[Path], folder: Path) -> str:
    """A glob, so that next year's file is found too, unless it would match any other file."""
    pattern = Path(_stem(paths[0]))
    is_glob = len(paths) > 1 and set(matching_files(pattern)) == set(paths)
    names = [
        literal(seen_from(folder.resolve(), p.absolute()))
        for p in ([pattern] if is_glob else paths)
    ]
    files = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
    remark = f"  # GUESS: {len(paths)} files, joined in time" if len(paths) > 1 else ""
    return f"file = {files}{remark}"


def _with_distinct_names(guesses: list[Guess]) -> list[Guess]:
    """Namesakes are told apart by what differs in their files' names, or else by a number."""
    counts = Counter(guess.name for guess in guesses)
    named = {}
    for guess in guesses:
        first = guess.name
        if counts[first] > 1:
            others = [Counter(_path_words(g)) for g in guesses if g.name == guess.name]
            differing = Counter(_path_words(guess)) - reduce(operator.and_, others)
            first = as_name(" ".join([first, *(w for w in differing if w not in first.split("_"))]))
        names = (first, *(f"{first}_{n}" for n in range(2, len(guesses) + 3)))
        name = next(name for name in names if name not in named and name != "time")
        named[name] = replace(guess, name=name)
    return list(named.values())


def _path_words(guess: Guess) -> list[str]:
    path = Path(_stem(guess.paths[0]))
    return [*as_name(path.parent.name).split("_"), *as_name(path.stem).split("_")]

"""Draft a study from a look at some files, marking what is only a guess."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, format_duration
from riverlens.errors import InputError
from riverlens.records import headings
from riverlens.records.columns import headed, key_columns, matching_columns, value_columns
from riverlens.records.formats import read_table
from riverlens.records.headings import core, kind_in, plain
from riverlens.records.readings import is_irregular, logged_instants, usual_step
from riverlens.records.request import Request, as_duration, quoted
from riverlens.records.series.rain import counts_tips
from riverlens.records.table import Table, as_text
from riverlens.records.times.time_columns import find_time_columns, read_times
from riverlens.records.units import measure_of, standard_spelling
from riverlens.study import Kind, SeriesSettings

_MOST_SERIES_A_FILE = 40
_KIND_BY_MEASURE: dict[str | None, Kind] = {"flow": "flow", "temperature": "temperature"}
_USUAL_UNITS = {"flow": "m3/s", "level": "m", "rain": "mm", "temperature": "°C"}
_VAGUE = frozenset({"", "value", "mean", "total", "point", "event", "wert", "valor", "calculated"})
_KINDS = "flow | level | rain | temperature | soil_moisture | other"


@dataclass(frozen=True)
class _Guess:
    name: str
    kind: Kind
    lines: list[str] = field(default_factory=list)
    step: pd.Timedelta | None = None
    used: bool = True


def draft_study(paths: Sequence[Path], folder: Path) -> str:
    """The text of a study that is to lie in `folder`."""
    guesses = _with_distinct_names([guess for path in paths for guess in _guesses(path, folder)])
    ranks = {"flow": 0, "level": 1}
    target = min(guesses, key=lambda g: (not g.used, ranks.get(g.kind, 2), g.name != g.kind))
    steps = [g.step for g in guesses if g.step and (g is target or (g.used and g.kind == "rain"))]
    step = min(max(steps if target.step else [*steps, HOUR]), DAY)
    unit = step if HOUR % step else HOUR
    leads = [n * unit for n in ((1, 2, 3) if step == DAY else (1, 3, 6, 12))]
    lines = [
        "# Check each line marked GUESS, then run: riverlens check STUDY",
        f"name = {quoted(paths[0].stem)}",
        'timezone = "UTC"  # GUESS: of times that carry no zone, like "+10:00" or "Europe/Madrid"',
        f'step = "{format_duration(step)}"  # GUESS' if step != target.step else "",
        "\n[target]",
        f"series = {quoted(target.name)}  # GUESS: what to forecast",
        f"leads = [{', '.join(quoted(format_duration(lead)) for lead in leads)}]  # GUESS",
        "# warnings = { minor = 60, major = 300 }  # in the target's unit",
    ]
    for guess in guesses:
        table = [f"[series.{guess.name}]", *guess.lines]
        lines.append("\n" + "\n".join(line if guess.used else f"# {line}" for line in table))
    return "\n".join(filter(None, lines)) + "\n"


def _with_distinct_names(guesses: list[_Guess]) -> list[_Guess]:
    named: dict[str, _Guess] = {}
    for guess in guesses:
        names = (guess.name, *(f"{guess.name}_{n}" for n in range(2, len(guesses) + 3)))
        name = next(name for name in names if name not in named and name != "time")
        named[name] = replace(guess, name=name)
    return list(named.values())


def _guesses(path: Path, folder: Path) -> list[_Guess]:
    request = Request("NAME", SeriesSettings.model_construct(kind="other"))
    lines = [f"file = {literal(seen_from(folder.resolve(), path.absolute()))}"]
    try:
        table = read_table(path, request)
        time_columns = find_time_columns(table, request)
    except InputError as error:
        if "[series.NAME]" not in str(error):
            raise
        # A choice is open, such as the sheet. The study says which, and `check` asks again.
        kind = kind_in(path.stem) or "flow"
        return [_Guess(kind, kind, [*lines, f'kind = "{kind}"  # GUESS', _to_do(error)])]
    try:
        wall = read_times(table, request)[1].wall
    except InputError as error:
        wall = np.full(len(table.cells), np.datetime64("NaT", "s"))
        lines.append(_to_do(error))
    columns = value_columns(table, time_columns)
    guesses = [
        _guess(table, column, keys, rows, wall, lines, path.stem if len(columns) == 1 else "")
        for keys, rows in _stations(table)
        for column in columns
        if not keys or table.is_filled(column, rows).any()
    ]
    if not guesses:
        raise InputError(f"{path} has no column of numbers. Check that it is the right file.")
    if not any(guess.used for guess in guesses):
        guesses = [replace(guess, used=True) for guess in guesses]
    return sorted(guesses, key=lambda guess: not guess.used)[:_MOST_SERIES_A_FILE]


def seen_from(folder: Path, path: Path) -> str:
    """Relative, so that a study moves with its files, unless the two share no folder."""
    path = path.parent.resolve() / path.name
    related = folder.parts[:2] == path.parts[:2]
    return (Path(os.path.relpath(path, folder)) if related else path).as_posix()


def literal(text: str) -> str:
    import tomlkit

    return tomlkit.string(text).as_string()


def _to_do(error: InputError) -> str:
    return "# TO DO: " + "".join(filter(str.isprintable, str(error))).replace(
        "[series.NAME]", "this table"
    )


def _stations(table: Table) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    """Each series of a long table: the values of its key columns, and its rows."""
    keys = pd.DataFrame({table.names[n]: as_text(table.cells[n]) for n in key_columns(table)})
    keys = keys[[name for name in keys if keys[name][keys[name] != ""].nunique() > 1]]
    if keys.empty:
        yield {}, np.ones(len(table.cells), bool)
        return
    for _, key in (
        keys[(keys != "").any(axis="columns")].drop_duplicates()[:_MOST_SERIES_A_FILE].iterrows()
    ):
        yield key[key != ""].to_dict(), (keys == key).all(axis="columns").to_numpy()


def _guess(
    table: Table,
    column: int,
    keys: dict[str, str],
    rows: np.ndarray,
    wall: np.ndarray,
    file_lines: list[str],
    file_name: str,
) -> _Guess:
    heading = table.columns[column]
    units = [as_text(table.cells[n][rows]).iloc[0] for n in headed(table, headings.UNIT)]
    unit = heading.unit or "".join(units[:1])
    parameters = [as_text(table.cells[n][rows]).iloc[0] for n in headed(table, headings.PARAMETER)]
    clues = (heading.name, *parameters, file_name, *heading.aliases)
    kind = heading.kind or next(filter(None, map(kind_in, clues)), None)
    kind = kind or _KIND_BY_MEASURE.get(measure_of(unit))
    kind = kind or ("rain" if counts_tips(heading.name) else "other")

    words = core(heading.name)
    vague = heading.kind or words in _VAGUE or len(words) > 40 or counts_tips(heading.name)
    name = plain(" ".join([kind if vague else words, *keys.values()]))
    name = "_".join(name.encode("ascii", "ignore").decode().split()) or kind
    lines = [file_lines[0]]
    if keys:
        pairs = ", ".join(f"{literal(key)} = {literal(value)}" for key, value in keys.items())
        lines.append(f"station = {{ {pairs} }}")
    by_name = heading.name and matching_columns(table, heading.name) == [column]
    lines.append(f"column = {literal(heading.name) if by_name else column + 1}")
    lines.append(f'kind = "{kind}"' + ("" if heading.kind else f"  # GUESS: {_KINDS}"))
    if unit:
        lines.append(f"unit = {literal(standard_spelling(unit))}")
    elif counts_tips(heading.name):
        lines.append('# unit = "0.2 mm"  # TO DO: the size of one tip')
    elif kind in _USUAL_UNITS:
        lines.append(f'unit = "{_USUAL_UNITS[kind]}"  # GUESS: the file does not say')
    if words == "mean":
        # The safe guess: a start taken for an end shows the model one step of the future.
        lines.append('stamp = "start"  # GUESS: remove it if each mean is stamped at its end')
    elif heading.remark:
        lines.append(f"# GUESS: {heading.remark}")

    timed = rows & ~np.isnat(wall)
    instants = logged_instants(wall[timed].astype(np.int64), table.is_filled(column, timed))
    step = 0 if is_irregular(instants) else usual_step(instants)
    # Where the format names the usual inputs, the others are offered but left out.
    declared = any(other.kind for other in table.columns)
    used = bool(heading.kind) if declared else kind != "other"
    return _Guess(name, kind, lines + file_lines[1:], as_duration(step) if step else None, used)

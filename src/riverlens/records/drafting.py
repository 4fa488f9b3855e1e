"""Draft a study from a look at some files, marking what is only a guess."""

import logging
import operator
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from riverlens.clock import DAY, HOUR, format_duration
from riverlens.records.guessing import (
    UNSTATED,
    Guess,
    NoSeriesError,
    as_name,
    guess_series,
    is_date,
    literal,
)
from riverlens.records.request import as_duration, quoted
from riverlens.records.sources import matching_files

log = logging.getLogger(__name__)

_TABLES = {".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".json", ".xml", ".zrx", ".parquet"}
_DAY_IN_NAME = re.compile(r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_SLIGHT_OVERLAP = 0.1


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
    (start, end), (first, last) = guess.span, chain.span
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
    counts, named = Counter(guess.name for guess in guesses), {}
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

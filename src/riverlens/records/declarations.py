"""What a file declares in words: in the lines above its table, and in columns that repeat a fact.

What seems to state a unit or a zone is kept even if it is not understood, so that it is asked
about and never replaced by a default.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from riverlens.records import headings
from riverlens.records.columns import headed, is_auxiliary
from riverlens.records.conventions import Conventions
from riverlens.records.headings import core, fits, kind_in, plain, unit_in_words
from riverlens.records.table import Column, Table
from riverlens.records.times.zone_names import ZONE, fixed_zone, zone_named
from riverlens.records.units import is_unit, split_factor

_NUMBER = r"(?<![\w.])-?\d+(?:[.,]\d+)?"
_NO_READING = (
    r"missing|miss ?val|no ?data|fill ?value|nan value|invalid value|fehl(?:wert|kennung|end)"
    r"|lucke|manquant|lacune|faltante|sin dato|mancant|ontbrek"
)
_MISSING_KEY = re.compile(
    rf"(?:(?:value|code|valeurs?|valor|dat[oi]s?) (?:for |de )?)?(?:{_NO_READING})\w*"
    r"(?: (?:data|values?|code|flag|marker|indicator|werte?|waarden?))*"
)
_MISSING_WORDS = re.compile(
    rf"({_NUMBER}) ?(?:=|:|(?:stands )?for|means|indicates|is|für|pour) (?:\w+ )?(?:{_NO_READING})"
    rf"|(?:{_NO_READING})[^\d;]*?(?: by| as| with|mit|par|=|:) ?(-\d+(?:[.,]\d+)?|9{{3,}}[.,]?\d*)"
)
_TRACE_WORDS = re.compile(
    rf"({_NUMBER}) ?(?:=|:|[a-zü ]+) ?(?:< ?0|(?:under|below|less than) 0|trace|spur)"
)
_FACTOR_KEY = re.compile(r"(?:scal\w+ |skalierungs)?fa[ck]t(?:or|eur)(?: d\w? \w+)?|scale")
_PARAMETER_KEY = re.compile(
    r"(?:value |data ?type )?(?:param\w+|variable|(?:mess)?grosse|grandeur)(?: name)?"
)
_STAMP_KEY = re.compile("interpolation ?type")
_STARTS = re.compile(
    r"(?:start|beginning) of (?:the |each )?(?:\w+ )?(?:interval|period|hour|time ?step)"
    r"|(?:interval|period|hour)[ -](?:start|beginning)|intervall(?:anfang|beginn)"
    r"|(?:anfang|beginn) des intervalls|bis zum nachsten zeitpunkt"
    r"|(?:debut|inicio) del? (?:l |la )?(?:interval|period)"
)
_DAY_BEFORE = re.compile(
    r"\b(\d\d?)(?:[.:]00| ?am| ?h| uhr| utc)\D{0,25}"
    r"(?:preceding|previous|day before|voorafgaande|vortag|veille|anterior)"
)
_DAY_AFTER = re.compile(
    r"(?m)^(?!.*(?:\d{4}|ending|on the date))(?=.*(?:\bday|daily|24 ?h|tages|jour|diari)).*?"
    r"\b(?:from|starting|beginning|ab|von|de) (?:at )?(\d\d?)(?:[.:]00| ?am\b| ?h\b| uhr) ?"
)
_TIMES = (
    r"(?i:times?(?! ?series)|stamps?|dates?|zeit(?:en|angaben)?|heures?|horas?|\bora|tijd(?:en)?)"
)
_BEFORE_A_ZONE = re.compile(
    rf"(?:\b(?:in|en|em) |{_TIMES}(?: |.*(?:\b(?:are|is|sind)|[:=(\[]) ?))$"
)
_VALUES = re.compile(r"\b(?:values|werte|angaben|valeurs|valores|waarden) (?:are )?[ie]n ")


def describe(table: Table) -> Table:
    """The table with what it declares, wherever its format has left that open."""
    table = _with_row_facts(table)
    if not table.preamble:
        return table
    facts = list(stated_facts(table.preamble))
    lines = [", ".join(filter(None, row)).lstrip("#/*% ")[:500] for row in table.preamble]
    columns, lines = _with_legends(table.columns, list(filter(None, lines)))
    columns = _with_units(columns, table, facts, lines)
    if named := tuple(value for key, value, _ in facts if _PARAMETER_KEY.fullmatch(plain(key))):
        columns = [c if kind_in(c.name) else replace(c, aliases=c.aliases + named) for c in columns]
    general = Conventions(
        timezone=_zone(facts, lines),
        missing=_numbers(v for key, v, _ in facts if _MISSING_KEY.fullmatch(plain(key))),
        stamp=next((_stamp(v).stamp for key, v, _ in facts if _STAMP_KEY.match(plain(key))), None),
    ).over(_in_prose("\n".join(lines)))
    return replace(table, columns=tuple(columns), conventions=table.conventions.over(general))


def stated_facts(preamble: Sequence[Sequence[str]]) -> Iterator[tuple[str, str, str]]:
    """All that may be a key and its value, each with the last title of a single cell above it."""
    rows = [[cell.lstrip("#").strip()[:200] for cell in row] for row in preamble if any(row)]
    title = ""
    for row, below in pairwise([*rows, []]):
        cells = list(filter(None, row))
        # A header may keep another separator than its table's.
        marks = r" *[:=;][ ;,]*| {2,}|\t" + "|," * (len(cells) == 1)
        splits = (re.split(marks, cell, maxsplit=1) for cell in cells)
        pairs = [*(parts for parts in splits if len(parts) == 2), *pairwise(cells)]
        if len(cells) > 2 or "".join(cells).endswith(":"):  # Names over their values.
            pairs += zip(row, below, strict=False)
        yield from ((key, value, title) for key, value in pairs if value)
        title = cells[0] if len(cells) == 1 and not pairs else title


def _numbers(texts: Iterable[str]) -> tuple[float, ...]:
    listed = (
        code for text in texts if re.match(_NUMBER, text) for code in re.findall(_NUMBER, text)
    )
    # "Missing values: 12" counts them.
    return tuple(float(code.replace(",", ".")) for code in listed if re.match("-|999", code))


def _in_prose(text: str) -> Conventions:
    """Codes, and what a stamp stands for, as a sentence gives them."""
    lower = text.lower()
    missing = _numbers(a or b for a, b in _MISSING_WORDS.findall(lower))
    said = Conventions(missing=missing, zero=_numbers(_TRACE_WORDS.findall(lower)))
    if (day := _DAY_BEFORE.search(lower)) and int(day[1]) < 24:
        zone = ZONE.search(text, day.start())
        hours = int(day[1]) * 3600
        return replace(said, stamp="end", day_start=hours, timezone=zone[0] if zone else None)
    if (day := _DAY_AFTER.search(lower)) and int(day[1]) < 24:
        zone = ZONE.match(text, day.end())
        return replace(said, day_start=int(day[1]) * 3600, timezone=zone[0] if zone else None)
    return replace(said, stamp="start") if _STARTS.search(plain(text)) else said


def _with_legends(columns: Sequence[Column], lines: list[str]) -> tuple[list[Column], list[str]]:
    """Columns with what lines like "RH = rain in 0.1 mm" say of them, and the other lines."""
    described, others = list(columns), []
    places = {column.name.lstrip("# ").lower(): n for n, column in enumerate(columns)}
    for line in lines:
        name, *rest = re.split(r" *[:=] +|=| {2,}|\t| - |, ", line, maxsplit=1)
        if not (rest and name) or (n := places.get(name.lower())) is None:
            others.append(line)
        elif headings.names_time(name) or headings.TIME_PARTS["hour"].fullmatch(plain(name)):
            others.append(f"time: {rest[0]}".replace(", ", " in "))
        else:
            said = replace(_in_prose(rest[0]), unit=unit_in_words(rest[0]))
            described[n] = replace(described[n].over(said), aliases=(*columns[n].aliases, rest[0]))
    return described, others


def _with_units(
    columns: list[Column], table: Table, facts: list[tuple[str, str, str]], lines: list[str]
) -> list[Column]:
    """A unit goes to the column that it names, else to those it suits, else to any without."""
    stated: dict[str, list[str]] = {}
    names = {core(column.name) for column in columns} - {""}
    for key, value, title in facts:
        subject = headings.unit_of(key)
        if subject is not None and (not subject or subject in names or kind_in(subject)):
            subject = subject or (core(title) if core(title) in names else "")
            stated.setdefault(subject, []).append(value)
        elif _PARAMETER_KEY.fullmatch(plain(key)) and (unit := unit_in_words(value)):
            stated.setdefault("", []).append(unit)
    for line in () if stated else lines:  # A title, such as "Discharge in l/s".
        for phrase in () if re.search(r"[:=,] *-?[\d.,]+$", line) else _phrases(line):
            unit = unit_in_words(phrase)
            if unit and (fits(unit, kind_in(phrase)) or _VALUES.search(phrase.lower())):
                stated.setdefault("", []).append(unit)
    factors = [v for key, v, _ in facts if _FACTOR_KEY.fullmatch(plain(key)) and v[0].isdigit()]

    bare = [n for n, c in enumerate(columns) if not c.unit and not is_auxiliary(c.name)]
    cues = {n: columns[n].kind or kind_in(columns[n].name) for n in bare}
    taken: dict[int, list[str]] = {}
    for subject, texts in stated.items():
        for unit in _understood(texts) or [text for text in texts[:1] if not text.isdigit()]:
            if subject in names:
                chosen = [n for n in bare if core(columns[n].name) == subject]
            else:
                suited = [n for n in bare if fits(unit, cues[n])]
                is_odd = not is_unit(split_factor(unit)[1])
                chosen = suited or [n for n in bare if not cues[n] or is_odd]
            for n in chosen:
                taken.setdefault(n, []).append(unit)
    for row in table.preamble:  # A row of units above the headings.
        if sum(map(bool, row)) > 2 and headings.unit_of(row[0]) == "":
            taken |= {n: [row[n]] for n in bare if 0 < n < len(row) and is_unit(row[n])}
    columns = [
        replace(column, unit=" or ".join(dict.fromkeys(taken[n]))) if n in taken else column
        for n, column in enumerate(columns)
    ]
    if not factors or re.fullmatch(r"1(?:[.,]0*)?", factor := factors[0]):
        return columns
    # A factor above 1 may as well be a divisor, so it is left to be asked about.
    form = "{1} {0}" if factor.startswith("0") else "{0} with a factor of {1}"
    return [replace(c, unit=form.format(c.unit or "?", factor)) for c in columns]


def _phrases(line: str) -> list[str]:
    """A line and its parts, since "Stage in feet, discharge in cfs" has two units."""
    return [line, *re.split(r"[,;] | and | vs\.? | {2,}", line)]


def _understood(texts: list[str]) -> list[str]:
    units = (unit_in_words(f"({text.strip('[]()')})") or "" for text in texts)
    return [unit for unit in units if is_unit(split_factor(unit)[1])]


def _zone(facts: list[tuple[str, str, str]], lines: list[str]) -> str | None:
    """An offset comes before a name, since Open-Meteo names a zone whose summers it ignores."""
    keyed = [(plain(key), value) for key, value, _ in facts if headings.ZONE.fullmatch(plain(key))]
    stated = [value for _, value in sorted(keyed, key=lambda fact: "offset" not in fact[0])]
    for line in lines:
        is_dated = re.search(r"\d:\d\d", ZONE.sub("", line)) or headings.MADE.search(plain(line))
        for found in () if is_dated else ZONE.finditer(line):
            before, rest = line[: found.start()], line[found.start() :]
            is_plain = re.search(r"[-+] ?\d", found[0]) or f"({found[0]})" in line
            if is_plain or _BEFORE_A_ZONE.search(before):
                stated.append(rest)
                break
    if "-BEGIN HEADER-" in lines and stated[:1] == ["LST"]:  # NASA POWER's local solar time.
        east = re.search(rf"(?i)longitude +({_NUMBER})", " ".join(lines))
        return fixed_zone(round(float(east[1].replace(",", ".")) / 15)) if east else "solar"
    return next(filter(zone_named, stated), next(iter(stated), None))


def _stamp(interpolation: str) -> Column:
    """WaterML and KiWIS tell whether a mean or a total covers the time before or after."""
    words = interpolation.lower()
    is_summary = re.search("average|mean|total|max|min", words)
    if re.fullmatch("205|[4-7]03", words) or (is_summary and re.search("succ|next", words)):
        return Column("", stamp="start")
    if re.fullmatch("206|[4-7]04", words) or (is_summary and re.search("prec|previous", words)):
        return Column("", stamp="end")
    return Column("")


def _missing(codes: str) -> Column:
    return Column("", missing=_numbers([codes]))


def _with_row_facts(table: Table) -> Table:
    """Facts that a column repeats are settled here if all rows agree, and else for each series."""
    zones = sorted(
        headed(table, headings.ZONE), key=lambda n: "offset" not in plain(table.names[n])
    )
    # A column headed "GMT" may hold the times themselves.
    zones = [
        n
        for n in zones
        if not re.search(r"\d{6}|\d[-/.]\d+[-/.]|^\d+:", "".join(table.sample(n, 1)))
    ]
    facts = [
        *table.row_facts,
        *((n, lambda text: Column("", timezone=text or None)) for n in zones[:1]),
        *((n, _stamp) for n in headed(table, _STAMP_KEY)),
        *((n, _missing) for n in headed(table, _MISSING_KEY)),
    ]
    if not facts:
        return table
    same = tuple(fact for fact in facts if len(table.distinct(fact[0])) < 2)
    settled = replace(table, row_facts=same)
    columns = tuple(settled.declared(n, table.every_row[:1000]) for n in range(len(table.columns)))
    return replace(table, columns=columns, row_facts=tuple(f for f in facts if f not in same))

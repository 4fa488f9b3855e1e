"""What a file declares in words: in the lines above its table, and in columns that repeat a fact.

What seems to state a unit or a zone is kept even if it is not understood, so that it is asked
about and never replaced by a default.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from riverlens.records.conventions import Conventions
from riverlens.records.tables import headings
from riverlens.records.tables.columns import headed, is_auxiliary
from riverlens.records.tables.headings import core, fits, kind_in, plain, unit_in_words
from riverlens.records.tables.table import Column, Table
from riverlens.records.times.zone_names import ZONE, fixed_zone, zone_named
from riverlens.records.units import is_scaled_unit, is_unit

_NUMBER = r"(?<![\w.])-?\d+(?:[.,]\d+)?"
_KEY_MARKS = r" *[:=;][ ;,]*| {2,}|\t"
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
_TIMED = re.compile(r"\d{6}|\d[-/.]\d+[-/.]|^\d+:")
_VALUES = re.compile(r"\b(?:values|werte|angaben|valeurs|valores|waarden) (?:are )?[ie]n ")

Fact = tuple[str, str, str]  # A key, its value, and the title that they stand under.


def describe(table: Table) -> Table:
    """The table with what it declares, wherever its format has left that open."""
    table = _with_row_facts(table)
    if not table.preamble:
        return table
    facts = list(stated_facts(table.preamble))
    lines = [", ".join(filter(None, row)).lstrip("#/*% ")[:500] for row in table.preamble]
    columns, lines = _with_legends(table.columns, list(filter(None, lines)))
    columns = _with_factor(_with_units(columns, table, facts, lines), facts)
    named = _values_of(facts, _PARAMETER_KEY)
    columns = [c if kind_in(c.name) else replace(c, aliases=(*c.aliases, *named)) for c in columns]
    interpolation = _values_of(facts, re.compile(f"{_STAMP_KEY.pattern}.*"))
    general = Conventions(
        timezone=_zone(facts, lines),
        missing=_numbers(_values_of(facts, _MISSING_KEY)),
        stamp=_stamp("".join(interpolation[:1])).stamp,
    ).over(_in_prose("\n".join(lines)))
    return replace(table, columns=tuple(columns), conventions=table.conventions.over(general))


def stated_facts(preamble: Sequence[Sequence[str]]) -> Iterator[Fact]:
    """All that may be a key and its value, each with the last title of a single cell above it."""
    rows = [[cell.lstrip("#").strip()[:200] for cell in row] for row in preamble if any(row)]
    title = ""
    for row, below in pairwise([*rows, []]):
        cells = list(filter(None, row))
        # A header may keep another separator than its table's.
        marks = f"{_KEY_MARKS}|," if len(cells) == 1 else _KEY_MARKS
        splits = (re.split(marks, cell, maxsplit=1) for cell in cells)
        pairs = [*(parts for parts in splits if len(parts) == 2), *pairwise(cells)]
        if len(cells) > 2 or "".join(cells).endswith(":"):  # Names over their values.
            pairs += zip(row, below, strict=False)
        yield from ((key, value, title) for key, value in pairs if value)
        title = cells[0] if len(cells) == 1 and not pairs else title


def _values_of(facts: list[Fact], pattern: re.Pattern[str]) -> list[str]:
    return [value for key, value, _ in facts if pattern.fullmatch(plain(key))]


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
    described = list(columns)
    others = []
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
    columns: list[Column], table: Table, facts: list[Fact], lines: list[str]
) -> list[Column]:
    """The columns that had no unit, with any that is stated above the table."""
    names = {core(column.name) for column in columns} - {""}
    bare = {n: c for n, c in enumerate(columns) if not c.unit and not is_auxiliary(c.name)}
    units = defaultdict(list)
    for subject, texts in _stated_units(names, facts, lines).items():
        named = [n for n in bare if core(bare[n].name) == subject]
        for unit in _likely_units(texts):
            for n in named if subject in names else _suited_to(unit, bare):
                units[n].append(unit)
    for row in filter(_is_row_of_units, table.preamble):
        units.update({n: [row[n]] for n in bare if 0 < n < len(row) and is_unit(row[n])})
    return [
        replace(column, unit=" or ".join(dict.fromkeys(units[n]))) if n in units else column
        for n, column in enumerate(columns)
    ]


def _stated_units(names: set[str], facts: list[Fact], lines: list[str]) -> dict[str, list[str]]:
    """What may be units, by the heading or the quantity that they are said of, or else by ""."""
    stated = defaultdict(list)
    for key, value, title in facts:
        subject = headings.unit_of(key)
        if subject == "":
            stated[core(title) if core(title) in names else ""].append(value)
        elif subject and (subject in names or kind_in(subject)):
            stated[subject].append(value)
        elif _PARAMETER_KEY.fullmatch(plain(key)) and (unit := unit_in_words(value)):
            stated[""].append(unit)
    return stated or {"": [unit for line in lines for unit in _units_in_title(line)]}


def _units_in_title(line: str) -> Iterator[str]:
    """A line's parts count too, since "Stage in feet, discharge in cfs" has two units."""
    if re.search(r"[:=,] *-?[\d.,]+$", line):  # It states a number, such as the gauge's datum.
        return
    for phrase in (line, *re.split(r"[,;] | and | vs\.? | {2,}", line)):
        unit = unit_in_words(phrase)
        if unit and (fits(unit, kind_in(phrase)) or _VALUES.search(phrase.lower())):
            yield unit


def _likely_units(texts: list[str]) -> list[str]:
    """The texts that are understood, or else the first, to be asked about."""
    units = (unit_in_words(f"({text.strip('[]()')})") or "" for text in texts)
    return list(filter(is_scaled_unit, units)) or [t for t in texts[:1] if not t.isdigit()]


def _suited_to(unit: str, columns: dict[int, Column]) -> list[int]:
    """The columns that a unit fits, or else all that it may belong to."""
    kinds = {n: column.kind or kind_in(column.name) for n, column in columns.items()}
    suited = [n for n in kinds if fits(unit, kinds[n])]
    return suited or [n for n in kinds if not (kinds[n] and is_scaled_unit(unit))]


def _is_row_of_units(row: Sequence[str]) -> bool:
    return sum(map(bool, row)) > 2 and headings.unit_of(row[0]) == ""


def _with_factor(columns: list[Column], facts: list[Fact]) -> list[Column]:
    factor = next((text for text in _values_of(facts, _FACTOR_KEY) if text[0].isdigit()), "1")
    if re.fullmatch(r"1(?:[.,]0*)?", factor):
        return columns
    # A factor above 1 may as well be a divisor, so it is left to be asked about.
    form = "{1} {0}" if factor.startswith("0") else "{0} with a factor of {1}"
    return [replace(c, unit=form.format(c.unit or "?", factor)) for c in columns]


def _zone(facts: list[Fact], lines: list[str]) -> str | None:
    """An offset comes before a name, since Open-Meteo names a zone whose summers it ignores."""
    keyed = [(plain(key), value) for key, value, _ in facts if headings.ZONE.fullmatch(plain(key))]
    stated = [value for _, value in sorted(keyed, key=lambda fact: "offset" not in fact[0])]
    for line in lines:
        if re.search(r"\d:\d\d", ZONE.sub("", line)) or headings.MADE.search(plain(line)):
            continue  # It tells when the file was made.
        for found in ZONE.finditer(line):
            before = line[: found.start()]
            rest = line[found.start() :]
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


def _with_row_facts(table: Table) -> Table:
    """Facts that a column repeats are settled here if all rows agree, and else for each series."""
    # A column headed "GMT" may hold the times themselves.
    zones = [
        n for n in headed(table, headings.ZONE) if not _TIMED.search("".join(table.sample(n, 1)))
    ]
    zones.sort(key=lambda n: "offset" not in plain(table.names[n]))
    facts = [
        *table.row_facts,
        *((n, lambda text: Column("", timezone=text or None)) for n in zones[:1]),
        *((n, _stamp) for n in headed(table, _STAMP_KEY)),
        *(
            (n, lambda codes: Column("", missing=_numbers([codes])))
            for n in headed(table, _MISSING_KEY)
        ),
    ]
    if not facts:
        return table
    same = tuple(fact for fact in facts if len(table.distinct(fact[0])) < 2)
    settled = replace(table, row_facts=same)
    columns = tuple(settled.declared(n, table.every_row[:1000]) for n in table.cells)
    return replace(table, columns=columns, row_facts=tuple(f for f in facts if f not in same))

"""Time zones as files name them: "MEZ", "EST/EDT", "(UTC-07:00)", "-14400" or "local time"."""

import re
from contextlib import suppress

from riverlens.clock import is_utc, parse_zone
from riverlens.errors import InputError
from riverlens.records.conventions import SPELLINGS
from riverlens.records.request import standard_offset

_REGIONS = SPELLINGS["zones"]
REGION_OF = {
    name: zone for zone, names in _REGIONS.items() for name in names["winter"] + names["summer"]
}
HOURS = dict.fromkeys(("UTC", "UT", "TU", "CUT"), 0.0) | {
    name: _REGIONS[zone]["hours"] + (name in _REGIONS[zone]["summer"])
    for name, zone in REGION_OF.items()
}
# What a name means elsewhere. The study's zone decides; where it cannot, some are asked about.
_ALSO = {"EST": (10,), "PST": (8,), "BST": (6,), "CST": (8, 9.5), "AST": (3,), "IST": (5.5, 2)}
IN_DOUBT = ("CST", "AST", "IST")

_NAMES = "|".join(sorted({*HOURS, *_ALSO}, key=len, reverse=True))
_PLACE = r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|Canada|US|Etc)/[\w/+-]+"
_OFFSET = r"(?i:UTC|GMT|UT|TU) ?([-+]) ?(\d\d?)(?::?(\d\d)|([.,]\d+))?"
_PAIR = rf"({_NAMES}) ?(?:/|-|or|and|bzw\.?) ?({_NAMES})"
_LOCAL = (
    r"L[SD]?T|(?i:local(?: (?:standard|solar|civil))?(?: time|(?! \w))|ortszeit|lokalzeit"
    r"|heure (?:locale|légale)|hora (?:local|oficial)|ora (?:locale|solare)|(?:sommer|winter)zeit)"
)
_SPELT = r"(?:[A-Z][a-z]+ ){1,3}(?:Standard|Daylight|Summer|European|Mean|Universal) Time"
ZONE = re.compile(
    rf"(?<![A-Za-z])(?:{_PLACE}|{_PAIR}|{_OFFSET}|{_NAMES}|(?i:utc|gmt)|{_LOCAL}|{_SPELT})"
    r"(?![A-Za-z])"
)


def zone_in(heading: str) -> str | None:
    """What a heading of times, such as "Date Time, GMT-06:00", seems to say of their zone."""
    spellings = (heading, heading.upper().replace("_", " "))
    if found := next(filter(None, map(ZONE.search, spellings)), None):
        return found.string[found.start() :].strip(" )]")
    found = re.search(r"[(\[]([A-Z]{2,3}[TZ]|[-+]\d\d:?\d\d)[)\]]", heading)
    return found[1] if found else None


def zone_named(statement: str, study_zone: str = "UTC") -> str | None:
    """The zone that a file means, as a study would write it, or None if that is not certain."""
    text = statement.replace("\N{MINUS SIGN}", "-").strip(" ()[]")
    study_hours = standard_offset(study_zone) / 3600
    if re.fullmatch(r"[-+]?\d{1,5}(?:[.,:]\d+)?", text):
        return _from_number(text)
    if place := re.search(_PLACE, text):
        with suppress(InputError):
            return str(parse_zone(place[0]))
    text = re.sub(_SPELT, lambda name: "".join(word[0] for word in name[0].split()), text)
    pair = re.search(rf"\b{_PAIR}\b", text.upper())
    if pair and REGION_OF.get(pair[1], 1) == REGION_OF.get(pair[2]):
        if HOURS[pair[1]] == HOURS[pair[2]]:  # "MET/CET" is one time under two names.
            return fixed_zone(HOURS[pair[1]])
        return REGION_OF[pair[1]]
    if offset := re.search(_OFFSET, text):
        sign, hours, minutes, share = offset.groups("")
        size = float(hours + share.replace(",", ".")) + int(minutes or 0) / 60
        return fixed_zone(size if sign == "+" else -size)
    # "MEZ+1" and "EST/PST" are more than a name.
    if name := re.search(rf"(?<![A-Z/])({_NAMES})(?![A-Z/]| ?[-+] ?\d)", text.upper()):
        if study_hours in (*_ALSO.get(name[1], ()), HOURS.get(name[1])):
            return fixed_zone(study_hours)
        return None if name[1] in IN_DOUBT else fixed_zone(HOURS[name[1]])
    if (
        re.search(rf"\b(?:{_LOCAL})", text)
        and not is_utc(parse_zone(study_zone))
        and "sommer" not in text.lower()
    ):
        is_standard = re.search("(?i)LST|standard|solar|winter", text)
        return fixed_zone(study_hours) if is_standard else study_zone
    return "UTC" if text == "Z" else None


def _from_number(text: str) -> str | None:
    """Hours, as in 5.5 or +05:30; else minutes, as in -300; else seconds."""
    if clock := re.fullmatch(r"([-+]?)(\d\d?(?=:)|(?<=[-+])(?:0\d|1[0-4])):?([03]0|45)", text):
        return fixed_zone((int(clock[2]) + int(clock[3]) / 60) * (-1 if clock[1] == "-" else 1))
    size = float(text.replace(",", ".").replace(":", "."))
    return next(filter(None, (fixed_zone(size / per_hour) for per_hour in (1, 60, 3600))), None)


def fixed_zone(hours: float) -> str | None:
    """ "+05:30" for 5.5, or None if no clock has that offset."""
    if abs(hours) > 14 or hours % 0.25:
        return None
    return f"{'+-'[hours < 0]}{int(abs(hours)):02}:{round(abs(hours) % 1 * 60):02}"

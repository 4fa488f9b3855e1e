"""What the words in headings mean."""

import re
import unicodedata

from riverlens.records.units import is_unit
from riverlens.study import Kind

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_ZONE = re.compile(r"(?i)(?<![a-z])(?:UTC|GMT)(?: ?[-+]\d{1,2}(?::?\d\d)?)?(?![a-z])")

_DATE = "date|datum|fecha|data|dato|dag|day"
_TIME = "time|zeit|uhrzeit|hora|heure|ora|tijd|tid"
TIME = re.compile(
    rf"(?:{_DATE})? ?(?:and |y |et )?(?:{_TIME})?|time ?stamp|zeitstempel|zeitpunkt|valid time"
)
TIME_PARTS = {
    "year": re.compile("year|yr|yyyy|yy|jahr|ano|annee|an|anno|jaar"),
    "month": re.compile("month|mnth|mon|mo|mm|monat|mes|mois|mese|maand"),
    "day": re.compile("day|dy|dd|tag|dia|jour|giorno|dag"),
    "day of year": re.compile("doy|day of year|jday|julian day|yday"),
    "hour": re.compile(f"hour|hr|hh|hh ?mm|stunde|uur|{_TIME}"),
    "minute": re.compile("minutes?|min|mi|minuto"),
    "second": re.compile("seconds?|sec|ss"),
}
STATION = re.compile(
    r"(?:stations?|site|gauge|gage|location|estacion|messstelle|stn)"
    r" ?(?:id|no|nr|name|number|code|reference)?|code station"
)
PARAMETER = re.compile(
    r"(?:parameter|variable|measure|qualifier) ?(?:id|name|code)?|ensemble ?member ?index"
)
FLAG = re.compile(r"(?:.* )?(?:qual|quality|qualitat|flags?|qc|qcode|cd|status|grade)(?: code)?")
UNIT = re.compile("units?|einheit|unidad|unite")
START = re.compile(r"\b(?:start\w*|begin\w*|from|von|debut|inicio)\b")
COUNTER = re.compile("record|no|nr|n|index|row|id|eor|unnamed 0|")

_KINDS: dict[Kind, str] = {
    "soil_moisture": r"soil (?:moisture|water)|vwc|swvl\d|bodenfeuchte",
    "temperature": r"temp\w*|t ?(?:max|min|mean|air)|t2m|air ?t|lufttemp\w*",
    "rain": r"rain\w*|precip\w*|prcp|ppt|p|niederschlag\w*|regen|lluvia|pluie|pioggia|neerslag",
    "flow": r"\w*flow|discharge|q|qobs|runoff|abfluss|durchfluss|caudal|debit|portata|afvoer",
    "level": r"(?:water ?)?(?:level|lvl)|stage|ga[u]?ge height|wasserstand|nivel|niveau|hauteur",
}


def plain(heading: str) -> str:
    """A heading without case, accents or punctuation: "Rain_01 " is "rain 01"."""
    letters = unicodedata.normalize("NFKD", heading.casefold())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", bare))


def split_unit(heading: str) -> tuple[str, str | None]:
    """A heading's words and its unit, as in "Flow (m3/s)", "Flow l/s" or "rain_mm"."""
    for bracket in _BRACKETED.finditer(heading):
        if is_unit(bracket[1]):
            return heading.replace(bracket[0], ""), bracket[1].strip()
    ending = re.split("[ _,]", heading)[-1]
    words = heading[: -len(ending) - 1]
    # A lone letter is more often a gauge's name, as in rain_m, than a unit.
    return (words, ending) if words and len(ending) > 1 and is_unit(ending) else (heading, None)


def core(heading: str) -> str:
    """A heading's plain words, without a unit, a zone or anything in brackets."""
    return plain(_ZONE.sub("", _BRACKETED.sub("", split_unit(heading)[0])))


def names_time(heading: str) -> bool:
    words = core(heading).removesuffix(" local")
    return bool(words and TIME.fullmatch(words))


def zone_in(heading: str) -> str | None:
    """The zone that a heading such as "Date Time, GMT-06:00" declares."""
    match = _ZONE.search(heading)
    return match[0] if match else None


def kind_in(heading: str) -> Kind | None:
    """What a heading suggests that its column measures."""
    words = plain(heading)
    return next(
        (kind for kind, cue in _KINDS.items() if re.search(rf"\b(?:{cue})\d*\b", words)), None
    )

"""What the words in headings mean."""

import re
import unicodedata
from functools import lru_cache

from riverlens.records.times import zone_names
from riverlens.records.units import is_scaled_unit, is_unit, measure_of, split_factor
from riverlens.study import Kind

_BRACKETED = re.compile(r"[(\[\uff08\uff3b]([^()\[\]\uff08\uff09]*)[)\]\uff09\uff3d]")

_DATE = "date|datum|fecha|data|dato|dag|day"
_TIME = "time|zeit|uhrzeit|hora|heure|ora|tijd|tid"
TIME = re.compile(
    rf"(?:{_DATE})? ?(?:and |y |et )?(?:{_TIME})?|time ?stamp|zeitstempel|zeitpunkt|valid time"
    r"|(?:yyyy|aaaa|jjjj)mm(?:dd|jj|tt|gg)(?:hh(?:m[min])?)?"
)
COMPACT_DATE = re.compile(r"(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])(?:\d\d){0,3}")
DATED = re.compile(r"\d[-/. ]\w+[-/. ]\d|\d{6}")  # A line that may hold a date.
UNIX_TIME = re.compile(r"1\d{9}(?:\d{3})?")
# When a file or a row was made, which is not when it was measured.
MADE = re.compile(
    r"\b(?:prod|creat|cread|erstell|generat|retriev|export|download|modifi|updat|cambiad|geandert"
    r"|last ?(?:modif|updat)|publi[sc]|maj\b|mise a jour|actualiza|insert|ingest)"
)
TIME_PARTS = {
    "year": re.compile(
        "year|yr|yyyy|yy|jahr|ano|annee|an|anno|jaar|aaaa|rok|(?:water|hydrological) ?year"
    ),
    "month": re.compile("month|mnth|mon|mo|mm|monat|mes|mois|mese|maand|miesiac"),
    "day": re.compile("day|dy|dd|tag|dia|jour|giorno|dag|jj|dzien"),
    "day of year": re.compile("doy|day of year|jday|julian day|yday"),
    "hour": re.compile(f"hour|hr|hh|hh ?mm|stunde|uur|{_TIME}"),
    "minute": re.compile("minutes?|min|mi|minuto"),
    "second": re.compile("seconds?|sec|ss"),
}
_SITE = "stations?|site|gauge|gage|location|estacion|estacao|stazione|messstelle|stn|poste"
_ID = "id|no|nr|num|numero|nummer|name|number|cod|code|codigo|reference"
STATION = re.compile(
    rf"(?:{_SITE}) ?(?:{_ID})?|(?:{_ID}) ?(?:de |du )?(?:{_SITE})|.* (?:station number|location id)"
    rf"|n sens|(?:sensor|pegel|exchange|ts) ?(?:{_ID})|feature ?of ?interest"
)
PARAMETER = re.compile(
    r"(?:id ?)?(?:paramet(?:er|ro|re)|variable|measure|qualifier|element) ?(?:id|name\w*|code)?"
    "|ensemble ?member ?index|observed ?property|item ?name|field"
)
STATISTIC = re.compile("method|statistic|aggregation")
VALUE = re.compile("value|valeur|valor|valore|wert|waarde")
# Columns that may name a place or an instrument, though they are no known ones of stations.
IDENTIFIER = re.compile(rf"name|loc|river|id\w*|.*(?:{_SITE}|stasjon|pegel|logger|sensor|serial).*")
FLAG = re.compile(
    r"(?:.* )?(?:qual|quality|qualitat|flags?|qc|qcode|cd|status|grade)(?: code)?|[mqs]flag"
)
# Columns that a row may leave out.
REMARK = re.compile(rf"{FLAG.pattern}|(?:remar|note|comm?ent|bemerk|observac|opmerk)\w*")
# Numbers that describe a reading or its station.
AUXILIARY = re.compile(
    r"lat(?:itude)?|lon(?:g|gitude)?|alti(?:tude)?|easting|northing|ms|qn(?: \w+)?"
    r"|(?:code|statut|libelle|tipo|continuite) .*|.* (?:code|id|type)|statut|qualification"
    r"|methode?|continuite|nivel ?(?:consistencia|aprobacion)|correction"
    r"|precipitation hours.*|time ?zone|utc offset.*"
)
# How long a total was gathered for.
PERIOD = re.compile(
    r"(?=.*(?:period|accum|acum|cumul|\bcnt|count|number of|\bno of|\bnb|anzahl))"
    r".*\b(?:days?|hours?|tage|jours|dias)\b.*"
)
_UNIT = r"units?(?: ?of measure(?:ment)?)?|uom|(?:mass|mess|parameter)?einheit"
_UNIT += r"|(?:unidade?|unite|unita)s?(?: d[ei] \w+)?|eenheid|enhet|jednostka"
UNIT = re.compile(rf"(.*?) ?(?:{_UNIT})(?: ?(?:symbol|name|code))?")
ZONE = re.compile(
    r"(?:\w+ )?(?:time ?zone|zeitzone|tijdzone)(?: \w+)?|tz(?: cd| name| offset)?|gmt|time standard"
    r"|(?:utc|gmt) ?offset(?: \w+)?|fuseau(?: horaire)?|(?:zona|[fh]uso) h?orari[ao]|zeitbezug"
)
MEAN = re.compile(r"\b(?:mean|average|avg|\w*mittel\w*|moyen\w*)\b")
START = re.compile(r"\b(?:start\w*|begin\w*|from|von|anfang|debut|inicio|desde|fran)\b")
COUNTER = re.compile("record|no|nr|n|index|row|id|eor|unnamed 0|")

_KINDS: dict[Kind, str] = {
    "soil_moisture": r"soil (?:moisture|water)|vwc|swvl\d|bodenfeuchte",
    "temperature": r"temp\w*|t ?(?:max|min|mean|air)|t2m|air ?t|lufttemp\w*",
    "rain": r"rain\w*|precip\w*|prcp|ppt|p|niederschlag\w*|regen|lluvia|pluie|pioggia|neerslag"
    "|chuva|opad",
    "flow": r"\w*flow|discharge|q|qobs|runoff|abfluss|durchfluss|caudal|debit|portata|afvoer"
    "|vazao|descarga",
    "level": r"(?:water ?)?(?:level|lvl)|stage|ga[u]?ge height|wasserstand|nivel|niveau|hauteur"
    "|livello|cota",
}


_MEASURES = {
    "flow": ("flow", "depth rate"),
    "rain": ("length", "depth rate"),
    "level": ("length",),
    "temperature": ("temperature",),
    "soil_moisture": ("share",),
}
_FACTORS = (1, 0.1, 0.01, 0.001)
_BESIDE_A_UNIT = re.compile(
    r"(?i)^(?:in|en|em) +(?=\S)|\b(?:\d+ ?(?:h|hr|hour|min)|total|sum|mean|daily|hourly)\b(?!$)|"
    r" (?:\d+ ?(?:h|hr|hour|min)|total|sum|mean|daily|hourly)$"
)
_UNIT_WORD = re.compile(
    r"(?i)(?<![a-z])(?:[cm]m|mill?im\w+|inch\w*|points|tenths|m[3³]|k?cfs|mgd|gpm|[a-z]+/(?:s|min|h|d))"
    r"(?![a-z])"
)


@lru_cache(maxsize=20_000)
def plain(heading: str) -> str:
    """A heading without case, accents or punctuation: "Rain_01 " is "rain 01"."""
    letters = unicodedata.normalize("NFKD", heading.casefold())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", bare))


def _stated_unit(text: str) -> str | None:
    """The unit in a bracket, or the bracket itself if it seems to be one that is not understood."""
    pieces = [text.strip(" ."), *re.split(r"[;,] ", text)]
    for piece in (*pieces, *(_BESIDE_A_UNIT.sub("", piece).strip() for piece in pieces)):
        size, unit = split_factor(piece)
        # "2 m" is a sensor's height, and "0.2 mm" the size of its bucket.
        if is_unit(unit) and (size in _FACTORS or measure_of(unit) == "flow"):
            return piece
        if is_unit(unit):
            return None
    return _BESIDE_A_UNIT.sub("", text).strip() if _UNIT_WORD.search(text) else None


def unit_in_words(text: str) -> str | None:
    """The unit in a phrase, as in "rain (in 0.1 mm)" or "Abfluss in l/s, Tagesmittel"."""
    brackets = [bracket[1] for bracket in _BRACKETED.finditer(text) if "<" not in bracket[1]]
    stated = list(filter(None, map(_stated_unit, brackets)))
    for phrase in re.findall(r"\b(?:in|en|em)\s(?=((?:[^,;()]|(?<=\d),(?=\d))+))", text):
        words = phrase.split()[:5]
        starts = (" ".join(words[:count]).rstrip(".:") for count in range(len(words), 0, -1))
        stated += [start for start in starts if is_scaled_unit(start)][:1]
    return min(stated, key=lambda unit: not is_scaled_unit(unit), default=None)


@lru_cache(maxsize=20_000)
def split_unit(heading: str) -> tuple[str, str | None]:
    """A heading's words and its unit, as in "Flow (m3/s)", "Flow in l/s" or "rain_mm"."""
    for bracket in _BRACKETED.finditer(heading):
        if is_unit(bracket[1]):
            return heading.replace(bracket[0], ""), bracket[1].strip()
    if unit := unit_in_words(heading):
        words = re.sub(rf" (?:in|en|em) {re.escape(unit)}", "", _BRACKETED.sub("", heading))
        # The "0.1 m" of a soil temperature is its depth.
        if not measure_of(split_factor(unit)[1]) or fits(unit, kind_in(words) or "other"):
            return words, unit
    bare = _BRACKETED.sub("", heading).strip()
    for gap in list(re.finditer("[ _,/]+", bare))[-4:]:
        words = bare[: gap.start()]
        ending = bare[gap.end() :].replace("_", " ")
        size, unit = split_factor(ending)
        # A lone letter is more often a gauge's name, as in rain_m, than a unit.
        is_name = (len(ending) == 1 and gap[0] != ", ") or ending.startswith("1 ")
        # The 10 of rain_mm10 may be a factor, a divisor or minutes, so it is asked about.
        numbered = re.fullmatch(r"([^\s]{2,}?)x?10+", ending)
        if words and numbered and is_unit(numbered[1]):
            return words, ending
        if words and is_unit(unit) and size in _FACTORS and not is_name:
            return words, ending
    return heading, None


def unit_of(heading: str) -> str | None:
    """Whose unit a heading like "Flow units" gives: "" if the values', None if it gives none."""
    if not (found := UNIT.fullmatch(plain(heading))):
        return None
    return re.sub(
        r"\b(?:values?|data ?type|data|ts|measurement|parameter|unit)\b", "", found[1]
    ).strip()


def fits(unit: str, kind: Kind | None) -> bool:
    """Whether a unit can be that of a kind of series."""
    return kind == "other" or measure_of(split_factor(unit)[1]) in _MEASURES.get(kind or "", ())


def core(heading: str) -> str:
    """A heading's plain words, without a unit or anything in brackets."""
    return plain(_BRACKETED.sub("", split_unit(heading)[0]))


@lru_cache(maxsize=20_000)
def names_time(heading: str) -> bool:
    words = core(zone_names.ZONE.sub("", heading))
    return bool(words and TIME.fullmatch(words))


def kind_in(heading: str) -> Kind | None:
    """What a heading suggests that its column measures."""
    words = plain(heading)
    return next(
        (kind for kind, cue in _KINDS.items() if re.search(rf"\b(?:{cue})\d*\b", words)), None
    )

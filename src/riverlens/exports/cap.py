"""An alert in the Common Alerting Protocol, version 1.2."""

from xml.etree.ElementTree import Element

import numpy as np

from riverlens.common.words import capitalised, list_words
from riverlens.errors import InputError
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.exports.sentences import gauge_faults, why_held
from riverlens.exports.wording import Wording, word_notice, word_outlook, word_warning
from riverlens.issuing.alerts import Alert, Status, needs_approval, next_status
from riverlens.issuing.forecast import Forecast, NoForecast, Notice
from riverlens.issuing.freshness import wall_clock
from riverlens.study.duty import CapSettings
from riverlens.warning_state import Level

_SEVERITIES = ("Minor", "Moderate", "Severe", "Extreme")
# Without a setting, by the count of levels. Nothing is "Extreme" unless there are four.
_BY_COUNT = {1: ["Moderate"], 2: ["Minor", "Severe"]}
_LONGEST_HEADLINE = 160
_EVENTS = {"warning": "Flood", "cleared": "Flood", "lost": "No flood forecast"}


def cap_xml(notice: Forecast | NoForecast) -> str:
    """The message of a notice on its own, which knows of no earlier one."""
    if isinstance(notice, Forecast) and notice.scenario:
        raise InputError(
            "A rain scenario is no forecast, so it makes no alert. Use another format."
        )
    warning, alert = next_status(Status(), notice, wall_clock())
    return alert_xml(notice, alert, warning.level)


def alert_xml(
    notice: Forecast | NoForecast,
    alert: Alert,
    level: Level | None,
    approved: Wording | None = None,
) -> str:
    """The message of the `level` in force. Without `approved` words, the forecast gives them."""
    if level or alert.type == "Cancel":
        wording = approved or word_warning(notice, level)
    else:
        wording = word_notice(notice, "none") if needs_approval(notice) else word_outlook(notice)
    notes = [] if notice.is_current else ["This is a drill, or speaks of another time."]
    if not (approved or needs_approval(notice)):
        notes += _relay_notes(notice, level)
    settings = notice.duty.cap
    root = Element("alert", xmlns="urn:oasis:names:tc:emergency:cap:1.2")
    add_texts(
        root,
        identifier=alert.identifier,
        sender=alert.sender,
        sent=alert.sent,
        status=alert.status,
        msgType=alert.type,
        scope="Public",
        note=" ".join(notes),
        references=alert.replaces,
    )
    is_unknown = level is None and wording.certainty == "Unknown"
    for text in wording.texts:
        info = add(root, "info")
        add_texts(
            info,
            language=text.language,
            category="Met",
            event=_EVENTS.get(wording.kind, "Flood outlook"),
            responseType=_response(wording),
            urgency=wording.urgency,
            severity="Unknown" if is_unknown else _severity(notice, alert.level),
            certainty=wording.certainty,
            effective=alert.sent,
            onset=wording.onset,
            expires=alert.expires,
            senderName=settings.sender_name,
            headline=text.headline[:_LONGEST_HEADLINE],
            description=text.body,
            instruction=text.instruction,
        )
        if alert.level is not None:
            add_texts(add(info, "parameter"), valueName="warningLevel", value=alert.level)
        _add_area(info, settings, notice.title)
    return xml_text(root)


def _response(wording: Wording) -> str:
    if wording.kind == "cleared":
        return "AllClear"
    if wording.certainty == "Unknown":
        return "Monitor"
    return "Prepare" if wording.level else "None"


def _relay_notes(notice: Forecast | NoForecast, level: Level | None) -> list[str]:
    """Cautions for those who relay the message. The public's words have none of this."""
    if isinstance(notice, NoForecast):
        return [notice.words]
    if held := why_held(notice, level):
        return [f"The warning stands, since {list_words(held)}.", *notice.overrides]
    return [*(f"{capitalised(why)}." for why in gauge_faults([notice])), *notice.overrides]


def _add_area(info: Element, settings: CapSettings, title: str) -> None:
    def place(*numbers: float) -> str:
        return ",".join(np.format_float_positional(number, trim="-") for number in numbers)

    area = add(info, "area")
    circle = settings.circle
    add_texts(
        area,
        areaDesc=settings.area or title,
        polygon=" ".join(place(*corner) for corner in settings.polygon) or None,
        circle=circle and f"{place(*circle[:2])} {place(circle[2])}",
    )
    for scheme, codes in settings.geocode.items():
        for code in codes:
            add_texts(add(area, "geocode"), valueName=scheme, value=code)


def _severity(notice: Notice, level: str | None) -> str:
    """CAP's "Minor" is "minimal to no known threat", and so also serves where nothing is warned."""
    names = sorted(notice.levels, key=notice.levels.__getitem__)
    if level not in names:
        return "Minor" if level is None else "Unknown"
    usual = _BY_COUNT.get(len(names), _SEVERITIES)
    return notice.duty.cap.severities.get(level) or usual[min(names.index(level), len(usual) - 1)]

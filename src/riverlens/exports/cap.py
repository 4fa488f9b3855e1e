"""An alert in the Common Alerting Protocol, version 1.2."""

from xml.etree.ElementTree import Element

import numpy as np

from riverlens.clock import HOUR
from riverlens.errors import InputError
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.exports.sentences import (
    flag_words,
    headline,
    is_unconfirmed,
    level_words,
    main_reason,
    peak_words,
)
from riverlens.issuing.alerts import Alert, Status, cap_time, next_status
from riverlens.issuing.forecast import Forecast, NoForecast, Notice
from riverlens.issuing.freshness import wall_clock
from riverlens.study.duty import CapSettings
from riverlens.words import list_words

_SEVERITIES = ("Minor", "Moderate", "Severe", "Extreme")
# Without a setting, by the count of levels. Nothing is "Extreme" unless there are four.
_BY_COUNT = {1: ["Moderate"], 2: ["Minor", "Severe"]}
_LONGEST_HEADLINE = 160

Fields = dict[str, str | None]

_ALL_CLEAR: Fields = {
    "event": "Flood",
    "response": "AllClear",
    "urgency": "Past",
    "severity": None,
    "certainty": "Unlikely",
    "headline": "All clear",
}


def cap_xml(notice: Forecast | NoForecast, alert: Alert | None = None) -> str:
    """Without an `alert` from a log, it knows of no earlier message."""
    if isinstance(notice, Forecast) and notice.scenario:
        raise InputError(
            "A rain scenario is no forecast, so it makes no alert. Use another format."
        )
    alert, settings = alert or next_status(Status(), notice, wall_clock())[1], notice.duty.cap
    root = Element("alert", xmlns="urn:oasis:names:tc:emergency:cap:1.2")
    add_texts(
        root,
        identifier=alert.identifier,
        sender=alert.sender,
        sent=alert.sent,
        status=alert.status,
        msgType=alert.type,
        scope="Public",
        note=None if notice.is_current else "This is a drill, or speaks of another time.",
        references=alert.replaces,
    )
    said = (
        _of_forecast(notice, alert) if isinstance(notice, Forecast) else _of_outage(notice, alert)
    )
    said |= _ALL_CLEAR if alert.type == "Cancel" else {}
    info = add(root, "info")
    add_texts(
        info,
        language="en",
        category="Met",
        event=said["event"],
        responseType=said["response"],
        urgency=said["urgency"],
        severity=said.get("severity") or _severity(notice, alert.level),
        certainty=said["certainty"],
        effective=alert.sent,
        onset=said.get("onset"),
        expires=alert.expires,
        senderName=settings.sender_name,
        headline=f"{said['headline']}: {notice.title}"[:_LONGEST_HEADLINE],
        description=said["description"],
        instruction=None if alert.level is None else settings.instruction,
    )
    if alert.level is not None:
        add_texts(add(info, "parameter"), valueName="warningLevel", value=alert.level)
    _add_area(info, settings, notice.title)
    return xml_text(root)


def _add_area(info: Element, settings: CapSettings, title: str) -> None:
    def place(*numbers: float) -> str:
        return ",".join(np.format_float_positional(number, trim="-") for number in numbers)

    area, circle = add(info, "area"), settings.circle
    add_texts(
        area,
        areaDesc=settings.area or title,
        polygon=" ".join(place(*corner) for corner in settings.polygon) or None,
        circle=circle and f"{place(*circle[:2])} {place(circle[2])}",
    )
    for scheme, codes in settings.geocode.items():
        for code in codes:
            add_texts(add(area, "geocode"), valueName=scheme, value=code)


def _of_forecast(forecast: Forecast, alert: Alert) -> Fields:
    levels = [level_words(forecast, one) for one in forecast.warnings]
    sentences = [
        *levels,
        *peak_words(forecast),
        main_reason(forecast),
        *flag_words(forecast),
        *forecast.cautions,
    ]
    issued = f"From the data up to {forecast.clock.label_words(forecast.issue_time)}."
    said: Fields = {"headline": headline(forecast), "description": " ".join([*sentences, issued])}
    warned = next((one for one in forecast.warnings if one.name == alert.level), None)
    if warned is None and alert.level is not None:
        # An edit has removed its level.
        stands = {"event": "Flood", "headline": f"The warning of the {alert.level} level stands"}
        return said | stands | {"response": "Monitor", "urgency": "Unknown", "certainty": "Unknown"}
    if warned is None:
        calm = {"event": "Flood outlook", "response": "None", "urgency": "Unknown"}
        if not forecast.is_target_sound or is_unconfirmed(forecast):
            return (
                said | calm | {"response": "Monitor", "certainty": "Unknown", "severity": "Unknown"}
            )
        if forecast.warnings:
            return said | calm | {"certainty": "Unlikely"}
        return said | calm | {"certainty": "Unknown", "severity": "Unknown"}
    said |= {
        "event": "Flood",
        "response": "Prepare",
        "certainty": "Likely" if warned.chance > 0.5 else "Possible",
    }
    if not any(one.is_warned and one.level >= warned.level for one in forecast.warnings):
        said["headline"] = f"The warning of the {warned.name} level stands"
        why = list_words(forecast.unsettled) or "it was called for only a short while ago"
        said["description"] = f"The warning stands, since {why}. {said['description']}"
    if warned.is_above:
        return said | {"urgency": "Immediate", "certainty": "Observed"}
    if warned.earliest is None:
        return said | {"urgency": "Future"}
    is_soon = warned.earliest.after - forecast.issue_time < HOUR
    onset = cap_time(forecast.clock.unlabel(warned.earliest.after))
    return said | {"urgency": "Expected" if is_soon else "Future", "onset": onset}


def _of_outage(notice: NoForecast, alert: Alert) -> Fields:
    stands = "" if alert.level is None else f" The warning of the {alert.level} level stands."
    return {
        "event": "Flood" if stands else "No flood forecast",
        "response": "Monitor",
        "urgency": "Unknown",
        "severity": None if stands else "Unknown",
        "certainty": "Unknown",
        "headline": "No forecast, which does not mean no flood",
        "description": notice.words + stands,
    }


def _severity(notice: Notice, level: str | None) -> str:
    """CAP's "Minor" is "minimal to no known threat", and so also serves where nothing is warned."""
    names = sorted(notice.levels, key=notice.levels.__getitem__)
    if level not in names:
        return "Minor" if level is None else "Unknown"
    usual = _BY_COUNT.get(len(names), _SEVERITIES)
    return notice.duty.cap.severities.get(level) or usual[min(names.index(level), len(usual) - 1)]

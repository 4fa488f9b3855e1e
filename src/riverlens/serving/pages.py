"""Everything that the server answers with, made once for each refresh."""

import json
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.common.words import capitalised
from riverlens.desk.handover import handover_html
from riverlens.exports.basin import basin_dict
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.exports.templating import templates
from riverlens.issuing import NoForecast
from riverlens.serving.drawing import RiverMap
from riverlens.serving.overview import MOST_AT_A_GLANCE, MOST_IN_FULL, by_basin, verdict
from riverlens.serving.places import Place
from riverlens.serving.snapshot import Metric, ServeOptions, Snapshot
from riverlens.storage.logbook import LoggedAct

_HTML = "text/html; charset=utf-8"
_CAP = "application/cap+xml"


def _link(place: Place) -> str:
    return f"sites/{quote(place.site.id, safe='')}"


def take_snapshot(
    title: str,
    places: Mapping[str, Place],
    faults: Sequence[str],
    acts: Sequence[LoggedAct],
    shapes: Sequence[object],
    *,
    is_river: bool,
    options: ServeOptions,
) -> Snapshot:
    """Every page and feed. `faults` are the server's own, such as a log that fails."""
    ranked = sorted(places.values(), key=lambda place: place.risk, reverse=True)
    every_page = {
        "title": title,
        "by_id": places,
        "faults": faults,
        "options": options,
        "link": _link,
        "next_draft": next((place for place in ranked if place.drafted), None),
        "any_stale": any(place.condition == "stale" for place in ranked),
    }

    def page(name: str, root: str, shown: Sequence[Place], **more: object) -> tuple[str, bytes]:
        issued = [place.shown.issue_time for place in shown if place.shown]
        text = templates(__package__).get_template(name).render(
            every_page | more,
            root=root,
            place=shown[0],
            is_stale=all(place.is_blind for place in shown),
            issued=_time_words(max(issued), shown[0]) if issued else "",
        )  # fmt: skip
        return _HTML, text.encode(errors="replace")

    files = {"/cap.xml": ("application/atom+xml", _feed(title, ranked).encode())}
    for site, place in places.items():
        files[f"/sites/{site}"] = page("site.html", "../", [place])
        files[f"/sites/{site}/cap.xml"] = _CAP, place.published.cap.encode()
    if len(places) == 1:  # A lone river needs no overview.
        files["/"] = page("site.html", "./", ranked)
    else:
        files["/"] = page(
            "overview.html",
            "./",
            ranked,
            places=ranked,
            verdict=verdict(ranked),
            river=RiverMap(ranked, shapes),
            groups=by_basin(ranked) if len(places) > MOST_AT_A_GLANCE else None,
            folds=len(places) > MOST_IN_FULL,
        )
    notices = {site: place.notice for site, place in places.items()}
    published = {site: place.published for site, place in places.items()}
    handover = handover_html(title, notices, published, acts, "assets/bulletin.css")
    files["/handover"] = _HTML, handover.encode(errors="replace")
    content = ranked[0].notice.to_dict() if is_river else basin_dict(notices)
    files["/api/forecast"] = "application/json", json.dumps(content, allow_nan=False).encode()
    blind = [f"{site}: {place.condition}" for site, place in places.items() if place.is_blind]
    return Snapshot(
        files,
        {site: _health(place) for site, place in places.items()},
        (*blind, *faults),
        tuple(metric for place in places.values() for metric in _metrics(place)),
    )


def _time_words(label: pd.Timestamp, place: Place) -> str:
    day = f"{label:%a} {label.day} {label:%b %Y}"
    return day if place.notice.clock.dated else f"{label:%H:%M} {label:%Z}, {day}"


def _health(place: Place) -> dict[str, str | None]:
    issued = place.forecast.issue_time.isoformat() if place.forecast else None
    return {"status": place.condition, "issue_time": issued, "warning": place.alert.level}


def _metrics(place: Place) -> Iterator[Metric]:
    site = {"site": place.site.id}
    notice = place.notice
    yield Metric("forecast_available", site, not place.is_blind)
    for name in dict.fromkeys(filter(None, [*notice.levels, place.alert.level])):
        yield Metric("warning_in_force", site | {"level": name}, name == place.alert.level)
    if isinstance(notice, NoForecast):
        return
    yield Metric("issue_time_seconds", site, notice.clock.unlabel(notice.issue_time).timestamp())
    for level in notice.warnings:
        yield Metric("level_chance", site | {"level": level.name}, level.chance)
    for gauge in notice.inputs:
        yield Metric("gauge_ok", site | {"series": gauge.series}, gauge.state == "ok")


def _feed(title: str, places: Sequence[Place]) -> str:
    """An Atom feed (RFC 4287) that links each place's newest CAP message."""
    root = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    newest = max((place.alert.sent for place in places), key=pd.Timestamp)
    add_texts(root, id=f"urn:riverlens:{quote(title, safe='')}", title=title, updated=newest)
    add_texts(add(root, "author"), name=places[0].alert.sender)
    for place in places:
        badge = place.badge
        summary = place.headline
        if place.notice.duty.public or place.drafted:  # No draft or forecast reaches the public.
            badge = summary = f"{capitalised(place.alert.level or 'no')} warning"
        entry = add(root, "entry")
        add_texts(
            entry,
            id=f"urn:riverlens:{place.alert.identifier}",
            title=f"{badge}: {place.notice.title}",
            updated=place.alert.sent,
            summary=summary,
        )
        link = {"rel": "alternate", "type": _CAP, "href": f"{_link(place)}/cap.xml"}
        add(entry, "link").attrib |= link
    return xml_text(root)

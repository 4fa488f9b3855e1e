"""Everything that the server answers with, made once for each refresh."""

import json
from collections.abc import Iterator, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.common.words import capitalised
from riverlens.desk.handover import handover_html
from riverlens.exports.markup import add, add_texts, xml_text
from riverlens.exports.templating import templates
from riverlens.issuing import NoForecast
from riverlens.serving.drawing import River
from riverlens.serving.places import Place, verdict
from riverlens.serving.snapshot import Job, Sample, Snapshot
from riverlens.storage.logbook import LoggedAct

_HTML = "text/html; charset=utf-8"


def _link(place: Place) -> str:
    return f"sites/{quote(place.site.id, safe='')}"


def take_snapshot(
    title: str,
    places: Sequence[Place],
    faults: Sequence[str],
    acts: Sequence[LoggedAct],
    shapes: Sequence[object],
    *,
    is_river: bool,
    is_past: bool,
    job: Job,
) -> Snapshot:
    """`faults` are the server's own, such as a log that fails. A lone river needs no overview."""
    ranked = sorted(places, key=lambda one: one.risk, reverse=True)

    def page(name: str, root: str, own: Sequence[Place], **more: object) -> tuple[str, bytes]:
        issued = [one.shown.issue_time for one in own if one.shown]
        text = templates(__package__).get_template(name).render(
            title=title,
            root=root,
            places=ranked,
            faults=faults,
            is_past=is_past,
            job=job,
            link=_link,
            is_stale=all(one.is_blind for one in own),
            issued=_time_words(max(issued), own[0]) if issued else "",
            **more,
        )  # fmt: skip
        return _HTML, text.encode(errors="replace")

    files = {"/cap.xml": ("application/atom+xml", _feed(title, ranked).encode())}
    for one in places:
        files[f"/sites/{one.site.id}"] = page("site.html", "../", [one], place=one)
        files[f"/sites/{one.site.id}/cap.xml"] = "application/cap+xml", one.cap.encode()
    if len(places) == 1:
        files["/"] = page("site.html", "./", places, place=places[0])
    else:
        files["/"] = page(
            "overview.html", "./", ranked, verdict=verdict(ranked), river=River(ranked, shapes)
        )
    notices = {one.site.id: one.notice for one in places}
    published = {one.site.id: one.published for one in places}
    handover = handover_html(title, notices, published, acts, "assets/bulletin.css")
    files["/handover"] = _HTML, handover.encode(errors="replace")
    by_site = {one.site.id: one.notice.to_dict() for one in places}
    content = by_site[places[0].site.id] if is_river else {"sites": by_site}
    files["/api/forecast"] = "application/json", json.dumps(content, allow_nan=False).encode()
    blind = [f"{one.site.id}: {one.condition}" for one in places if one.is_blind]
    return Snapshot(
        files,
        {one.site.id: _health(one) for one in places},
        (*blind, *faults),
        tuple(sample for one in places for sample in _samples(one)),
    )


def _time_words(label: pd.Timestamp, place: Place) -> str:
    day = f"{label:%a} {label.day} {label:%b %Y}"
    return day if place.notice.clock.dated else f"{label:%H:%M} {label:%Z}, {day}"


def _health(place: Place) -> dict[str, str | None]:
    issued = place.forecast.issue_time.isoformat() if place.forecast else None
    return {"status": place.condition, "issue_time": issued, "warning": place.alert.level}


def _samples(place: Place) -> Iterator[Sample]:
    site, notice = {"site": place.site.id}, place.notice
    yield Sample("forecast_available", site, not place.is_blind)
    for name in dict.fromkeys(filter(None, [*notice.levels, place.alert.level])):
        yield Sample("warning_in_force", site | {"level": name}, name == place.alert.level)
    if isinstance(notice, NoForecast):
        return
    yield Sample("issue_time_seconds", site, notice.clock.unlabel(notice.issue_time).timestamp())
    for level in notice.warnings:
        yield Sample("level_chance", site | {"level": level.name}, level.chance)
    for gauge in notice.inputs:
        yield Sample("gauge_ok", site | {"series": gauge.series}, gauge.state == "ok")


def _feed(title: str, places: Sequence[Place]) -> str:
    """An Atom feed (RFC 4287) that links each place's newest CAP message."""
    root = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    newest = max((one.alert.sent for one in places), key=pd.Timestamp)
    add_texts(root, id=f"urn:riverlens:{quote(title, safe='')}", title=title, updated=newest)
    add_texts(add(root, "author"), name=places[0].alert.sender)
    for one in places:
        badge, summary = one.badge, one.headline
        if one.notice.duty.public or one.drafted:  # No draft or forecast reaches the public.
            badge = summary = f"{capitalised(one.alert.level or 'no')} warning"
        add_texts(
            entry := add(root, "entry"),
            id=f"urn:riverlens:{one.alert.identifier}",
            title=f"{badge}: {one.notice.title}",
            updated=one.alert.sent,
            summary=summary,
        )
        link = {"rel": "alternate", "type": "application/cap+xml", "href": f"{_link(one)}/cap.xml"}
        add(entry, "link").attrib |= link
    return xml_text(root)

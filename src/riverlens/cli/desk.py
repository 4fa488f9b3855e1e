"""`riverlens desk`."""

import getpass
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import LogFile, RunFolder, known_format
from riverlens.desk.act import ACTIONS, Act
from riverlens.errors import InputError, suggest

if TYPE_CHECKING:
    from riverlens.desk.station import Station

_VIEWS = ("status", "history", "handover")
_USAGE = ", ".join([*_VIEWS, *(" ".join([name, *words]) for name, words in ACTIONS.items())])


def desk(
    run: RunFolder,
    action: Annotated[str, typer.Argument(metavar="ACTION", help=f"{_USAGE}.")] = "status",
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="WORD...", help='"none" clears a warning, reading or adjustment.'),
    ] = None,
    site: Annotated[str, typer.Option(metavar="ID", help="The site, in a basin.")] = "",
    by: Annotated[str, typer.Option(metavar="NAME", help="Who acts. Default: your account.")] = "",
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the history.")] = "",
    text: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="TEXT", help="Your own warning, once for each language."),
    ] = None,
    draft: Annotated[
        str, typer.Option(metavar="CODE", help="The draft that you read. Default: the last shown.")
    ] = "",
    lasts: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="When an adjustment or strike lapses.")
    ] = "",
    format: Annotated[str, typer.Option(help="table or json, for status and history.")] = "table",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the handover page goes.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The live data, if your job gives --data.")
    ] = None,
    log: LogFile = None,
) -> None:
    """Approve, reject or set warnings, correct readings, adjust forecasts, and hand over."""
    from riverlens.desk.station import Station

    is_json = known_format(format, ("table", "json")) == "json"
    act = Act(action, tuple(words or ()), site, by or _account(), why, draft, tuple(text or ()))
    if unknown := [word for word in (action, *act.words) if word.startswith("--")]:
        raise InputError(f"{unknown[0]} is no option. See riverlens desk --help.")
    if action not in (*_VIEWS, *ACTIONS):
        raise InputError(f'"{action}" is no action. {suggest(action, [*_VIEWS, *ACTIONS])}')
    if action in ACTIONS:
        (act := replace(act, lasts=lasts)).check()
    station = Station(run, log)
    if site and site not in (known := station.keys()):
        raise InputError(f'"{site}" is no site. {suggest(site, known)}')
    if not (station.run.study.duty.log or station.ledger.log.exists() or station.ledger.read()):
        raise InputError(f"{station.ledger.log} is not there. Name the warnings' log with --log.")
    if action == "history":
        _history(station, site, is_json=is_json)
    elif action == "handover":
        _handover(station, data, out)
    elif action == "status":
        _status(station, data, site, is_json=is_json)
    else:
        _act(station, data, act)


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's account may have no name.
        return "unknown"


def _status(station: "Station", data: Path | None, site: str, *, is_json: bool) -> None:
    from riverlens.desk.status import status_dict, status_text

    published = station.publish(notices := station.notices(data=data))
    shown = {key: notice for key, notice in notices.items() if site in ("", key)}
    published = {key: published[key] for key in shown}
    _note_shown(station, {one.site: one.draft.code for one in published.values() if one.draft})
    try:
        text = json.dumps(status_dict(published), indent=2) + "\n"
        sys.stdout.write(text if is_json else status_text(shown, published))
    finally:
        station.announce(notices)


def _note_shown(station: "Station", codes: dict[str, str]) -> None:
    with station.ledger.editing() as records:
        for site, code in codes.items():
            records[site] = replace(records[site], shown=records[site].shown | {_account(): code})


def _act(station: "Station", data: Path | None, act: Act) -> None:
    """Without --draft, the one seen is the last shown here, or else that of the last forecast."""
    from riverlens.desk.acting import OVERRIDING, carry_out
    from riverlens.workflow.publishing import ChangedDraftError

    before = station.ledger.read()
    published = station.publish(notices := station.notices(data=data))
    logged = published[act.site or next(iter(published))].site
    if act.action != "set" and not act.draft and (record := before.get(logged)):
        act = replace(act, draft=record.shown.get(_account()) or record.draft)
    try:
        print(carry_out(act, station, notices).rstrip())
        if act.action in ("approve", "reject", "set"):  # What others have seen stays so.
            _note_shown(station, {logged: ""})
        station.wake_servers()
        if act.action in OVERRIDING:
            station.publish(notices := station.notices(data=data))
    except ChangedDraftError as error:
        _note_shown(station, {logged: error.code})
        raise
    finally:
        station.announce(notices)


def _history(station: "Station", site: str, *, is_json: bool) -> None:
    from riverlens.desk.status import history_text

    acts = [act for act in station.history(station.log_ids()) if site in ("", act.site)]
    text = json.dumps([act._asdict() for act in acts], indent=2) + "\n"
    sys.stdout.write(text if is_json else history_text(acts))


def _handover(station: "Station", data: Path | None, out: Path | None) -> None:
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.desk.handover import handover_html, is_handover
    from riverlens.radar.reading import study_files

    if out and is_foreign(out, is_handover):
        needed = station.folder, station.ledger.log, station.override_file, data
        refuse_needed(out, "--out", filter(None, [*needed, *study_files(station.run.study)]))
    published = station.publish(notices := station.notices(data=data))
    station.announce(notices)
    acts = station.history({site: one.site for site, one in published.items()})
    page = handover_html(station.run.study.title, notices, published, acts)
    if out:
        write_output(out, page, is_handover)
    else:
        sys.stdout.write(page)

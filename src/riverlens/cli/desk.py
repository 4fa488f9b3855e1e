"""`riverlens desk`."""

import getpass
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from riverlens.cli.options import LogFile, RunPath, known_format
from riverlens.desk.act import ACTIONS, Act
from riverlens.errors import InputError, suggest

if TYPE_CHECKING:
    from riverlens.desk.station import Station

_VIEWS = ("status", "history", "handover")
_USAGE = ", ".join([*_VIEWS, *(" ".join([name, *words]) for name, words in ACTIONS.items())])


def desk(
    run: RunPath,
    action: Annotated[str, Argument(metavar="ACTION", help=f"{_USAGE}.")] = "status",
    words: Annotated[
        list[str] | None,
        Argument(metavar="WORD...", help='"none" clears a warning, reading or adjustment.'),
    ] = None,
    site: Annotated[str, Option(metavar="ID", help="The site, in a basin.")] = "",
    by: Annotated[str, Option(metavar="NAME", help="Who acts. Default: your account.")] = "",
    why: Annotated[str, Option(metavar="TEXT", help="The reason, for the history.")] = "",
    text: Annotated[
        list[str] | None,
        Option("--text", metavar="TEXT", help="Your own warning, once for each language."),
    ] = None,
    draft: Annotated[
        str, Option(metavar="CODE", help="The draft that you read. Default: the last shown.")
    ] = "",
    lasts: Annotated[
        str, Option("--for", metavar="DURATION", help="When an adjustment or strike lapses.")
    ] = "",
    format: Annotated[str, Option(help="table or json, for status and history.")] = "table",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where the handover page goes.")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The live data, if your job gives --data.")
    ] = None,
    log: LogFile = None,
) -> None:
    """Approve, reject or set warnings, correct readings, adjust forecasts, and hand over."""
    from riverlens.desk.station import Station

    is_json = known_format(format, ("table", "json")) == "json"
    by = by or _account()
    act = Act(action, tuple(words or ()), site, by, why, draft, tuple(text or ()), lasts)
    if unknown := [word for word in (action, *act.words) if word.startswith("--")]:
        raise InputError(f"{unknown[0]} is no option. See riverlens desk --help.")
    if action not in (*_VIEWS, *ACTIONS):
        raise InputError(f'"{action}" is no action. {suggest(action, [*_VIEWS, *ACTIONS])}')
    if action in ACTIONS:
        act.check()
    station = Station(run, log)
    known = station.keys()
    if site and site not in known:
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

    notices = station.notices(data=data)
    with station.publishing(notices) as published:
        if site:
            notices = {site: notices[site]}
            published = {site: published[site]}
        drafts = {state.site: state.draft.code for state in published.values() if state.draft}
        _note_shown(station, drafts)
        if is_json:
            print(json.dumps(status_dict(published), indent=2))
        else:
            sys.stdout.write(status_text(notices, published))


def _note_shown(station: "Station", codes: dict[str, str]) -> None:
    """Keep the codes of the drafts that this account has seen, by each site's id in the log."""
    with station.ledger.editing() as records:
        for site, code in codes.items():
            records[site] = replace(records[site], shown=records[site].shown | {_account(): code})


def _act(station: "Station", data: Path | None, act: Act) -> None:
    """Without --draft, a person answers the draft that this account was last shown."""
    from riverlens.desk.acting import OVERRIDING, carry_out
    from riverlens.workflow.publishing import UnseenDraftError

    notices = station.notices(data=data)
    published = station.publish(notices)
    logged = published[act.site or next(iter(published))].site
    if act.action != "set" and not act.draft:
        act = replace(act, draft=station.ledger.read()[logged].shown.get(_account(), ""))
    try:
        print(carry_out(act, station, notices).rstrip())
        if act.action in ("approve", "reject", "set"):  # What others have seen stays so.
            _note_shown(station, {logged: ""})
        station.wake_servers()
        if act.action in OVERRIDING:
            notices = station.notices(data=data)
            station.publish(notices)
    except UnseenDraftError as error:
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
    from riverlens.cli.outputs import is_foreign, refuse_inputs, write_output
    from riverlens.desk.handover import handover_html, is_handover

    if out and is_foreign(out, is_handover):
        needed = station.folder, station.ledger.log, station.override_file, data
        refuse_inputs(out, station.run.study, *needed)
    notices = station.notices(data=data)
    published = station.publish_and_announce(notices)
    acts = station.history({site: state.site for site, state in published.items()})
    page = handover_html(station.run.study.title, notices, published, acts)
    if out:
        write_output(out, page, is_handover)
    else:
        sys.stdout.write(page)

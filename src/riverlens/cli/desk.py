"""`riverlens desk`."""

import getpass
from typing import Annotated

import typer

from riverlens.cli.options import LogFile, RunFolder
from riverlens.errors import InputError, NoForecastError, suggest


def desk(
    run: RunFolder,
    action: Annotated[str, typer.Argument(metavar="set", help="Set the warning in force.")],
    level: Annotated[str, typer.Argument(metavar="LEVEL", help='A level, or "none" to clear.')],
    site: Annotated[str | None, typer.Option(metavar="ID", help="The site, in a basin.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who decides. Default: your account.")
    ] = None,
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the message.")] = "",
    log: LogFile = None,
) -> None:
    """Set or clear a warning by hand, and tell the recipients."""
    from riverlens.api import load_for_duty
    from riverlens.basin.result import BasinRun
    from riverlens.issuing import Forecast, NoForecast
    from riverlens.storage.amendments import usual_log
    from riverlens.storage.ledger import Ledger
    from riverlens.storage.site_keys import ONE_RIVER, site_keys
    from riverlens.warning_state import Decided, Level
    from riverlens.workflow.publishing import announce, publish

    if action != "set":
        raise InputError(f'"{action}" is no action. {suggest(action, ["set"])}')
    loaded = load_for_duty(run)
    if isinstance(loaded, BasinRun):
        if site not in (sites := loaded.sound_runs()):
            raise InputError(f"Name a site with --site. {suggest(site or '', sites)}")
        loaded = sites[site]
    levels = loaded.study.target.levels
    if level not in levels and level != "none":
        raise InputError(f'"{level}" is no level. {suggest(level, [*levels, "none"])}')
    ledger = Ledger(log or loaded.study.duty.log or usual_log(run))
    if not (ledger.log.exists() or ledger.read()):
        raise InputError(f"{ledger.log} is not there. Name the log of the warning with --log.")
    notice: Forecast | NoForecast
    try:
        notice = loaded.forecast()
    except (InputError, NoForecastError) as error:
        notice = loaded.no_forecast(str(error))
    wanted = Level(levels[level], level) if level in levels else None
    notices = {site_keys(loaded.study, loaded.amendment, ledger.log)[ONE_RIVER]: notice}
    (published,) = publish(ledger, notices, Decided(wanted, by or getpass.getuser(), why)).values()
    if (in_force := published.warning.level) == wanted or in_force is None:
        print(f"In force at {notice.title}: {level}.")
    else:
        print(f"In force at {notice.title}: {in_force.name}, since the forecast calls for it.")
    announce(ledger, notices)

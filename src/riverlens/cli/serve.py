"""`riverlens serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riverlens.cli.options import LogFile
from riverlens.errors import InputError


def serve(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="The folders of rivers or basins.")
    ],
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Hold the clock at this past time.")
    ] = None,
    play: Annotated[
        bool,
        Option("--play", help="Move on a step every 2 s, from --at or else a test flood."),
    ] = False,
    log: LogFile = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that a proxy passes on. May be repeated."),
    ] = None,
    desk: Annotated[
        bool, Option("--desk", help="Let whoever has the printed token act on the page.")
    ] = False,
    user_header: Annotated[
        str | None,
        Option(metavar="NAME", help="Instead, whoever a proxy names in this header may act."),
    ] = None,
) -> None:
    """Show a live page, forecast whenever data arrive, and send messages on change."""
    from riverlens.common.extras import require_extra

    if log and (at or play):
        raise InputError("A past time is not logged. Leave out --log.")
    require_extra("serve", "riverlens serve")
    from riverlens.serving import server
    from riverlens.serving.snapshot import ServeOptions

    options = ServeOptions(tuple(runs), at, play, log, desk or bool(user_header), user_header)
    server.serve(options, host, port, allow_host or ())

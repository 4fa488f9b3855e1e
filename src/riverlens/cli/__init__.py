"""Arguments, progress and exit status. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from riverlens.cli import check, desk, forecast, init, radar, reviewing, running, serve
from riverlens.cli.options import tell
from riverlens.errors import InputError, NoForecastError, is_out_of_memory

INTERRUPTED = 130

app = typer.Typer(
    help="Forecast river floods from gauges and radar, and say why.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    running.demo,
    init.init,
    check.check,
    running.run,
    running.report,
    forecast.forecast,
    serve.serve,
    desk.desk,
    reviewing.explain,
    reviewing.verify,
    reviewing.replay,
    reviewing.compare,
    radar.radar,
):
    # At the desk, a change of "-20%" is a word, and no option.
    app.command(context_settings={"ignore_unknown_options": command is desk.desk})(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"riverlens {version('riverlens')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """The options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 2 the input is wrong, 3 no forecast could be issued, 130 Ctrl-C."""
    logging.basicConfig(format="Warning: %(message)s", level=logging.WARNING, force=True)
    logging.root.handlers[0].addFilter(lambda record: not getattr(record, "held", False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack the letters of a gauge's name.
        sys.stdout.reconfigure(encoding="utf-8")
    is_own_process = arguments is None
    if is_own_process:
        _set_up_process()
    try:
        try:
            app(arguments, prog_name="riverlens")
        finally:
            sys.stdout.flush()  # At exit, a failure to do so could no longer be reported.
    except SystemExit as stop:
        if stop.code == INTERRUPTED and is_own_process:
            # A usual exit would wait for the threads, and a kernel cannot be interrupted.
            os._exit(INTERRUPTED)
        raise
    except InputError as error:
        tell(f"Error: {error}")
    except NoForecastError as error:
        tell(f"No forecast, which does not mean no flood: {error}")
        sys.exit(3)
    except (OSError, MemoryError, ImportError, RuntimeError) as error:
        if is_out_of_memory(error):
            tell("Error: There is too little memory. Free some, and repeat the command.")
            sys.exit(2)
        from riverlens.common.files import is_full_disk

        if not (isinstance(error, OSError) and is_full_disk(error)):
            raise
        tell(
            f"Error: {error.filename or 'The output or a temporary file'} could not be written: "
            f"{error.strerror}. Free some space, and repeat the command."
        )
        if is_own_process:
            os._exit(2)  # A usual exit would try the output again.
    sys.exit(2)


def _set_up_process() -> None:
    # Imports make many objects and little garbage. Searching it, then and at exit, would take
    # a fifth of a forecast's time, and a forecast ends too soon to need it at all.
    gc.set_threshold(0 if sys.argv[1:2] in (["forecast"], ["explain"]) else 100_000)
    atexit.register(gc.freeze)
    raw = getattr(sys.stdout, "buffer", None)
    if isinstance(raw, io.RawIOBase):
        # With PYTHONUNBUFFERED, a full disk would cut the output short without an error.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", line_buffering=True)

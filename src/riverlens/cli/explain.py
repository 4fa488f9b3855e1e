"""`riverlens explain`."""

import sys
from typing import Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, RunFolder, known_format
from riverlens.errors import NoForecastError


def explain(
    run: RunFolder,
    at: At = None,
    data: DataFolder = None,
    ignore: Ignore = None,
    format: Annotated[str, typer.Option(help="table, or json for every feature.")] = "table",
) -> None:
    """Say why the model forecast what it did at one time: each input's share in it."""
    from riverlens.api import load_for_duty
    from riverlens.basin.result import BasinRun
    from riverlens.exports.explanation import EXPLANATION_FORMATS, site_explanations
    from riverlens.issuing import NoForecast

    format, loaded = known_format(format, EXPLANATION_FORMATS), load_for_duty(run)
    if not isinstance(loaded, BasinRun):
        explanation = loaded.explain(at, data=data, ignore=ignore or ())
        sys.stdout.write(EXPLANATION_FORMATS[format](explanation))
        return
    sites = loaded.explain(at, data=data, ignore=ignore or ())
    sys.stdout.write(site_explanations(sites, format))
    if all(isinstance(one, NoForecast) for one in sites.values()):
        raise NoForecastError("no site has one.")

"""`riverlens check`: say what was read."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from riverlens.common.words import printable
from riverlens.errors import InputError

if TYPE_CHECKING:
    from riverlens.records import Records


def check(
    study: Annotated[Path, Argument(help="The study file.")],
    export: Annotated[
        Path | None, Option(help="Write the series, as they were read, to this CSV file.")
    ] = None,
) -> None:
    """Say what was read: period, step, gaps, suspect values and lags."""
    from riverlens.basin.checking import BasinCheck
    from riverlens.cli.outputs import refuse_inputs
    from riverlens.radar.reading import read_study
    from riverlens.regional.enrolment import region_lines
    from riverlens.study import Study
    from riverlens.workflow.checking import river_paragraphs

    settings = Study.load(study)
    if settings.catchments:
        if export:
            raise InputError(
                f"{settings.source} has many catchments, and --export takes one river. Drop it."
            )
        for line in region_lines(settings, settings.catchments):
            echo(printable(line))
        return
    if export:
        refuse_inputs(export, settings, study, option="--export")
    if settings.sites:
        basin = BasinCheck(settings)
        _echo(basin.paragraphs())
        if failed := [site for site in settings.links if site in basin.failures]:
            raise InputError(
                f"{len(failed)} of {len(settings.sites)} sites cannot be run, and `run` would "
                f"leave them out. The first, {failed[0]}: {basin.failures[failed[0]]}"
            )
    else:
        records = read_study(settings, tries_feeds=True)
        _echo(river_paragraphs(settings, records))
    if export:
        _export(basin.joined() if settings.sites else records, export)
        echo(f"Wrote {export}")


def _echo(paragraphs: Iterable[list[str]]) -> None:
    for lines in paragraphs:
        echo("\n".join(map(printable, lines)) + "\n")


def _export(records: "Records", path: Path) -> None:
    from riverlens.cli.outputs import write_table

    if "time" in records.values:
        raise InputError('The export has a column "time" of its own. Rename [series.time].')
    labels = records.clock.label(records.values.index).rename("time")
    values = records.values
    for name, details in records.details.items():
        few = [detail.key for detail in details.about if detail.kind != "pixel"]
        values = values.join(details.values[few].add_prefix(f"{name}_"), suffixes=("", "_"))
    write_table(path, values.set_axis(labels).reset_index())

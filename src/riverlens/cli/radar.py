"""`riverlens radar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riverlens.cli.options import print_findings


def radar(
    scans: Annotated[
        list[str],
        Argument(
            metavar="SCAN...",
            help="Files, folders, patterns or zip archives: Rainbow, ODIM, GAMIC, CfRadial, "
            "Furuno, DWD DX or RADOLAN.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="FILE.nc", help="The rain grids. A picture goes to FILE.png.")
    ],
    interval: Annotated[
        str | None,
        Option(
            metavar="DURATION",
            help='Sum over this, like "15min". Default: 1h, or less if the scans fill no hour.',
        ),
    ] = None,
    zr: Annotated[
        tuple[float, float],
        Option(metavar="A B", help="Z = A R^B. For intense rain in the Andes: 204 1.57."),
    ] = (200.0, 1.6),
    band: Annotated[
        str | None,
        Option(metavar="X|C|S", help="For attenuation. Default: by the files' wavelength."),
    ] = None,
    cell_size: Annotated[
        float | None, Option(metavar="METRES", help="Default: 50 to 1000, by the range.")
    ] = None,
    min_coverage: Annotated[
        float,
        Option(metavar="SHARE", help="An interval is missing if scans cover less of it."),
    ] = 0.75,
    elevation: Annotated[
        float | None,
        Option(metavar="DEGREES", help="Use the sweep nearest to this. Default: the lowest."),
    ] = None,
    name: Annotated[
        str | None,
        Option("--radar", metavar="NAME", help="Use this radar alone. Default: merge all."),
    ] = None,
    site: Annotated[
        tuple[float, float] | None,
        Option(metavar="LON LAT", help="The radar's position, if its files lack it."),
    ] = None,
) -> None:
    """Turn raw scans into rain grids: clutter, attenuation, Z-R, gridding and sums."""
    from riverlens.cli.progress import show_progress
    from riverlens.radar.scans import scans_to_rain

    summary = scans_to_rain(
        scans,
        out,
        interval=interval,
        zr=zr,
        band=band,
        cell_size=cell_size,
        min_coverage=min_coverage,
        elevation=elevation,
        radar=name,
        site=site,
        progress=show_progress,
    )
    print_findings(summary.findings())
    print(f"\nRain: {summary.out}\nPicture: {summary.picture}")

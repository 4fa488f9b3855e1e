"""`riverlens demo`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.forecast import forecast
from riverlens.cli.run import run
from riverlens.errors import InputError


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put it.")] = Path(
        "riverlens-demo"
    ),
    radar: Annotated[
        bool, typer.Option("--radar", help="Moving storms under a radar, in place of rain gauges.")
    ] = False,
    basin: Annotated[
        bool, typer.Option("--basin", help="Five gauges and a dam, in place of one.")
    ] = False,
) -> None:
    """Simulate a catchment, run its study, and forecast the flood that ends its record."""
    from riverlens.simulator import simulate_basin, simulate_catchment, simulate_radar_catchment

    if radar and basin:
        raise InputError("There is a demo with --radar, and one with --basin. Choose one.")
    simulate = simulate_radar_catchment if radar else simulate_catchment
    catchment = simulate_basin(dam=True) if basin else simulate()
    with tempfile.TemporaryDirectory() as scratch:
        for fresh in catchment.write(scratch).parent.iterdir():
            there = out / fresh.name
            if there.exists() and (not there.is_file() or there.read_bytes() != fresh.read_bytes()):
                raise InputError(
                    f"{there} is not the demo's own. Choose another folder with --out."
                )
    study = catchment.write(out)
    print(
        f"Wrote a simulated {'basin' if basin else 'catchment'} and {study}. Running it.",
        file=sys.stderr,
    )
    run(study, out / "run")
    print()
    forecast(out / "run")
    if basin:
        command = f"riverlens serve {out / 'run'} --play"
        print(f"\nTo see a flood pass: {command}", file=sys.stderr)
        print(f"To work it at the desk, which sends nothing: {command} --desk", file=sys.stderr)

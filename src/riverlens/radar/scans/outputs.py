"""Where the results may go."""

from pathlib import Path

from riverlens.errors import InputError
from riverlens.radar.scans.picture import is_our_picture
from riverlens.radar.scans.writing import is_our_output


def check_outputs(out: Path, picture: Path) -> None:
    """Only an earlier result is replaced. A shell turns `--out *.nc` into a scan's name."""
    if out.is_dir() or out.suffix.lower() not in (".nc", ".nc4"):
        raise InputError(f"--out {out} is no name for a NetCDF file. Use one like rain.nc.")
    for path, is_ours in ((out, is_our_output), (picture, is_our_picture)):
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise InputError(
                f"{path} is no earlier result of this command, and would be replaced. "
                "Move it, or choose another --out."
            )


def without_output(files: list[Path], out: Path) -> list[Path]:
    """An earlier result may lie in the scans' folder."""
    return [file for file in files if not file.samefile(out)] if out.exists() else files

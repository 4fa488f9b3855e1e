"""Where the results may go."""

from pathlib import Path

from riverlens.errors import InputError
from riverlens.radar.scans.reading import Scan, survey
from riverlens.radar.scans.sources import Source
from riverlens.radar.scans.writing import is_our_output


def without_outputs(files: list[Path], out: Path, picture: Path) -> list[Path]:
    """The files, less the results of an earlier run in their folder. No scan is ever replaced."""
    if out.is_dir() or out.suffix.lower() not in (".nc", ".nc4"):
        raise InputError(f"--out {out} is no name for a NetCDF file. Use one like rain.nc.")
    if picture.is_dir():
        raise InputError(f"The picture goes to {picture}, which is a folder. Choose another --out.")
    for path in (out, picture):
        if not path.exists():
            continue
        others = [file for file in files if not file.samefile(path)]
        is_result = is_our_output(out)
        # A shell turns `--out *.nc` into the first scan's name, so that one is not among the files.
        found = survey(Source(path), None)
        if (
            isinstance(found, Scan)
            or found.is_sound
            or (len(others) < len(files) and not is_result)
        ):
            raise InputError(f"{path} is an input, and would be replaced. Choose another --out.")
        files = others
    return files

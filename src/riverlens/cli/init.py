"""`riverlens init`: draft a study from files."""

import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from riverlens.errors import InputError


def init(
    files: Annotated[
        list[Path],
        Argument(help="Records of flow and rain; grids and an outline; a table of sites."),
    ],
    out: Annotated[Path, Option(help="The study file to write.")] = Path("study.toml"),
) -> None:
    """Look at the files and write a commented study to edit."""
    from riverlens.basin.drafting import draft_basin, site_table
    from riverlens.common.files import write_atomically
    from riverlens.radar.drafting import draft_radar
    from riverlens.radar.reading import read_study
    from riverlens.records.drafting import draft_study, named_files
    from riverlens.study import Study

    if out.exists() or out.is_symlink():
        raise InputError(f"{out} is already there. Move it, or name another file with --out.")
    # Windows' shells leave globs to the program.
    paths = named_files(files)
    if table := next(filter(None, map(site_table, paths)), None):
        text = draft_basin(table, [path for path in paths if path != table.path], out.parent)
        study = Study.from_dict(tomllib.loads(text), out.parent, str(table.path))
        write_atomically(out, text)
        echo(f"Wrote {out} with {len(study.sites)} sites and {len(study.series)} series.")
        echo(f"Check the lines marked GUESS, then run: riverlens check {out}")
        return
    radar, records = draft_radar(paths, out.parent)
    write_atomically(out, draft_study(records, out.parent) + radar)
    study = Study.load(out)
    parts = f"{len(study.series)} series{' and a radar' if study.radar else ''}"
    echo(f"Wrote {out} with {parts}, to forecast {study.target.series}.")
    echo(f"Check the lines marked GUESS, then run: riverlens check {out}")
    try:
        read_study(study)
    except InputError as error:
        echo(f"One thing needs your answer first. {error}", err=True)

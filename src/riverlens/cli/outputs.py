"""Files that a command writes where it is told to, at no cost to one of the user's own."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from riverlens.common.files import csv_text, drafted, kept_names, writing
from riverlens.errors import InputError
from riverlens.radar.reading import study_files
from riverlens.study import Study

log = logging.getLogger(__name__)

# Tells a command's earlier output by its first lines.
Recognise = Callable[[str], bool]

_OPENING_BYTES = 100_000


def is_foreign(path: Path, is_own: Recognise) -> bool:
    """Whether a file is there that holds something else than the command's earlier output."""
    with writing(path):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES).decode(errors="replace")
    return bool(opening.strip()) and not is_own(opening)


def refuse_inputs(path: Path, study: Study, *more: Path | None, option: str = "--out") -> None:
    """Refuse an output that would replace a file of the study, or any of `more`."""
    duty = study.duty
    refuse_needed(path, duty.log, duty.ignore_file, *more, *study_files(study), option=option)


def refuse_needed(path: Path, *needed: Path | None, option: str = "--out") -> None:
    """Refuse an output that is one of the `needed` files, or lies in one of those folders."""
    place = Path(os.path.realpath(path))
    with writing(path):
        for other in filter(None, needed):
            # A file system may ignore case.
            is_same = place.exists() and other.exists() and place.samefile(other)
            if is_same or place.is_relative_to(os.path.realpath(other)):
                raise InputError(
                    f"{path} belongs to the study, its run or its log, and would be replaced. "
                    f"Give {option} another name."
                )


def write_output(path: Path, text: str, is_own: Recognise) -> None:
    """Replace the file whole. One that is not an earlier output is kept under another name."""
    with drafted(path) as draft:
        draft.write_bytes(text.encode())
        if is_foreign(path, is_own):
            place = path.resolve()
            kept = place.rename(next(p for p in kept_names(place) if not os.path.lexists(p)))
            log.warning("%s held something else, which is kept as %s.", path, kept.name)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a table as CSV. An earlier output is known by its header."""
    header = csv_text(table.iloc[:0])
    write_output(path, csv_text(table), lambda opening: opening.startswith(header))

"""Text in and out of files, so that a failure loses nothing and users' text stays text."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import pandas as pd

from riverlens.clock import iso_times
from riverlens.errors import InputError

# A spreadsheet runs a cell that starts with one of these. An apostrophe in front stops it.
_FORMULA_START = r"^('*[=+\-@\t\r])"


def read_text(path: Path, largest_bytes: int) -> str:
    """A small file that a person has typed, in whichever encoding their editor chose."""
    try:
        with path.open("rb") as file:
            content = file.read(largest_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > largest_bytes:
        raise InputError(f"{path} is over the limit of {largest_bytes:,} bytes. Check the path.")
    if (text := charset_normalizer.from_bytes(content).best()) is None:
        raise InputError(f"{path} is not text. Check the path, or save it as UTF-8.")
    return str(text)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into one message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. "
            "Free some space, close the program that holds it, or choose another place."
        ) from None


def write_durably(path: Path, content: bytes) -> None:
    """Write through to the disk, so that a rename after it cannot outrun the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, text: str) -> None:
    """Replace the file whole, or not at all."""
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex}.part"
    with writing(path):
        try:
            write_durably(draft, text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def csv_text(table: pd.DataFrame) -> str:
    """A table as CSV, with ISO times and with no cell that a spreadsheet would run."""
    cells = table.set_axis(_defuse(table.columns.astype(str)), axis="columns")
    for name, column in cells.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            cells[name] = iso_times(pd.DatetimeIndex(column))
        elif pd.api.types.is_string_dtype(column.dtype):
            cells[name] = _defuse(column.astype("str"))
    return cells.to_csv(index=False, lineterminator="\n")


def _defuse(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    return text.str.replace(_FORMULA_START, r"'\1", regex=True)


def restore_text(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Undo the apostrophe that `csv_text` puts before text that looks like a formula."""
    return text.str.replace("^'" + _FORMULA_START[1:], r"\1", regex=True)

"""Text in and out of files, so that a failure loses nothing and users' text stays text."""

import errno
import glob
import itertools
import os
import re
import shutil
import sys
import time
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverlens.clock import iso_times
from riverlens.errors import InputError

_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
# What pandas 3 calls "str". Before 3, that name gives Python objects, and turns NaN into "nan".
TEXT = pd.StringDtype("pyarrow", float("nan")) if _PANDAS >= (2, 3) else "string[pyarrow_numpy]"

# A spreadsheet runs a cell that starts with one of these. An apostrophe in front stops it.
_FORMULA_START = r"^('*[=+\-@\t\r])"
# All but letters, digits, "_" and "-"; and the first letter of a name that Windows reserves.
_UNSAFE = re.compile(r"[^\w-]|^(?=(?:con|prn|aux|nul|com\w|lpt\w)$).", re.IGNORECASE)
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_PAUSE_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2) if sys.platform == "win32" else ()


def read_text(path: Path, largest_bytes: int) -> str:
    """A small file that a person has typed."""
    try:
        with path.open("rb") as file:
            content = file.read(largest_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > largest_bytes:
        raise InputError(f"{path} is over the limit of {largest_bytes:,} bytes. Check the path.")
    return decode(content, str(path))


def decode(content: bytes, source: str, encoding: str | None = None) -> str:
    """Bytes as text: in the encoding named, else as Unicode if they are, else Western European."""
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS,
        # Too few letters tell code pages apart, so none are scored: the first that fits is used.
        steps=1,
        chunk_size=1,
        threshold=10,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            f"{source} is not text in {encoding or 'a usual encoding'}. Save it as UTF-8"
            + (", or correct the encoding of its series." if encoding else ".")
        )
    return str(match).lstrip("\ufeff")


def file_stamps(paths: Iterable[Path]) -> list[object]:
    """A mark of each file that is there, which changes when the file does."""
    stamps: list[object] = []
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            found = path.stat()
            stamps.append((path, found.st_ino, found.st_mtime_ns, found.st_size))
    return stamps


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into one message."""
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise InputError(
            f"{path} could not be written: a file stands where it needs a folder. "
            "Choose another place."
        ) from None
    except (OSError, RuntimeError) as error:
        # NetCDF reports a full disk as a RuntimeError.
        if not (isinstance(error, OSError) or str(error).startswith("NetCDF")):
            raise
        raise InputError(
            f"{path} could not be written: {getattr(error, 'strerror', None) or error}. "
            "Free some space, close the program that holds it, or choose another place."
        ) from None


def write_durably(path: Path, content: bytes) -> None:
    """Write through to the disk, so that a rename after it cannot outrun the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def patiently(rename: Callable[[Path], object], target: Path) -> None:
    """Windows renames nothing that a reader or a virus scanner has open, so wait for them."""
    for pause in _PAUSE_SECONDS:
        with suppress(PermissionError):
            rename(target)
            return
        time.sleep(pause)
    rename(target)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path to write to, whose content replaces `path` if the block ends well.

    A link stays a link, and a file keeps its permissions, so that its readers still find it.
    """
    place = Path(os.path.realpath(path))
    draft = place.parent / f".{place.name}.{uuid.uuid4().hex}.part"
    with writing(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder, a pipe or a device. Give the name of a file.")
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(place, draft)
            patiently(draft.replace, place)
        finally:
            draft.unlink(missing_ok=True)


def clear_drafts(path: Path) -> None:
    """Remove what killed writers have left of a file. Only its sole writer may."""
    place = Path(os.path.realpath(path))
    for draft in place.parent.glob(f".{glob.escape(place.name)}.{'[0-9a-f]' * 32}.part"):
        with suppress(OSError):
            draft.unlink()


def kept_names(path: Path) -> Iterator[Path]:
    """Names for a file of the user's that has to make way."""
    return (path.with_name(f"{path.stem}.kept-{n}{path.suffix}") for n in itertools.count(1))


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file whole, or not at all."""
    with drafted(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def csv_text(table: pd.DataFrame) -> str:
    """A table as CSV, with ISO times and with no cell that a spreadsheet would run."""
    # Arrow spells numbers several times faster than pandas does, and as exactly.
    columns = [_cells(column) for _, column in table.items()]
    header = ",".join(_quoted(_defused(name)) for name in table.columns.astype(TEXT).fillna(""))
    if len(columns) < 2:
        # A reader would skip a line with nothing on it.
        lines = [cell or '""' for cells in columns for cell in cells.to_pylist()]
    else:
        lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace").to_pylist()
    return "\n".join([header, *lines, ""])


def _cells(column: pd.Series) -> pa.Array:
    dtype = column.dtype
    if isinstance(dtype, pd.DatetimeTZDtype):
        return iso_times(pd.DatetimeIndex(column))
    if dtype.kind in "iuf":
        text = pa.array(column, from_pandas=True).cast(pa.string())
        if dtype.kind != "f":
            return text
        # A column of whole floats must not read back as integers.
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        whole = pc.binary_join_element_wise(text.filter(is_whole), ".0", "")
        return pc.replace_with_mask(text, is_whole, whole) if len(whole) else text
    codes, distinct = pd.factorize(column.astype(TEXT))
    texts = distinct.tolist() if dtype.kind in "mMb" else map(_defused, distinct.tolist())
    return pa.array(map(_quoted, texts), pa.string()).take(pa.array(codes, mask=codes < 0))


def _defused(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA_START, text) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def restore_text(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Undo the apostrophe that `csv_text` puts before text that looks like a formula."""
    return text.str.replace("^'" + _FORMULA_START[1:], r"\1", regex=True)


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """For each of users' names, one that any system takes for a file, and no two alike in case."""
    safe: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for name in names:
        stem = _UNSAFE.sub(lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), name)
        stem = stem[:60] or "%"
        taken[key := unicodedata.normalize("NFKD", stem).casefold()] += 1
        safe[name] = stem if taken[key] == 1 else f"{stem}~{taken[key]}"
    return safe

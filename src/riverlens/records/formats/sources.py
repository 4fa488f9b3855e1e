"""From the paths in a study to bytes: globs, a folder of newer files, and archives."""

import bz2
import fnmatch
import glob
import gzip
import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from types import ModuleType

from riverlens.errors import InputError, suggest
from riverlens.records.limits import LARGEST_FILE_BYTES, LARGEST_UNPACKED_BYTES, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.tables.table import Content, parsing

_NOT_DATA = re.compile(r"(?i)__MACOSX/.*|(?:.*/)?(?:\.|readme|licen[cs]e).*|.*\.(?:html?|pdf|md)")


def matching_files(pattern: Path) -> list[Path]:
    """The file itself, or else those that the glob matches. Brackets are part of a name."""
    try:
        if pattern.is_file():
            return [pattern]
    except OSError:
        return []
    names = glob.glob(str(pattern).replace("[", "[[]"), recursive=True)  # noqa: PTH207
    return sorted(path for path in map(Path, names) if path.is_file())


def newer_files(patterns: Sequence[Path], folder: Path) -> list[Path]:
    """The files in a folder that have the same names as a series' own."""
    return [path for pattern in patterns for path in matching_files(folder / pattern.name)]


def series_files(name: str, patterns: Sequence[Path], folder: Path | None = None) -> list[Path]:
    """A series' files, in the order given. One in `folder` takes the place of its namesake."""
    paths: list[Path] = []
    for pattern in patterns:
        newer = newer_files([pattern], folder) if folder else []
        replaced = {path.name for path in newer}
        found = [path for path in matching_files(pattern) if path.name not in replaced] + newer
        # With newer files at hand, an archive that has been moved away is not needed.
        if not found and not (folder and newer_files(patterns, folder)):
            near = suggest(pattern.name, (p.name for p in matching_files(pattern.parent / "*")))
            raise InputError(
                f"[series.{name}] file: {pattern} is not there. "
                + (near if near.startswith("Did") else "Paths are relative to the study file.")
            )
        paths += found
    return list(dict.fromkeys(paths))


def is_zip(content: Content) -> bool:
    return content.data.startswith(b"PK\x03\x04")


def is_zipped_workbook(content: Content) -> bool:
    if not is_zip(content):
        return False
    with (
        parsing(content.source, "a zip archive"),
        zipfile.ZipFile(io.BytesIO(content.data)) as file,
    ):
        return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(file.namelist()))


def refuse_large_archive(members: Sequence[zipfile.ZipInfo], source: str) -> None:
    size = sum(member.file_size for member in members)
    refuse_above(LARGEST_UNPACKED_BYTES, size, source, "bytes when unpacked")


def load(path: Path) -> Content:
    try:
        refuse_above(LARGEST_FILE_BYTES, path.stat().st_size, str(path), "bytes")
        return Content(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def unpacked(content: Content, request: Request) -> Content:
    """The content itself, or what it holds if it is an archive, in the series' encoding."""
    if content.data.startswith(b"\x1f\x8b"):
        content = _decompressed(content, gzip)
    elif re.match(rb"BZh\d1AY&SY", content.data):
        content = _decompressed(content, bz2)
    elif is_zip(content) and not is_zipped_workbook(content):
        content = _unzip(content, request)
    return replace(content, encoding=request.settings.encoding)


def _decompressed(content: Content, codec: ModuleType) -> Content:
    with parsing(content.source, codec.__name__), codec.open(io.BytesIO(content.data)) as file:
        # A declared size can be wrong, so it is measured before anything is held.
        size = file.seek(LARGEST_UNPACKED_BYTES + 1)
        refuse_above(LARGEST_UNPACKED_BYTES, size, content.source, "bytes or more when unpacked")
        file.seek(0)
        return Content(content.source, file.read())


def _unzip(content: Content, request: Request) -> Content:
    with (
        parsing(content.source, "a zip archive"),
        zipfile.ZipFile(io.BytesIO(content.data)) as file,
    ):
        names = [member.filename for member in file.infolist() if not member.is_dir()]
        name = _choose_member(names, content.source, request)
        member = file.getinfo(name)
        refuse_large_archive([member], content.source)
        with file.open(member) as packed:
            return Content(f"{content.source}/{name}", packed.read(member.file_size))


def _choose_member(names: list[str], source: str, request: Request) -> str:
    def matching(pattern: str) -> list[str]:
        return [n for n in names if n == pattern or fnmatch.fnmatch(PurePosixPath(n).name, pattern)]

    if wanted := request.settings.member:
        if not (chosen := matching(wanted)):
            raise InputError(f"{source} holds no {quoted(wanted)}. {suggest(wanted, names)}")
    else:
        # The DWD packs its one table, the "produkt", among a dozen files of metadata.
        chosen = matching("produkt_*") or [n for n in names if not _NOT_DATA.fullmatch(n)]
    if not chosen:
        raise InputError(f"{source} holds no table. Check that it is the right file.")
    if len(chosen) > 1:
        fault = f"{source} holds several files: {', '.join(map(quoted, chosen[:10]))}."
        raise request.refusal(fault, f"member = {quoted(chosen[0])} (or another)")
    return chosen[0]

"""Replace a run folder whole or not at all, one writer at a time, keeping the user's files.

The work is done in `.RUN.riverlens`, beside RUN. The new run is written to `new`. Then RUN becomes
`old`, `new` becomes RUN, and `old` becomes `trash`. Each of these steps is one rename, so whatever
a kill leaves behind says how far it got.
"""

import filecmp
import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from riverlens.common.files import kept_names, patiently, write_durably, writing
from riverlens.common.locking import HeldError, locked, sole_writer, work_folder
from riverlens.errors import InputError
from riverlens.storage.manifest import MANIFEST, is_run, manifest_or_blank, refuse_newer

log = logging.getLogger(__name__)

Files = Iterable[tuple[Path, bytes]]

_claimed: ContextVar[frozenset[Path]] = ContextVar("claimed", default=frozenset())


@contextmanager
def claiming(folder: Path) -> Iterator[Path]:
    """Be the only writer of a run folder, once it is checked and mended. Gives the work folder."""
    work = work_folder(folder)
    _check_destination(folder)
    if work in _claimed.get():
        yield work
        return
    with sole_writer(folder), ExitStack() as stack:
        with writing(folder):
            _tidy(folder.resolve(), work)
        stack.callback(_claimed.reset, _claimed.set(_claimed.get() | {work}))
        yield work


def _check_destination(folder: Path) -> None:
    """Refuse, before any work, a place where saving would fail or could harm something else."""
    with writing(folder):
        if work_folder(folder).is_symlink():
            raise InputError(f"{work_folder(folder)} is a link, where riverlens works. Remove it.")
        if not os.path.lexists(folder):
            return
        if not folder.is_dir() or (any(folder.iterdir()) and not is_run(folder)):
            raise InputError(
                f"{folder} holds something other than a run, which saving would replace. "
                "Choose a new or empty folder."
            )
        refuse_newer(folder, "Upgrade riverlens to replace it, or choose another folder.")
        if Path.cwd().is_relative_to(folder.resolve()):
            raise InputError(
                f"{folder} is replaced as a whole, and you are working inside it. "
                "Move to the folder above, or choose another."
            )
        if os.path.ismount(folder.resolve()):
            raise InputError(
                f"{folder} is the top of a disk, which cannot be replaced. Choose a folder in it."
            )


def replace_folder(folder: Path, files: Files) -> None:
    """Write the files beside a folder, and swap them in with the user's own files kept."""
    with claiming(folder) as work, writing(folder):
        place = folder.resolve()
        new = work / "new"
        try:
            for path, content in files:
                write_durably(new / path, content)
            if place.exists():
                shutil.copymode(place, new)
            if is_run(place):
                _keep_users_files(place, new)
                patiently(place.rename, work / "old")
            elif place.exists():
                place.rmdir()
            patiently(new.rename, place)
        except BaseException:
            _tidy(place, work)
            raise
        # The run is saved. What cannot be cleared now is left for the next one.
        with suppress(OSError):
            _tidy(place, work)


def recover(folder: Path) -> None:
    """For a reader that finds no run: wait out a swap, or undo one that was killed halfway."""
    work = work_folder(folder)
    for _ in range(50):
        if not os.path.lexists(work / "old") or is_run(folder):
            return
        try:
            with writing(folder), locked(work / "lock"):
                _tidy(folder.resolve(), work)
        except HeldError:
            time.sleep(0.1)


def _tidy(place: Path, work: Path) -> None:
    """Undo a swap that did not get as far as the new run, or finish one that did."""
    old = work / "old"
    trash = work / "trash"
    shutil.rmtree(trash, ignore_errors=True)
    if old.is_dir() and is_run(place):
        _keep_users_files(old, place)  # Again, for any that were saved during the swap.
        patiently(old.rename, trash)
    elif old.is_dir():
        if place.exists() and any(place.iterdir()):
            raise InputError(
                f"{old} holds the run that was in {place} when a save was stopped, and {place} "
                "now holds something else. Move one of the two elsewhere."
            )
        with suppress(FileNotFoundError):
            place.rmdir()
        patiently(old.rename, place)
    for leftover in (work / "new", trash):
        shutil.rmtree(leftover, ignore_errors=True)
    if (work / "new").exists():
        raise InputError(f"{work / 'new'} is left from a save that was stopped. Delete it.")


def _keep_users_files(earlier: Path, later: Path) -> None:
    """Give the later folder all in the earlier one that riverlens did not write."""
    manifest = manifest_or_blank(earlier)
    own_folders = {up for path in (MANIFEST, *map(Path, manifest.outputs)) for up in path.parents}

    def keep(inside: Path, there: Path) -> None:
        for entry in sorted((earlier / inside).iterdir()):
            path = inside / entry.name
            is_folder = entry.is_dir() and not entry.is_symlink()
            if not entry.is_symlink() and manifest.wrote(earlier, path):
                continue
            target = _free_name(entry, there / entry.name)
            if is_folder and path in own_folders and is_run(entry):
                _keep_users_files(entry, target)  # A catchment's run may be newer than the region.
            elif is_folder:
                if path not in own_folders:
                    target.mkdir(parents=True, exist_ok=True)
                keep(path, target)
            elif not os.path.lexists(target):
                _link_or_copy(entry, target)
                if target.name != entry.name:
                    log.warning(
                        "%s is not as riverlens wrote it. It is kept as %s.", path, target.name
                    )

    keep(Path(), later)


def _free_name(entry: Path, wanted: Path) -> Path:
    """The wanted path, or the first like it that is unused or already holds the same."""
    paths = itertools.chain([wanted], kept_names(wanted))
    return next(path for path in paths if not os.path.lexists(path) or _are_alike(entry, path))


def _are_alike(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    if one.is_dir() or other.is_dir():
        return one.is_dir() and other.is_dir()
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def _link_or_copy(source: Path, target: Path) -> None:
    """Make a hard link if possible: it is free, and stays the file that a program has open."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if source.is_symlink():
            target.symlink_to(source.readlink())
        else:
            target.hardlink_to(source)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)

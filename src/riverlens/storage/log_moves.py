"""Take a run's warnings along when its study names another log."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from riverlens.common.files import write_atomically
from riverlens.common.locking import work_folder
from riverlens.errors import InputError
from riverlens.storage.amendments import top_folder, usual_log
from riverlens.storage.ledger import Ledger
from riverlens.storage.site_keys import seen_from


def follow_move(ledger: Ledger, run: Path) -> None:
    """Copy the run's records from the log that it used last. That one stays as it is."""
    note, top = work_folder(usual_log(run)) / "last-log", top_folder(run)
    log, named = Path(os.path.realpath(ledger.log)), ""
    with suppress(OSError, UnicodeError):
        named = note.read_text(encoding="utf-8")
    if named == (name := seen_from(top, log)):
        return
    if named:
        _copy_records(Ledger(Path(os.path.normpath(top / named))), ledger, top)
    with suppress(OSError, InputError):  # Only this note is lost on a disk that takes none.
        note.parent.mkdir(exist_ok=True)
        write_atomically(note, name)


def _copy_records(former: Ledger, ledger: Ledger, top: Path) -> None:
    home = Path(os.path.realpath(ledger.log)).parent
    with ledger.editing() as records:
        known = {record.key.folder: site for site, record in records.items() if record.key}
        for site, record in former.read().items():
            if record.key is None:
                continue
            folder = Path(os.path.normpath(former.log.parent / record.key.folder))
            key = record.key._replace(folder=seen_from(home, folder))
            here = known.get(key.folder, site)
            is_newer = here not in records or record.revision > records[here].revision
            if folder.is_relative_to(top) and is_newer:
                records[here] = replace(record, key=key)

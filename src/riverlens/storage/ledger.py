"""Each site's warning and waiting messages, which must outlast a failing log.

They are kept in the log, in a spare file beside it, and in memory. The newest copy counts.
"""

import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from riverlens.common.files import write_atomically
from riverlens.common.locking import work_folder
from riverlens.errors import InputError
from riverlens.exports.messages import Message, Standing
from riverlens.exports.wording import Wording
from riverlens.issuing.alerts import Status
from riverlens.storage.amendments import top_folder, usual_log
from riverlens.storage.logbook import has_table, opened
from riverlens.storage.site_keys import SiteKey, seen_from

_LOCK_SECONDS = 30
_COPY_SECONDS = 5
_MEMORY_DISK = Path("/dev/shm")


@dataclass(frozen=True)
class Post:
    """What a recipient was last `told` of a site, and the `message` that waits to say `standing`.

    A newer message replaces it. `reached` has digests of the targets that have taken it already.
    """

    told: Standing = field(default_factory=Standing)
    standing: Standing = field(default_factory=Standing)
    message: Message | None = None
    reached: tuple[str, ...] = ()
    attempts: int = 0


@dataclass(frozen=True)
class LedgerRecord:
    """A site, with its newest CAP message and its `posts` by recipient.

    `approved` has the words in force, if they are not the newest forecast's own.
    `shown` has the code of the draft that each account last saw.
    `outdated` is the code of the words in force, once they are overtaken.
    One without a `key` is about a recipient, whose deliveries have had so many `failures` in a row.
    """

    key: SiteKey | None = None
    status: Status = field(default_factory=Status)
    cap: str = ""
    posts: dict[str, Post] = field(default_factory=dict)
    failures: int = 0
    revision: int = 0
    approved: Wording | None = None
    shown: dict[str, str] = field(default_factory=dict)
    outdated: str = ""


_RECORD = TypeAdapter(LedgerRecord)


def known_sites(records: dict[str, LedgerRecord]) -> dict[str, SiteKey]:
    """Each site's key by its id, without the records that are about recipients."""
    return {site: record.key for site, record in records.items() if record.key}


class Ledger:
    """The records of one log, by id. `faults` has each copy that failed since it was cleared.

    In one that `is_exercise`, past times count as the present, and every change needs approval.
    """

    def __init__(self, log: Path, *, is_exercise: bool = False) -> None:
        self.is_exercise = is_exercise
        self.log = log
        self.folder = work_folder(log)
        self.faults: dict[Path, str] = {}
        # The folder of each site that this process has published, which no other run may take.
        self.claims: dict[str, str] = {}
        self._records: dict[str, LedgerRecord] = {}
        self._turn = threading.Lock()

    def read(self) -> dict[str, LedgerRecord]:
        with self._turn:
            self._pull()
            return dict(self._records)

    @contextmanager
    def editing(self) -> Iterator[dict[str, LedgerRecord]]:
        """The records, to replace some of. Overlapping threads and processes take turns."""
        with self._turn, self.lock("state"):
            revisions = self._pull()
            records = dict(self._records)
            yield records
            for name, record in records.items():
                before = self._records.get(name, LedgerRecord())
                if record != before:
                    revision = max(time.time_ns(), before.revision + 1)
                    self._records[name] = replace(record, revision=revision)
            log, spare, last_resort = self._copies()
            if sum(self._push(path, revisions.get(path, {})) for path in (log, spare)):
                with suppress(OSError):
                    last_resort.unlink()
            else:
                with suppress(OSError):
                    last_resort.parent.mkdir(mode=0o700)
                self._push(last_resort, revisions.get(last_resort, {}))

    @contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        """Whether the lock was free. A disk that takes no lock stops no warning."""
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            is_free = True
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / f"{name}.lock", _LOCK_SECONDS))
            except OSError as error:
                is_free = not isinstance(error, Timeout)
            yield is_free

    def _copies(self) -> tuple[Path, Path, Path]:
        """The log, its spare and, for a full disk, a last resort that lies in memory if it can."""
        name = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:20]
        shared = self.folder
        with suppress(OSError):
            shared = _MEMORY_DISK if _MEMORY_DISK.is_dir() else Path(tempfile.gettempdir())
        return self.log, self.folder / "spare.db", shared / f"riverlens-{_user()}" / f"{name}.db"

    def _is_usable(self, path: Path) -> bool:
        """Whether a copy has not failed, and is not in a folder that another account made."""
        if path in self.faults:
            return False
        with suppress(OSError):
            return path.parent in (self.log.parent, self.folder) or (
                path.parent.lstat().st_uid == _user()
            )
        return False

    def _pull(self) -> dict[Path, dict[str, int]]:
        """Take in what is newer in any copy. Gives the revisions that each has."""
        revisions: dict[Path, dict[str, int]] = {}
        for path in self._copies():
            try:
                if self._is_usable(path) and path.is_file():
                    revisions[path] = self._pull_from(path)
            except (InputError, OSError) as error:
                if path == self.log or "locked" in str(error):
                    self.faults[path] = str(error)
                    continue
                with suppress(OSError):  # A damaged spare is made anew from the other copies.
                    path.unlink()
        return revisions

    def _pull_from(self, path: Path) -> dict[str, int]:
        with opened(path, writes=False, seconds=_COPY_SECONDS) as copy:
            if not has_table(copy, "sites"):
                return {}
            revisions = dict(copy.execute("SELECT id, revision FROM sites"))
            for name, revision in [*revisions.items()]:
                if revision > self._records.get(name, LedgerRecord()).revision:
                    (text,) = copy.execute("SELECT json FROM sites WHERE id = ?", [name]).fetchone()
                    try:
                        self._records[name] = _RECORD.validate_json(text)
                    except ValidationError:
                        del revisions[name]
            return revisions

    def _push(self, path: Path, revisions: dict[str, int]) -> bool:
        """Whether the copy is up to date afterwards."""
        if not self._is_usable(path):
            return False
        rows = [
            (name, record.revision, _RECORD.dump_json(record))
            for name, record in self._records.items()
            if record.revision > revisions.get(name, 0)
        ]
        try:
            if rows:
                with opened(path, writes=True, seconds=_COPY_SECONDS) as copy:
                    copy.executemany("REPLACE INTO sites VALUES (?, ?, ?)", rows)
        except InputError as error:
            self.faults[path] = str(error)
        return path not in self.faults


def follow_move(ledger: Ledger, run: Path) -> None:
    """Take a run's warnings along when its study names another log. The old one stays as it is."""
    note = work_folder(usual_log(run)) / "last-log"
    top = top_folder(run)
    name = seen_from(top, Path(os.path.realpath(ledger.log)))
    named = ""
    with suppress(OSError, UnicodeError):
        named = note.read_text(encoding="utf-8")
    if named == name:
        return
    if named:
        _copy_records(Ledger(Path(os.path.normpath(top / named))), ledger, top)
    with suppress(OSError, InputError):  # Only this note is lost on a disk that takes none.
        note.parent.mkdir(exist_ok=True)
        write_atomically(note, name)


def _copy_records(former: Ledger, ledger: Ledger, top: Path) -> None:
    home = Path(os.path.realpath(ledger.log)).parent
    with ledger.editing() as records:
        known = {key.folder: site for site, key in known_sites(records).items()}
        for site, record in former.read().items():
            if record.key is None:
                continue
            folder = Path(os.path.normpath(former.log.parent / record.key.folder))
            key = record.key._replace(folder=seen_from(home, folder))
            here = known.get(key.folder, site)
            is_newer = here not in records or record.revision > records[here].revision
            if folder.is_relative_to(top) and is_newer:
                records[here] = replace(record, key=key)


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0

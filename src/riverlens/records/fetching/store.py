"""What a source has answered so far, kept as if it were one long file.

Cells are kept as they came, so a corrected unit, zone or rating applies to the whole history.
Each layout has a Parquet file of its rows. That file also holds the layout's newest page, from
which the format's reader learns again what the columns mean.
"""

import hashlib
import io
import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from riverlens.common.files import clear_drafts, kept_names, write_atomically, writing
from riverlens.errors import InputError
from riverlens.records.formats import parse_table
from riverlens.records.request import SECONDS_A_DAY, Request, standard_offset
from riverlens.records.tables.columns import find_column, key_columns, value_columns
from riverlens.records.tables.headings import names_time
from riverlens.records.tables.table import Column, Content, Table, as_text, parsing
from riverlens.records.times.stamps import Stamps
from riverlens.records.times.time_columns import read_times

log = logging.getLogger(__name__)

FETCHED = "fetched"  # As `issue_column`, it gives each forecast the time at which it arrived.

_NO_TIME = np.iinfo(np.int64).min
_STATE = "state.json"
# A gap is asked for again until it has been over for this long.
_GAP_WAIT = 10 * SECONDS_A_DAY
# After so many requests for a gap, it is asked for only once in so many seconds.
_GAP_TRIES = 5
_GAP_PAUSE = 3600


@dataclass
class Coverage:
    """The span that has been asked for and the newest row, in seconds; the files, oldest first.

    `gap` is where the oldest recent hole in the readings begins, which a source may yet fill.
    """

    first: int | None = None
    last: int | None = None
    newest: int | None = None
    layouts: list[str] = field(default_factory=list)
    gap: int | None = None
    gap_asked: int | None = None
    gap_tries: int = 0

    def is_gap_due(self, now: int) -> bool:
        return self.gap_tries < _GAP_TRIES or abs(now - (self.gap_asked or 0)) >= _GAP_PAUSE


_COVERAGE = TypeAdapter(Coverage)


@dataclass(frozen=True)
class AnswerPage:
    """One page of an answer, as it came and as a table."""

    content: bytes
    table: Table


def read_page(content: bytes, source: str, request: Request, now: int) -> AnswerPage | None:
    """None for an answer that is in order, and has no readings."""
    try:
        table = parse_table(Content(source, content), request)
    except InputError:
        if _is_empty(content):
            return None
        raise
    cells = table.cells.drop(list(table.misaligned), errors="ignore")
    # Excel mixes numbers and words in one column, which Parquet cannot hold.
    cells = cells.apply(lambda column: as_text(column) if column.dtype == object else column)
    notes = tuple(note for note in table.notes if "one page of several" not in note)
    table = replace(table, cells=cells, notes=notes, misaligned=(), short_rows=(), as_written=None)
    if request.settings.issue_column == FETCHED:
        cells = cells.copy()
        cells[len(table.columns)] = pd.Timestamp(now, unit="s", tz="UTC").isoformat()
        table = replace(table, columns=(*table.columns, Column(FETCHED)), cells=cells)
    if not (len(cells) or table.time_columns or _has_headings(table.names)):
        raise InputError(f"{source} holds no readings, and no heading of a time.")
    return AnswerPage(content, table) if len(cells) else None


def _has_headings(cells: Sequence[str]) -> bool:
    """A line of error text has none that names a time."""
    return any(names_time(cell.strip(' "')) for cell in cells)


def _is_empty(content: bytes) -> bool:
    """Nothing, headings alone, or a document with an empty list. An error message is none such."""
    text = content.strip()
    if re.search(rb'(?i)<html|exception|"errors?"\s*:\s*(?!null|false|\[\s*\])\S', text):
        return False
    if text[:1] in (b"{", b"["):
        return bool(re.search(rb"\[\s*\]", text)) and text[-1:] in (b"}", b"]")
    rows = [row for row in text.splitlines() if not row.startswith((b"#", b"<"))]
    if not rows:
        return True
    is_heading = all(re.match(rb"\D.*[,;\t]|5s\t", row) for row in rows)
    cells = re.split("[,;\t]", rows[0].decode("utf-8-sig", errors="replace"))
    return len(rows) <= 2 and is_heading and _has_headings(cells)


class UrlStore:
    """The folder of one source. Only the holder of its lock may `add`.

    Rows that a full disk does not take are still given, so that it costs no forecast.
    """

    def __init__(self, folder: Path, source: str) -> None:
        self.folder = folder
        self.source = source
        self._unwritten: dict[str, bytes] = {}
        self._opened: dict[str, tuple[pd.DataFrame, bytes]] = {}

    def coverage(self) -> Coverage:
        """Without the record of it, all is asked for again, and the rows are still there."""
        files = sorted(self.folder.glob("*.parquet"), key=lambda path: path.stat().st_mtime)
        layouts = [*dict.fromkeys([*(path.stem for path in files), *self._unwritten])]
        try:
            found = _COVERAGE.validate_json((self.folder / _STATE).read_bytes())
        except (OSError, ValueError):
            return Coverage(layouts=layouts)
        return found if set(found.layouts) == set(layouts) else Coverage(layouts=layouts)

    def table(self, layout: str, request: Request) -> Table:
        cells, content = self._read(layout)
        page = read_page(content, self.source, request, 0)
        if page is None or len(page.table.columns) != cells.shape[1]:
            raise self._damaged(layout)
        return replace(page.table, cells=cells)

    def mend(self) -> None:
        """Set each damaged file aside for its last version, and have all asked for again."""
        for layout in self.coverage().layouts:
            path = self.folder / f"{layout}.parquet"
            while path.exists():
                try:
                    self._read(layout)
                    break
                except InputError:
                    with writing(path):
                        self._set_aside(path)

    def _set_aside(self, path: Path) -> None:
        path.open("rb").close()  # One that cannot be opened just now may well be sound.
        (self.folder / _STATE).unlink(missing_ok=True)
        kept = next(name for name in kept_names(path.with_suffix(".damaged")) if not name.exists())
        path.replace(kept)
        log.warning("%s was damaged. It is kept as %s, and fetched again.", path, kept.name)
        with suppress(FileNotFoundError):
            path.with_suffix(".last").replace(path)

    def add(
        self, answers: Sequence[Sequence[AnswerPage]], request: Request, asked: Coverage, now: int
    ) -> None:
        """Of rows for one time and station, the latest is kept. An empty cell erases no reading."""
        by_layout: dict[str, list[tuple[int, AnswerPage]]] = {}
        for number, answer in enumerate(answers, 1):
            for page in answer:
                by_layout.setdefault(_layout(page.table), []).append((number, page))
        known = self.coverage()
        now = max(now, known.newest or now)  # The clock may have been set back.
        for layout, pages in sorted(by_layout.items(), key=lambda pair: pair[1][-1][0]):
            newest, gap = self._merge(layout, pages, request, asked.first or now, now)
            known.gap, known.gap_tries = gap, known.gap_tries if gap == known.gap else 0
            known.newest = max(filter(None, (known.newest, newest)), default=None)
            known.layouts = [*(other for other in known.layouts if other != layout), layout]
        known.first = asked.first
        known.last = asked.last
        if asked.gap_asked:
            known.gap_asked = asked.gap_asked
            known.gap_tries = known.gap_tries + 1
        for layout in [*self._unwritten]:
            path = self.folder / f"{layout}.parquet"
            clear_drafts(path)
            with suppress(OSError):  # A service may no longer have what a damaged file held.
                path.with_suffix(".last").unlink(missing_ok=True)
                path.with_suffix(".last").hardlink_to(path)
            write_atomically(path, self._unwritten[layout])
            del self._unwritten[layout]
        clear_drafts(self.folder / _STATE)
        write_atomically(self.folder / _STATE, json.dumps(vars(known)))

    def _merge(
        self,
        layout: str,
        pages: list[tuple[int, AnswerPage]],
        request: Request,
        first: int,
        now: int,
    ) -> tuple[int | None, int | None]:
        """Gives the time of the newest reading, and the start of any gap since the `first`."""
        from pyarrow.parquet import write_table

        is_known = layout in self.coverage().layouts
        latest = pages[-1][1]
        old = self._read(layout)[0] if is_known else latest.table.cells.iloc[:0]
        frames = [old, *(page.table.cells for _, page in pages)]
        answers = np.repeat([0, *(number for number, _ in pages)], list(map(len, frames)))
        cells = _numbered(pd.concat(frames))
        cells, reported = _merged(replace(latest.table, cells=cells), answers, request, now)
        if not cells.equals(old):
            rows = pa.Table.from_pandas(cells.rename(columns=str), preserve_index=False)
            rows = rows.replace_schema_metadata({**rows.schema.metadata, "page": latest.content})
            content = io.BytesIO()
            write_table(rows, content, compression="zstd", write_page_checksum=True)
            self._unwritten[layout] = content.getvalue()
            self._opened.pop(layout, None)
        return _newest_and_gap(reported, first, now)

    def _read(self, layout: str) -> tuple[pd.DataFrame, bytes]:
        from pyarrow.parquet import ParquetFile

        if layout in self._opened:
            return self._opened[layout]
        held = self._unwritten.get(layout)
        place = io.BytesIO(held) if held else self.folder / f"{layout}.parquet"
        try:
            with (
                parsing(layout, "Parquet"),
                ParquetFile(place, page_checksum_verification=True) as file,
            ):
                rows = file.read()
                self._opened[layout] = _numbered(rows.to_pandas()), rows.schema.metadata[b"page"]
                return self._opened[layout]
        except InputError:
            raise self._damaged(layout) from None

    def _damaged(self, layout: str) -> InputError:
        return InputError(
            f"{self.folder / layout}.parquet is damaged. Restore it, or delete it to fetch again."
        )


def _numbered(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.set_axis(range(cells.shape[1]), axis="columns")
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _layout(table: Table) -> str:
    """A name for all that gives cells their meaning. Rows in another unit or zone stay apart."""
    meaning = [replace(column, aliases=()) for column in table.columns], table.conventions
    types = [dtype.kind for dtype in table.cells.dtypes]
    return hashlib.sha256(repr((meaning, types)).encode()).hexdigest()[:16]


def _merged(
    table: Table, answers: np.ndarray, request: Request, now: int
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The rows to keep, oldest first, and when each series has readings, to within a zone's offset.

    `answers` numbers the answer of each row, with 0 for those that were stored.
    """
    settings = request.settings
    named = {"issue_column": settings.issue_column, "member_column": settings.member_column}
    apart = [find_column(table, name, request, key) for key, name in named.items() if name]
    time_columns, stamps = _stamps(table, request, is_forecast=bool(apart))
    usual = standard_offset(settings.timezone or request.timezone)
    offsets = usual if stamps.offsets is None else np.nan_to_num(stamps.offsets, nan=usual)
    is_timed = ~np.isnat(stamps.wall)
    times = np.where(is_timed, stamps.wall.view(np.int64) - np.asarray(offsets, np.int64), _NO_TIME)

    keys = [as_text(table.cells[n]).to_numpy() for n in (*key_columns(table), *apart)]
    stations = _numbered_groups([np.zeros(len(times)), *keys])
    groups = _numbered_groups([stations, times])
    keep = answers == pd.Series(answers).groupby(groups).transform("max").to_numpy()
    # A row with no time, or one in the future, lasts only as long as the service sends it.
    latest = now + max(-usual, 0)  # The format may know its stamps to be in UTC.
    keep &= (answers > 0) | (is_timed & (bool(apart) | (times <= latest)))
    if settings.issue_column == FETCHED and _repeats_last_issue(table, time_columns, answers):
        keep = answers == 0

    order = _oldest_first(answers, times)
    order = order[keep[order]]
    # Where clocks go back, only the order within the day tells the two hours apart.
    is_unique = len(np.unique(groups[order])) == len(order)
    days = stamps.wall.view(np.int64) // SECONDS_A_DAY
    rank = np.where(is_timed, times if is_unique else days, np.iinfo(np.int64).max)
    order = order[np.argsort(rank[order], kind="stable")]

    cells = table.cells.copy()
    reported = []
    # The two hours of a night when clocks go back share their stamps.
    turns = pd.Series(groups).groupby([answers, groups]).cumcount().to_numpy()
    rows = pd.Series(table.every_row)
    columns = [] if apart else value_columns(table, time_columns)
    for column in columns:
        is_filled = table.is_filled(column, table.every_row) & is_timed
        source = rows.where(is_filled).groupby([groups, turns]).ffill()
        cells[column] = cells[column].array[source.fillna(rows).to_numpy(int)]
        read = order[source.notna().to_numpy()[order]]
        reported += [part.to_numpy() for _, part in pd.Series(times[read]).groupby(stations[read])]
    return _numbered(cells.iloc[order]), reported or [times[order][is_timed[order]]]


def _stamps(table: Table, request: Request, is_forecast: bool) -> tuple[tuple[int, ...], Stamps]:
    if is_forecast and not request.settings.time_column:
        valid = [n + 1 for n, name in enumerate(table.names) if "valid" in name.lower()]
        request = request.with_settings(time_column=tuple(valid))
    try:
        return read_times(table, request)
    except InputError:
        # A few days of dates rarely settle whether the day or the month comes first.
        time_format = request.settings.time_format or request.usual_time_format
        return read_times(table, request.with_settings(time_format=time_format))


def _numbered_groups(keys: list[np.ndarray]) -> np.ndarray:
    """For each row, a number that it shares with those that have the same keys."""
    return pd.Series(keys[0]).groupby(keys, sort=False).ngroup().to_numpy()


def _oldest_first(answers: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The rows' positions, turned round within each answer that begins with its newest."""
    order = np.arange(len(times))
    for number in np.unique(answers):
        rows = np.flatnonzero((answers == number) & (times != _NO_TIME))
        if len(rows) and times[rows[0]] > times[rows[-1]]:
            order[rows] = rows[::-1]
    return order


def _newest_and_gap(
    reported: list[np.ndarray], first: int, now: int
) -> tuple[int | None, int | None]:
    """A gap is a wait between readings of over one and a half times the series' usual one."""
    newest, gaps = [], []
    for times in (np.unique(times[times <= now]) for times in reported):
        newest += times[-1:].tolist()
        if len(times) > 1:
            edges = np.r_[min(first, times[0]), times]
            is_gap = np.diff(edges) > 1.5 * np.median(np.diff(times[-100:]))
            gaps += edges[:-1][is_gap & (times > now - _GAP_WAIT)][:1].tolist()
    return max(newest, default=None), min(gaps, default=None)


def _repeats_last_issue(table: Table, time_columns: Sequence[int], answers: np.ndarray) -> bool:
    """Whether a weather service has only said again what it said last time."""
    issued = table.cells[len(table.columns) - 1]
    is_old = answers == 0
    if not is_old.any():
        return False
    # A document has other fields too, such as the time that it took to make.
    said = table.cells[[*time_columns, *(table.values or table.cells.columns[:-1])]]
    last = said[is_old & (issued == issued[is_old].max()).to_numpy()]
    return _numbered(last).equals(_numbered(said[~is_old]))

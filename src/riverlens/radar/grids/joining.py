"""Put the series of a study's radars on the clock of its gauges."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from riverlens.clock import duration_words, format_duration
from riverlens.common.words import number_words
from riverlens.errors import InputError
from riverlens.radar.grids.catalogue import FAR_AHEAD, LONG_AGO, Catalogue, open_catalogue
from riverlens.radar.grids.layout import crs_words
from riverlens.radar.grids.reducing import Reduced, reduce_frames
from riverlens.radar.grids.source import Grids
from riverlens.records import Note, Records
from riverlens.records.limits import MOST_STEPS, refuse_above
from riverlens.records.request import as_duration, as_timestamp
from riverlens.study import Study

_MOST_FAULTS_NAMED = 3
_FEWEST_TO_TELL, _HARDLY_DRY = 48, 0.05  # steps, and a share of the cells with values


class Radars:
    """A study's radars. `end` is the last instant that they or the gauges reach, up to `until`.

    With `live`, a radar that cannot be read is a dead gauge: its series are missing, it has no
    details, and `feed_faults` says why.
    """

    def __init__(
        self,
        study: Study,
        records: Records,
        folder: Path | None,
        until: pd.Timestamp | None,
        live: bool,
    ) -> None:
        self._study = study
        self._records = records
        self._step = records.clock.step
        self._until = until
        self._is_live = live
        self._catalogues = {
            name: open_catalogue(name, radar, records.clock, folder, live)
            for name, radar in study.radar.items()
        }
        ends = [self._last_step(catalogue, until) for catalogue in self._catalogues.values()]
        self.end = max(filter(None, [records.values.index[-1], *ends]))

    def joined(self, since: pd.Timestamp = LONG_AGO) -> Records:
        """The records with every frame from `since` on."""
        records = self._records
        read = {}
        faults = dict(records.feed_faults)
        for name, catalogue in self._catalogues.items():
            try:
                grids = Grids(catalogue, since)
                span = self._span(grids, since)
                read[name] = grids, span, reduce_frames(grids, span)
            except InputError as error:
                if not self._is_live:
                    raise
                faults[name] = str(error)
        start = min([records.values.index[0], *(span[0] for _, span, _ in read.values())])
        index = pd.date_range(start, self.end, freq=self._step, name="time", unit="us")
        values = records.values.reindex(index)
        units = dict(records.units)
        notes = [*records.notes]
        details = {}
        bands = {}
        for name, radar in self._study.radar.items():
            names = [name, *radar.band_names(name)]
            units |= dict.fromkeys(names, "mm")
            if name not in read:
                values[names] = np.nan
                continue
            grids, span, reduced = read[name]
            values[names] = pd.DataFrame(reduced.means, span, names).reindex(index)
            for number, band in enumerate(names[1:]):
                bands[band] = f"band {number + 1} ({grids.bands.words[number]})"
            details[name] = reduced.details
            notes += _notes(name, grids, reduced, span)
            if self._is_live:
                if lost := grids.catalogue.faults_between(span[0], self._until or FAR_AHEAD):
                    faults[name] = lost[0]
            elif since == LONG_AGO:
                self._check_usable(name, grids, values, reduced)
        return replace(
            records,
            values=values,
            units=units,
            notes=tuple(notes),
            details=details,
            bands=bands,
            feed_faults=faults,
        )

    def _on_clock(self, time: pd.Timestamp) -> pd.Timestamp:
        """The last instant of the clock up to a time."""
        origin = self._records.values.index[0]
        return origin + (time - origin) // self._step * self._step

    def _last_step(self, catalogue: Catalogue, until: pd.Timestamp | None) -> pd.Timestamp | None:
        """The last step in which no further frame is due."""
        frames = catalogue.frames(until or FAR_AHEAD, until or FAR_AHEAD)
        frames = frames if until is None else frames[frames.end <= until.timestamp()]
        if frames.empty:
            return None
        due = as_timestamp(frames.end.iloc[-1] + min(frames.interval.iloc[-1], catalogue.step) - 1)
        return self._on_clock(min(due, until or due))

    def _span(self, grids: Grids, since: pd.Timestamp) -> pd.DatetimeIndex:
        if "tracks" in grids.radar.features:
            since -= grids.radar.tracks.window
        ends = grids.catalogue.frames(since, since).end
        first = as_timestamp(ends.iloc[0] - 1) + self._step
        start = min(self._on_clock(max(first, since)), self.end)
        count = (self.end - start) // self._step
        refuse_above(MOST_STEPS, count, f"[{grids.catalogue.table}]", "steps")
        return pd.date_range(start, self.end, freq=self._step, name="time", unit="us")

    def _check_usable(
        self, name: str, grids: Grids, values: pd.DataFrame, reduced: Reduced
    ) -> None:
        target = self._study.target.series
        clock = self._records.clock
        if _leaves_dry_cells_empty(grids, reduced):
            raise InputError(
                f"[radar.{name}] has hardly a dry cell, and too many empty ones in most frames. If "
                'its product leaves cells without rain empty, add empty = "dry"; if it gives '
                "them a code, dry = [CODE]. If neither, lower min_coverage."
            )
        if grids.seems_running():
            raise InputError(
                f"[radar.{name}] rises and rests like a running total. Add cumulative = true (or "
                f"false) to [radar.{name}]."
            )
        if not values[name].count():
            raise InputError(
                f"[radar.{name}] has no usable step: at best {100 * reduced.seen.max():.0f} % of "
                f"the catchment has values, and min_coverage is {grids.radar.min_coverage:g}. "
                "Check its outline, unit, interval, missing, dry and empty, or lower min_coverage."
            )
        first, last = values[name].first_valid_index(), values[name].last_valid_index()
        start, end = values[target].first_valid_index(), values[target].last_valid_index()
        if last < start or first > end:
            raise InputError(
                f"[radar.{name}] runs from {clock.words(first)} to {clock.words(last)}, and the "
                f'target "{target}" from {clock.words(start)} to {clock.words(end)}, so they '
                "never overlap. Check its file and time_format, or remove it."
            )


def _leaves_dry_cells_empty(grids: Grids, reduced: Reduced) -> bool:
    """Whether most steps lack too many cells, and the few that count are hardly ever dry."""
    usable = (reduced.seen >= grids.radar.min_coverage).sum()
    partly_seen = np.count_nonzero(reduced.seen % 1)
    if not 0 < usable < 5 * partly_seen or reduced.dry_share >= _HARDLY_DRY:
        return False
    framed = grids.catalogue.frames(LONG_AGO, FAR_AHEAD).interval.sum() / grids.catalogue.step
    return bool(framed >= _FEWEST_TO_TELL and usable < framed / 2)


def _notes(name: str, grids: Grids, reduced: Reduced, span: pd.DatetimeIndex) -> Iterator[Note]:
    def about(action: Literal["masked", "info"], reason: str, mask: np.ndarray) -> Iterator[Note]:
        if mask.any():
            yield Note(name, action, reason, int(mask.sum()), *span[mask][[0, -1]])

    radar = grids.radar
    clip = grids.clip
    missing = np.isnan(reduced.means[:, 0])
    frames = grids.listed(span[0], span[-1])
    step = as_duration(grids.catalogue.step)
    interval = as_duration(frames.interval.max()) if len(frames) else step
    yield Note(
        name,
        "info",
        f"{clip.basin.inside.sum():,} cells, {number_words(clip.weights.sum())} km2, on a grid in "
        f"{crs_words(clip.crs)}; frames of {duration_words(interval)} in {grids.unit}, stamped in "
        f"{grids.catalogue.zone}",
    )
    yield from (Note(name, "info", remark) for remark in grids.inferred.remarks)
    yield from (Note(name, "suspect", caution) for caution in grids.inferred.cautions)
    if not radar.outline:
        yield Note(name, "suspect", "has no outline, so the whole grid counts as the catchment")
    if clip.covered < 0.99:
        yield Note(name, "suspect", f"the grid covers {100 * clip.covered:.0f} % of the outline")
    if interval > step and grids.amount.per is None:
        yield Note(
            name,
            "suspect",
            f"each total of {duration_words(interval)} is put in the step in which it becomes "
            f'known; step = "{format_duration(interval)}" would avoid that',
        )
    beat = np.minimum(frames.interval, grids.catalogue.step)
    if ((frames.end - int(span[0].timestamp())) % beat).all():
        yield Note(name, "info", "stamped between steps, and counted in the step that ends next")
    if repeats := grids.catalogue.repeats:
        yield Note(
            name,
            "suspect",
            f"a file holds a time twice, first {as_timestamp(min(repeats)):%Y-%m-%d %H:%M} UTC, "
            "and the later frame is used; if its stamps are local time, give its timezone",
            len(repeats),
        )
    faults = list(grids.catalogue.faults.values())
    for fault in faults[:_MOST_FAULTS_NAMED]:
        yield Note(name, "masked", f"one of {len(faults):,} files left out: {fault}", 1)
    yield from about("masked", "too little of the catchment was seen", missing & (reduced.seen > 0))
    partly = ~missing & (reduced.seen < 1)
    yield from about("info", "some cells are missing, and taken to be like the rest", partly)

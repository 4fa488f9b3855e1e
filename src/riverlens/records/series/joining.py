"""Put readings in order of time, within a file and across files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riverlens.records.bundle import ConflictError, RowError
from riverlens.records.formats import era5
from riverlens.records.request import SECONDS_A_DAY, Request, as_timestamp, standard_offset
from riverlens.records.series.converting import naming_series
from riverlens.records.series.readings import Readings
from riverlens.records.units import convert

_MANY_CONFLICTS = 8
_STRAY_GAP = 3650 * SECONDS_A_DAY
MOST_STRAYS = 3


def in_order(readings: Readings, request: Request) -> Readings:
    instants = readings.instants
    if readings.spacing:
        return readings
    if (back := instants[1:] < instants[:-1]).any():
        row = readings.rows[1:][back][0]
        request.note("suspect", f"out of order, first at row {row}; sorted", instants[1:][back])
        readings = readings.take(np.argsort(instants, kind="stable"))
    if len(instants) and readings.instants[-1] - readings.instants[0] > _STRAY_GAP:
        _refuse_stray_year(readings.present(), standard_offset(request.timezone))
    return readings


def _refuse_stray_year(readings: Readings, offset: int) -> None:
    count = len(readings.instants)
    for gap in np.flatnonzero(np.diff(readings.instants) > _STRAY_GAP):
        before = gap + 1
        after = count - gap - 1
        if min(before, after) <= MOST_STRAYS < max(before, after):
            stray, next_to = (gap, gap + 1) if before < after else (gap + 1, gap)
            year, usual = (
                as_timestamp(readings.instants[n] + offset).year for n in (stray, next_to)
            )
            raise RowError(
                f"{readings.source}, row {readings.rows[stray]}: the year {year} is far from the "
                f"others, the nearest of which is {usual}. Correct it, or delete the row.",
                readings.rows[stray],
            )


def without_duplicates(
    readings: Readings, request: Request, sources: np.ndarray | None = None
) -> Readings:
    """One reading for each instant. `sources` names each reading's file, if there are several."""
    if readings.spacing or not (repeated := readings.instants[1:] == readings.instants[:-1]).any():
        return readings
    differing = repeated & ~np.isclose(readings.values[1:], readings.values[:-1], 1e-12, 0)
    choice = request.settings.duplicates
    if differing.any() and choice is None:
        is_common = differing.sum() >= max(_MANY_CONFLICTS, (~repeated).sum() / 2)
        raise _conflict(readings, int(differing.argmax()), sources, is_common, request)
    instants = readings.instants[1:]
    request.note("info", "repeated readings were dropped", instants[repeated & ~differing])
    request.note("masked", f"two readings at one time; the {choice} was kept", instants[differing])
    return readings.take(np.r_[~repeated, True] if choice == "last" else np.r_[True, ~repeated])


def _conflict(
    readings: Readings, first: int, sources: np.ndarray | None, is_common: bool, request: Request
) -> ConflictError:
    one, other = (
        f"{readings.source if sources is None else sources[n]}, row {readings.rows[n]} has "
        f"{readings.values[n]:g}"
        for n in (first, first + 1)
    )
    conflict = f"{one} and {other} for the same time"
    if is_common:
        return ConflictError(
            f"{conflict}, and most times have two readings, so these seem to be two stations or "
            f"the wrong column of times. Give [series.{request.name}] the rows of one station, in "
            "files of their own, or set its station or time_column.",
            conflict,
        )
    time = as_timestamp(readings.instants[first])
    lines = 'duplicates = "last" (or "first")'
    if time.month in (3, 4, 10, 11) and time.day_of_week >= 5 and not readings.dated:
        lines = f'timezone = "Europe/Madrid" (or yours) if clocks went back then, or else {lines}'
    return ConflictError(f"{conflict}. {request.add(lines)}", conflict)


def join(parts: Sequence[Readings], request: Request) -> Readings:
    """The readings of several files as one record, in the unit of the first."""
    if not all(part.may_run for part in parts):
        parts = [era5.in_steps(part, request) for part in parts]
    # Joined first, since a total at the start of one file goes on from the end of another.
    return era5.in_steps(_joined(parts, request), request)


def _joined(parts: Sequence[Readings], request: Request) -> Readings:
    goes_on = any(part.goes_on for part in parts)
    filled = [part for part in parts if len(part.instants)] or parts[:1]
    first = replace(min(filled, key=lambda part: list(part.instants[:1])), goes_on=goes_on)
    unit = next((part.unit for part in parts if part.unit), "")
    if len(filled) == 1 and first.unit in ("", unit):
        return replace(first, unit=unit)
    return _concatenated(first, filled, unit, request)


def _concatenated(
    first: Readings, filled: Sequence[Readings], unit: str, request: Request
) -> Readings:
    if odd := [part for part in filled if part.tips != first.tips]:
        raise request.refusal(
            f"Only one of {first.source} and {odd[0].source} looks like a log of tips.",
            "tips = true, or make them two series and name one as the fallback,",
        )
    if first.tips:
        filled = _without_overlap(filled)
    with naming_series(request.name):
        values = [convert(p.values, p.unit or unit, unit, request.settings.area) for p in filled]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in filled])
        for name in ("instants", "rows", "steps")
    }
    joined = replace(first, values=np.concatenate(values), unit=unit, spacing=0, **arrays)
    order = np.argsort(joined.instants, kind="stable")
    if first.tips:
        return joined.take(order)
    sources = np.repeat(np.array([p.source for p in filled], object), [len(v) for v in values])
    if request.settings.url:  # The parts are one source's layouts, and the newest has its say.
        request = request.with_settings(duplicates="last")
    return without_duplicates(joined.take(order), request, sources[order])


def _without_overlap(logs: Sequence[Readings]) -> list[Readings]:
    """Two tips can share a second, so downloads that overlap are cut and not compared."""
    kept = []
    end = -np.inf
    for log in sorted(logs, key=lambda log: log.instants[0]):
        kept.append(log.take(log.instants > end))
        end = max(end, log.instants[-1])
    return kept

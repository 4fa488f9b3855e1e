"""One series out of one table, as far as it is known by `until`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.errors import InputError
from riverlens.records.bundle import ConflictError
from riverlens.records.request import SECONDS_A_DAY, Request, as_duration, quoted
from riverlens.records.series import rain
from riverlens.records.series.converting import naming_series, to_working_unit, unit_in_file
from riverlens.records.series.joining import in_order, without_duplicates
from riverlens.records.series.masking import mask_codes, mask_flagged, mask_impossible
from riverlens.records.series.mixtures import refuse_mixed_series, refuse_repeated_times
from riverlens.records.series.readings import (
    Readings,
    each,
    is_irregular,
    logged_instants,
    logging_steps,
    usual_step,
)
from riverlens.records.tables.columns import select
from riverlens.records.tables.table import Column, Table, as_text, at, column_numbers
from riverlens.records.times.instants import RowTimes, time_rows
from riverlens.records.times.time_columns import read_times


def extract(table: Table, request: Request) -> Readings:
    """Readings in order of time, in the working unit, and without those that are masked."""
    if table.as_written and str(request.column) in table.as_written.names:
        table = table.as_written
    positions, column = select(table, read_times(table, request)[0], request)
    timing = time_rows(table, positions, column, request)
    heading = table.declared(column, positions)
    positions = timing.positions
    refuse_mixed_series(table, positions, column, request)
    rows = at(table.row_numbers, positions)
    if len(shifted := rows[table.is_shifted(column, positions)]):
        raise InputError(
            f"{table.source}, row {shifted.min()}: the cells do not line up with the headings. "
            "Give each column a heading and a cell in each row, and check quotes and decimal "
            "commas. " + request.add("names, or widths for columns that are aligned by spaces,")
        )
    if heading.remark and not (request.settings.stamp or request.settings.day_start):
        request.tell(heading.remark)
    for caution in filter(None, (*table.notes, heading.caution)):
        request.tell(caution, "suspect")

    values, filled = column_values(table, column, timing, request)
    readings = Readings(
        table.source,
        timing.instants,
        values,
        rows,
        each(0, len(rows)),
        unit_in_file(table, column, positions, request),
        dated=bool(timing.days),
        day_start=timing.days.start if timing.days else 0,
        spacing=timing.spacing,
        goes_on=timing.goes_on,
        may_run=heading.may_run,
    )
    readings = mask_flagged(mask_codes(readings, request), table, column, positions, request)
    if is_rain := request.settings.kind == "rain":
        readings = rain.mask_gathered(readings, table, column, positions, request)
    try:
        readings = _as_logged(readings, filled, heading, request)
    except ConflictError:
        timed = pd.Series(timing.instants, positions)[~np.isnan(readings.values)]
        refuse_repeated_times(table, timed, column, request)
        raise
    with naming_series(request.name):
        if is_rain:
            readings = rain.to_depths(readings, table.place(column), heading, timing.zone, request)
        else:
            readings = to_working_unit(readings, request)
    readings = mask_impossible(readings, request)
    return readings if readings.tips else readings.present()


def _as_logged(
    readings: Readings, filled: np.ndarray, heading: Column, request: Request
) -> Readings:
    """The readings in order of time: as a log of tips, or else once each and with their steps."""
    is_rain = request.settings.kind == "rain"
    logged = readings.instants
    readings = in_order(readings, request)
    if is_rain and (routine := rain.routine_reports(readings, heading, request)) is not None:
        readings = readings.take(routine)
        logged = readings.instants
        filled = np.ones(len(logged), bool)
    if is_rain and rain.is_tip_log(readings, heading.name, request):
        request.tell("read as a log of bucket tips, so a time without rows is dry")
        return replace(readings, tips=True, irregular=True)
    readings = without_duplicates(readings.present(), request)
    readings = _with_steps(readings, logged_instants(logged, filled), request)
    if is_rain and heading.period and not (readings.steps == heading.period).all():
        # A lone reading shows no step, and others may leave time between their intervals.
        steps = np.where(readings.steps > 0, readings.steps, heading.period)
        return replace(readings, steps=np.minimum(steps, heading.period), spacing=0)
    return readings


def column_values(
    table: Table, column: int, timing: RowTimes, request: Request
) -> tuple[np.ndarray, np.ndarray]:
    """The column's numbers, and which cells hold anything."""
    cells = at(table.cells[column], timing.positions)
    values, is_word = column_numbers(table, column, timing.positions, request)
    filled = is_word | ~np.isnan(values)
    if declared := [code.lower() for code in request.settings.missing]:
        coded = as_text(cells).str.lower().isin(declared).to_numpy()
        request.note("masked", "listed under missing", timing.instants[coded])
        values = np.where(coded, np.nan, values)
        is_word = is_word & ~coded
    if request.settings.kind == "rain" and (request.settings.trace or is_word.any()):
        traces = rain.is_trace(cells, values, is_word, request)
        request.note("info", "a trace, counted as 0", timing.instants[traces])
        values = np.where(traces, 0, values)
        is_word = is_word & ~traces
    if (decoded := table.declared(column, timing.positions).decode(values)) is not values:
        coded = np.isnan(decoded) & ~np.isnan(values)
        request.note("masked", "the file's code for no reading", timing.instants[coded])
        values = decoded
    if is_word.any():
        words = as_text(cells[is_word])
        row = words.index[0]
        word = quoted(words.iloc[0])
        if words.nunique() > 10 and len(words) > np.count_nonzero(~np.isnan(values)):
            fault = f"{table.place(column, row)}: {word} is no number, and neither are most cells."
            raise request.refusal(
                fault, 'another column = ..., or marks = ["*"] for signs to drop,'
            )
        advice = " (list signs to drop in marks)" if any(map(str.isdigit, word)) else ""
        reason = f"not a number, like {word} in row {row}{advice}"
        request.note("masked", reason, timing.instants[is_word])
    return values, filled


def _with_steps(readings: Readings, logged: np.ndarray, request: Request) -> Readings:
    if readings.dated:  # A date covers one day, however far off the next one is.
        return replace(readings, steps=each(SECONDS_A_DAY, len(readings.values)))
    if readings.spacing and readings.spacing == usual_step(logged):
        return replace(readings, steps=each(readings.spacing, len(readings.values)))
    steps = logging_steps(logged)
    for change in np.flatnonzero(steps[1:] != steps[:-1])[:5] + 1:
        reason = f"the logging step has changed to {duration_words(as_duration(steps[change]))}"
        request.note("info", reason, logged[change : change + 1])
    if len(logged) > len(readings.instants):
        steps = steps[np.searchsorted(logged, readings.instants)]
    return replace(readings, steps=steps, irregular=is_irregular(logged))

"""What `riverlens check` says: how a study's files were read, and what its model would be."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, duration_words, format_duration
from riverlens.common.words import aligned, number_words
from riverlens.errors import InputError, blaming
from riverlens.features import Gauge, Scale, learn_features
from riverlens.features.lake_learning import learn_lakes, screen_and_learn
from riverlens.features.requested import correlograms, lags_taken, marked_lags
from riverlens.models.kinds import kind_of
from riverlens.plausibility import Balance, Finding, examine, rating_uses
from riverlens.quality import Screening, quality_notes, screen_records
from riverlens.records import Note, Records, coverage, notes_table
from riverlens.records.levels import with_levels_resolved, with_rating
from riverlens.splits import divide_record, longest_lead_steps
from riverlens.study import Study
from riverlens.verification.level_cautions import level_cautions, rating_cautions

log = logging.getLogger(__name__)


def river_paragraphs(study: Study, records: Records, site: str = "") -> Iterator[list[str]]:
    """Each paragraph's lines. What needs a second look is also logged, after `site`."""
    with blaming(study.source):
        longest_lead_steps(study, records.clock)
        rating = with_rating(study, records, slice(None)).rating
        levels = with_levels_resolved(study, records.units[study.target.series], rating).levels
        learn_lakes(study, records, np.ones(len(records.values), bool))
    screening = as_run = _screened(study, records)
    findings, balances = examine(study, records, screening.values)
    if false := [f.series for f in findings if f.stops and f.series != study.target.series]:
        # Beside a false gauge, a sound one would get the blame.
        values = records.values.assign(**dict.fromkeys(false, np.nan))
        screening = _screened(study, replace(records, values=values))
    noted = replace(records, notes=(*records.notes, *quality_notes(screening)))
    paragraphs = (
        _clock_lines(study.title, records),
        _coverage_lines(records),
        _balance_lines(balances),
        _rating_lines(study, records),
        _finding_lines(findings),
        _level_lines(study, levels, replace(records, rating=rating), site),
        _detail_lines(records),
        _note_lines(noted),
        _feed_lines(records),
        _model_lines(study, records, as_run, site),
    )
    yield from filter(None, map(list, paragraphs))
    _warn_of_notes(noted, findings, site)


def _screened(study: Study, records: Records) -> Screening:
    try:
        train_mask = divide_record(study, records)[1].train
    except InputError:
        train_mask = np.ones(len(records.values), bool)
    return screen_records(study, records, train_mask)


def _clock_lines(title: str, records: Records) -> Iterator[str]:
    clock = records.clock
    index = records.values.index
    yield (
        f"{title}: {len(index):,} steps of {duration_words(clock.step)}, from "
        f"{clock.words(index[0])} to {clock.words(index[-1])} ({clock.timezone})"
    )


def _coverage_lines(records: Records) -> Iterator[str]:
    clock = records.clock
    rows = [["series", "unit", "first", "last", "present", "gaps", "longest gap", "min", "max"]]
    for row in coverage(records).itertuples():
        cells = ["-"] * 7
        if row.share_present:
            values = records.values[row.series]
            # Rounded down, so that only a whole record shows 100 %.
            present = f"{int(row.share_present * 1000) / 10:.1f} %"
            cells = [
                *(clock.words(clock.unlabel(label)) for label in (row.first, row.last)),
                *(present, f"{row.gaps:,}", duration_words(row.longest_gap) if row.gaps else "-"),
                *(f"{values.min():.6g}", f"{values.max():.6g}"),
            ]
        rows.append([row.series, records.units[row.series] or "?", *cells])
    yield from aligned(rows, "<" * len(rows[0]))


def _balance_lines(balances: list[Balance]) -> Iterator[str]:
    if balances:
        yield "Water balance, over the time that has readings:"
    for balance in balances:
        line = f"  {balance.series}: "
        if balance.is_long:
            line += f"{balance.yearly:,.0f} mm a year"
        else:
            line += f"{balance.total:,.0f} mm in {balance.days}"
        if not balance.is_rain:
            line += " runs off"
        if balance.share is not None:
            line += f", {number_words(100 * balance.share, 2)} % of the rain"
        yield line


def _rating_lines(study: Study, records: Records) -> Iterator[str]:
    if uses := list(rating_uses(study, records)):
        yield "Ratings:"
        yield from (f"  {use}" for use in uses)


def _finding_lines(findings: list[Finding]) -> Iterator[str]:
    for stops, title in (
        (True, "Suspect, and stops a run:"),
        (False, "Doubtful, but kept:"),
    ):
        if chosen := [finding for finding in findings if finding.stops == stops]:
            yield title
            yield from (f"  {finding}" for finding in chosen)


def _level_lines(study: Study, levels: dict[str, float], records: Records, site: str) -> list[str]:
    name = study.target.series
    values = records.values[name]
    kind = study.series[name].kind
    scale = Scale.learn(values, kind)
    gauge = Gauge(name, kind, records.units[name], "", ZERO, ZERO, scale, values.max())
    gauge = replace(gauge, rating=records.rating)
    cautions = [*level_cautions(levels, gauge), *rating_cautions(levels, gauge)]
    for caution in cautions:
        log.warning("%s%s", site, caution)
    return cautions


def _detail_lines(records: Records) -> Iterator[str]:
    for name, details in records.details.items():
        if details.about:
            yield f"Also taken from {name}:"
        for detail in (detail for detail in details.about if detail.kind != "pixel"):
            values = details.values[detail.key]
            span = f"{values.min():.6g} to {values.max():.6g} {detail.unit}"
            yield f"  {name}_{detail.key}: {detail.words}, {span if values.count() else 'none'}"
        if pixels := sum(detail.kind == "pixel" for detail in details.about):
            yield f"  {pixels:,} pixels"


def _note_lines(records: Records) -> Iterator[str]:
    titles = {"masked": "Masked", "suspect": "Suspect, but kept", "info": "How it was read"}
    for action, title in titles.items():
        if notes := [note for note in records.notes if note.action == action]:
            yield f"{title}:"
            yield from (f"  {note.series}: {note.reason}{_when(note, records)}" for note in notes)


def _feed_lines(records: Records) -> Iterator[str]:
    if records.feed_ends:
        yield "Live feeds:"
    for name, newest in records.feed_ends.items():
        state = "no reading" if newest is None else f"newest {records.clock.words(newest)}"
        yield f"  {name}: {records.feed_faults.get(name, state)}"
    yield from (f"  {fault}" for fault in records.file_faults)


def _model_lines(study: Study, records: Records, screening: Screening, site: str) -> Iterator[str]:
    try:
        with blaming(study.source):
            train = divide_record(study, records)[1].train
            if study.target.reservoirs:
                feature_set = screen_and_learn(study, records, train, kind_of(study).inputs)[2]
            else:
                feature_set = learn_features(
                    study, records, train, kind_of(study).inputs, screening
                )
            table = correlograms(study, screening.values[train], records.clock.step)
    except InputError as error:
        # The files were read, which is what was asked; a sample too short to fit is no fault.
        log.warning("%sthis study cannot be run yet. %s", site, error)
        return
    yield (
        f"The model has {len(feature_set.features):,} features. A forecast needs "
        f"{duration_words(feature_set.history(records.clock))} of history at most."
    )
    for name in (name for name, radar in study.radar.items() if radar.lags == "correlated"):
        last = max(lags_taken(feature_set.features, name))
        yield f"It takes the details of {name} at every lag up to {duration_words(last)}."
    yield from _lag_lines(table)


def _lag_lines(table: pd.DataFrame) -> Iterator[str]:
    yield "Correlations in the training period, and the lags that they suggest:"
    for name, lags in marked_lags(table).items():
        curves = table[table.series == name].dropna(subset="value")
        facts = []
        for method, rows in curves.groupby("method", sort=False):
            if method == "ccf":
                best = rows.loc[rows.value.abs().idxmax()]
                ago = duration_words(best.lag_hours * HOUR)
                facts.append(f"cross-correlation {best.value:.2f} at {ago}")
            else:
                inside = (rows.value.abs() <= rows.band).to_numpy()
                last = rows.lag_hours.iloc[inside.argmax() - 1]
                facts.append(f"{method.upper()} significant to {duration_words(last * HOUR)}")
        yield f"  {name}: {'; '.join(facts) or 'too few readings'}"
        yield f"    lags {', '.join(map(format_duration, lags))}"


def _when(note: Note, records: Records) -> str:
    if note.first is None or note.last is None:
        return ""
    first, last = records.clock.words(note.first), records.clock.words(note.last)
    return f" ({first})" if note.count == 1 else f" ({note.count:,} values, {first} to {last})"


def _warn_of_notes(records: Records, findings: list[Finding], site: str) -> None:
    notes = notes_table(records)
    counts = {
        "values masked": notes.loc[notes["action"] == "masked", "count"].sum(),
        "doubts to look at": (notes["action"] == "suspect").sum() + len(findings),
        "of those, stopping a run": sum(finding.stops for finding in findings),
    }
    if found := [f"{what}: {count:,}" for what, count in counts.items() if count]:
        log.warning("%s%s.", site, "; ".join(found))

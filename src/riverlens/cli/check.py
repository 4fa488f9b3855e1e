"""`riverlens check`: say what was read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.errors import InputError, blaming

if TYPE_CHECKING:
    from riverlens.records import Note, Records
    from riverlens.study import Study
    from riverlens.study.catchments import CatchmentSettings


def check(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    export: Annotated[
        Path | None, typer.Option(help="Write the series, as they were read, to this CSV file.")
    ] = None,
) -> None:
    """Say what was read: period, step, gaps, suspect values and lags."""
    from riverlens.cli.outputs import refuse_needed
    from riverlens.radar.reading import read_study, study_files
    from riverlens.study import Study
    from riverlens.workflow.problem import longest_lead_steps

    settings = Study.load(study)
    if settings.catchments:
        _check_catchments(settings, settings.catchments, export)
        return
    if export:
        needed = [study, settings.duty.log, *study_files(settings)]
        refuse_needed(export, "--export", filter(None, needed))
    records = read_study(settings)
    with blaming(settings.source):
        longest_lead_steps(settings, records.clock)
    for section in (
        _clock_lines(settings.title, records),
        _coverage_lines(records),
        _detail_lines(records),
        _note_lines(records),
        _feed_lines(settings),
        _model_lines(settings, records),
    ):
        if lines := list(section):
            typer.echo("\n".join(map(_printable, lines)) + "\n")
    if warning := _warning(records):
        typer.echo(warning, err=True)
    if export:
        _export(records, export)
        typer.echo(f"Wrote {export}")


def _check_catchments(study: "Study", catchments: "CatchmentSettings", export: Path | None) -> None:
    from riverlens.workflow.catchments.catchment_studies import Region

    if export:
        raise InputError(
            f"{study.source} has many catchments, and --export takes one river. Drop it."
        )
    region = Region(study, catchments)
    typer.echo("\n".join(map(_printable, region.describe())))
    if study.model.type == "lstm":
        from riverlens.workflow.networks.enrolling import check_region

        count = len(check_region(region, catchments).columns)
        typer.echo(f"\nThe LSTM reads {count} attributes, and every catchment has them all.")


def _printable(line: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in line)


def _clock_lines(title: str, records: "Records") -> Iterator[str]:
    from riverlens.clock import duration_words

    clock, index = records.clock, records.values.index
    yield (
        f"{title}: {len(index):,} steps of {duration_words(clock.step)}, from "
        f"{clock.words(index[0])} to {clock.words(index[-1])} ({clock.timezone})"
    )


def _coverage_lines(records: "Records") -> Iterator[str]:
    from riverlens.clock import duration_words
    from riverlens.records import coverage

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
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        yield "  ".join(map(str.ljust, cells, widths)).rstrip()


def _detail_lines(records: "Records") -> Iterator[str]:
    for name, details in records.details.items():
        if details.about:
            yield f"Also taken from {name}:"
        for detail in (detail for detail in details.about if detail.kind != "pixel"):
            values = details.values[detail.key]
            span = f"{values.min():.6g} to {values.max():.6g} {detail.unit}"
            yield f"  {name}_{detail.key}: {detail.words}, {span if values.count() else 'none'}"
        if pixels := sum(detail.kind == "pixel" for detail in details.about):
            yield f"  {pixels:,} pixels"


def _note_lines(records: "Records") -> Iterator[str]:
    titles = {"masked": "Masked", "suspect": "Suspect, but kept", "info": "How it was read"}
    for action, title in titles.items():
        if notes := [note for note in records.notes if note.action == action]:
            yield f"{title}:"
            yield from (f"  {note.series}: {note.reason}{_when(note, records)}" for note in notes)


def _feed_lines(study: "Study") -> Iterator[str]:
    from riverlens.records import read_records

    if fed := [name for name, settings in study.series.items() if settings.live]:
        records = read_records(study, live=True)
        yield "Live feeds:"
        for name in fed:
            newest = records.values[name].last_valid_index()
            state = "no reading" if newest is None else f"newest {records.clock.words(newest)}"
            yield f"  {name}: {records.feed_faults.get(name, state)}"


def _model_lines(study: "Study", records: "Records") -> Iterator[str]:
    from riverlens.clock import HOUR, duration_words, format_duration
    from riverlens.features.suggested import marked_lags
    from riverlens.workflow.preview import preview_model

    try:
        preview = preview_model(study, records)
    except InputError as error:
        # The files were read, which is what was asked; a sample too short to fit is no fault.
        typer.echo(f"Warning: this study cannot be run yet. {error}", err=True)
        return
    yield (
        f"The model has {preview.n_features:,} features. A forecast needs "
        f"{duration_words(preview.history)} of history at most."
    )
    yield "Correlations in the training period, and the lags that they suggest:"
    table = preview.correlograms
    for name, lags in marked_lags(table).items():
        own = table[table.series == name].dropna(subset="value")
        facts = []
        for method, rows in own.groupby("method", sort=False):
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


def _when(note: "Note", records: "Records") -> str:
    if note.first is None or note.last is None:
        return ""
    first, last = records.clock.words(note.first), records.clock.words(note.last)
    return f" ({first})" if note.count == 1 else f" ({note.count:,} values, {first} to {last})"


def _warning(records: "Records") -> str:
    from riverlens.records import notes_table

    notes = notes_table(records)
    counts = {
        "values masked": notes.loc[notes["action"] == "masked", "count"].sum(),
        "doubts to look at": (notes["action"] == "suspect").sum(),
    }
    found = [f"{what}: {count:,}" for what, count in counts.items() if count]
    return f"Warning: {'; '.join(found)}." if found else ""


def _export(records: "Records", path: Path) -> None:
    from riverlens.cli.outputs import write_table

    if "time" in records.values:
        raise InputError('The export has a column "time" of its own. Rename [series.time].')
    labels = records.clock.label(records.values.index).rename("time")
    values = records.values
    for name, details in records.details.items():
        few = [detail.key for detail in details.about if detail.kind != "pixel"]
        values = values.join(details.values[few].add_prefix(f"{name}_"), suffixes=("", "_"))
    write_table(path, values.set_axis(labels).reset_index())

"""Tables about the records that a run was made from."""

import logging
from dataclasses import replace

import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.tables import Tables, joined_tables
from riverlens.dataset import Dataset
from riverlens.errors import InputError
from riverlens.features.requested import correlograms, lags_taken, pixel_curves
from riverlens.plausibility import Finding, examine, large_losses
from riverlens.quality import quality_notes
from riverlens.records import Note, Records, coverage, coverage_timeline, notes_table
from riverlens.verification.level_cautions import level_cautions, rating_cautions

log = logging.getLogger(__name__)


def record_tables(dataset: Dataset) -> Tables:
    records = dataset.records
    hydrograph = pd.DataFrame({"time": records.values.index, "observed": dataset.target.to_numpy()})
    if dataset.feature_set.rain:
        hydrograph["rain"] = dataset.catchment_rain
    cautions = (Note(f.series, "suspect", f"{f.fault}. {f.advice}") for f in _findings(dataset))
    records = replace(records, notes=(*cautions, *records.notes))
    return {"hydrograph": dataset.clock.label_table(hydrograph)} | coverage_tables(records)


def coverage_tables(records: Records) -> Tables:
    return {
        "coverage": coverage(records),
        "coverage_timeline": coverage_timeline(records),
        "data_notes": notes_table(records),
    }


def lag_tables(dataset: Dataset) -> Tables:
    """The correlograms of the training period."""
    training = dataset.records.values[dataset.holdout.train]
    radars = [name for name, radar in dataset.study.radar.items() if radar.lags == "correlated"]
    pixels = joined_tables({"pixel_lags": _pixel_lags(dataset, name)} for name in radars)
    return {"lags": correlograms(dataset.study, training, dataset.clock.step)} | pixels


def _pixel_lags(dataset: Dataset, radar: str) -> pd.DataFrame:
    """Each pixel's curve, to twice the last lag that was chosen from them."""
    step = dataset.clock.step
    last = max(lags_taken(dataset.feature_set.features, radar)) // step
    curves = pixel_curves(dataset.records, radar, dataset.target[dataset.holdout.train])
    table = curves.loc[: max(2 * last, 24)].melt(var_name="pixel", ignore_index=False)
    table = table.assign(
        radar=radar, lag_hours=table.index * step / HOUR, chosen=table.index <= last
    )
    return table[["radar", "pixel", "lag_hours", "value", "chosen"]]


def record_cautions(dataset: Dataset) -> list[object]:
    """The main cautions about the records. Numbers that would falsify the scores are refused."""
    findings = _findings(dataset)
    records = dataset.records
    if faults := [str(finding) for finding in findings if finding.stops]:
        raise InputError(f"{dataset.study.source}: the scores would be false. {' '.join(faults)}")
    rejected = tuple(quality_notes(dataset.screening))
    as_read = replace(records, notes=tuple(note for note in records.notes if note not in rejected))
    screened = replace(records, notes=rejected, kept={})  # Its notes count steps, not readings.
    levels, target = dataset.study.target.levels, dataset.feature_set.target_gauge
    of_levels = *level_cautions(levels, target), *rating_cautions(levels, target)
    return [*findings, *large_losses(as_read), *large_losses(screened), *of_levels]


def _findings(dataset: Dataset) -> list[Finding]:
    as_read = replace(dataset.records, values=dataset.screening.readings)
    return examine(dataset.study, as_read, dataset.records.values)[0]


def vet_records(dataset: Dataset) -> None:
    """Stop on false numbers, and log other cautions and inputs that end before the target."""
    for caution in record_cautions(dataset):
        log.warning("%s", caution)
    # Files that were exported together still end some hours apart.
    end = dataset.target.last_valid_index() - max(DAY, dataset.clock.step)
    for name, gauge in dataset.feature_set.gauges.items():
        last = dataset.records.values[name].last_valid_index()
        if last + gauge.latency < end:
            log.warning(
                '"%s" ends at %s, before the target does. Later forecasts do without it.',
                name,
                dataset.clock.words(last),
            )

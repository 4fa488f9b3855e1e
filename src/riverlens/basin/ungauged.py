"""The run of a site without a gauge.

Its neighbours give an estimate of its flow, which stands in for the record. The conceptual model
and its traces are fitted to that, as at any site. The error paths then get the errors of the same
estimate at the gauged sites, each left out in turn.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.tables import Tables
from riverlens.common.tasks import in_turn
from riverlens.common.words import count_words, some_words
from riverlens.dataset import Dataset
from riverlens.errors import InputError
from riverlens.features import Scale
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.models.transposing import Neighbour, Transposition, mean_rain
from riverlens.numerics.sampling import sample_by_activity
from riverlens.postprocess.calibration import Calibrated, calibrate
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.quality import Limits, learn_limits, screen_records
from riverlens.records.ungauged import with_flows
from riverlens.records.units import convert
from riverlens.regional.catchments import Catchment
from riverlens.splits import divide_periods, divide_record
from riverlens.study import Study
from riverlens.study.neighbours import area_of, is_ungauged, lenders, nearest
from riverlens.verification.hindcast import verification_tables
from riverlens.workflow.describing import coverage_tables
from riverlens.workflow.result import Run

LEAST_RECORD = 30 * DAY
# A few sites may be alike by chance. So errors of a set spread, on the logarithm of the flow, count
# like so many more sites.
_PRIOR_SPREAD, _PRIOR_SITES = 0.8, 2
_PRIOR_FLOWS = (0.1, 30)  # In multiples of the mean.
_ROWS = 1000


@dataclass(frozen=True)
class Lender:
    """A gauged site's model, and the screened `values` of its training period."""

    neighbour: Neighbour
    limits: dict[str, Limits]
    values: pd.DataFrame

    @classmethod
    def of(cls, site: Catchment, area: float) -> Self:
        study, records = site.study, site.records
        series, step = study.target.series, records.clock.step
        gauges = rain_gauges(study)
        train = divide_record(study, records)[1].train
        screening = screen_records(study, records, train)
        # As the verdicts stood when training ended.
        values = screening.head(np.flatnonzero(train).max() + 1).values[[series, *gauges]].copy()
        values.loc[~train[: len(values)], series] = np.nan
        if (values[series] + mean_rain(values, gauges)).count() * step < LEAST_RECORD:
            raise InputError("Its record is too short.")
        depth = convert(np.array([step / HOUR]), records.units[series], "mm/h", area).item()
        fixed = study.model.parameters or {}
        neighbour = Neighbour.fit(series, gauges, area, depth, records.clock, values, fixed)
        limits = {name: screening.limits[name] for name in values if name in screening.limits}
        return cls(neighbour, limits, values)


def rain_gauges(study: Study) -> tuple[str, ...]:
    return tuple(
        name
        for name, series in study.every_series.items()
        if series.role == "input" and series.kind == "rain" and series.issue_column is None
    )


def fit_lenders(study: Study, sites: Iterable[Catchment]) -> dict[str, Lender]:
    """The sites that can lend. One that cannot be fitted is passed over, and its run says why."""
    able, found = lenders(study), {}
    for site in sites:
        if site.id in able:
            with suppress(InputError):
                found[site.id] = Lender.of(site, area_of(study, site.id))
    return found


def transposition(
    study: Study, key: str, fitted: Mapping[str, Lender], step: pd.Timedelta
) -> Transposition | None:
    """What estimates a site's flow, or None if none of its neighbours was fitted at its step."""
    weights = {
        other: weight
        for other, weight in nearest(study, key, lenders(study)).items()
        if other in fitted and fitted[other].neighbour.layout.step == step
    }
    if not weights:
        return None
    return Transposition(
        neighbours=tuple(fitted[other].neighbour for other in weights),
        weights=tuple(weights.values()),
        area=area_of(study, key),
        rain=rain_gauges(study.site(key)),
        limits={name: limits for other in weights for name, limits in fitted[other].limits.items()},
    )


@dataclass(frozen=True)
class LeftOut:
    """The errors of the estimate at so many gauged `sites`, in their training periods."""

    errors: ErrorPaths
    sites: int

    @classmethod
    def of(cls, study: Study, fitted: Mapping[str, Lender]) -> Self:
        columns = {name: column for site in fitted.values() for name, column in site.values.items()}
        pairs = []
        for key, site in fitted.items():
            if not (others := transposition(study, key, fitted, site.neighbour.layout.step)):
                continue
            values = pd.DataFrame({n: columns[n] for n in others.series}).reindex(site.values.index)
            estimate = others.runoff(values, mean_rain(site.values, others.rain))
            observed = site.values[site.neighbour.series].to_numpy() * site.neighbour.depth
            both = np.array([estimate, observed])[:, ~np.isnan(estimate + observed)]
            if both[0].any():
                both /= both[0].mean()
                mostly_high, _ = sample_by_activity(both[0], _ROWS, 0)
                pairs.append(both[:, mostly_high])
        flows = np.geomspace(*_PRIOR_FLOWS, _PRIOR_SITES * _ROWS)
        factors = np.random.default_rng(0).lognormal(0, _PRIOR_SPREAD, len(flows))
        estimated, observed = Scale(root=True).forward(
            np.hstack([[flows, flows * factors], *pairs])
        )
        return cls(ErrorPaths.of_bias(estimated, observed), len(pairs))


@dataclass(frozen=True)
class Estimate:
    """The `source` of a site's flow, if it has one, and that method's errors elsewhere."""

    source: Transposition | None
    left_out: LeftOut


def with_estimates(
    study: Study, sites: list[Catchment]
) -> tuple[list[Catchment], dict[str, Estimate]]:
    """The sites with every estimated flow in their records, and the `Estimate`s by site."""
    if not (ungauged := [site for site in sites if is_ungauged(study, site.id)]):
        return sites, {}
    fitted = fit_lenders(study, sites)
    left_out = LeftOut.of(study, fitted)
    records = {site.id: site.records for site in sites}
    estimates, flows = {}, {}
    for site in ungauged:
        split, series = site.study.split, site.study.target.series
        clock = site.records.clock
        if source := transposition(study, site.id, fitted, clock.step):
            # Its records hold its neighbours', so they have a training period.
            train = divide_periods(split, split.test, clock.days(site.records.values.index)).train
            of_rain = learn_limits(site.study, site.records, train)
            source = replace(source, limits=of_rain | source.limits)
            records[site.id] = source.filled(site.study, site.records)
            flows[series] = records[site.id].values[series]
        estimates[site.id] = Estimate(source, left_out)
    return [replace(s, records=with_flows(records[s.id], flows)) for s in sites], estimates


def run_ungauged(
    site: Catchment, estimate: Estimate, *, passes_down: bool
) -> tuple[Run, Calibrated]:
    """The run of a site whose records hold its estimate, and the fit that it passes down."""
    if (source := estimate.source) is None:
        raise InputError(
            "It has no gauge, and none of its neighbours has a month of flow and rain at its step."
        )
    dataset = build_dataset(site.study, site.records)
    calibrated = calibrate(kind_of(site.study).fit(dataset, in_turn, None), in_turn)

    def widened(forecaster: Forecaster) -> Forecaster:
        generator, training = forecaster.generator, forecaster.training
        errors = generator.errors.with_bias(estimate.left_out.errors)
        # The present flow is an estimate too, so no trace has to recede from it.
        generator = replace(generator, errors=errors, recession=0 * generator.recession)
        # The floods of an estimate are no analogues.
        floods = {name: getattr(training, name)[:0] for name in ("states", "seconds", "values")}
        training = replace(training, **floods)
        return replace(forecaster, generator=generator, training=training, transposition=source)

    forecasters = {"verified": widened(calibrated.verified)}
    if calibrated.refitted:
        forecasters["refitted"] = widened(calibrated.refitted)
    calibrated = replace(calibrated, verified=forecasters["verified"], passes_down=passes_down)
    hindcast = verification_tables(calibrated)["hindcast"].assign(observed=np.nan)
    run = Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=dataset.feature_set,
        record_end=dataset.target.index[-1],
        forecasters=forecasters,
        tables=_tables(dataset, source, estimate.left_out) | {"hindcast": hindcast},
        given=site.given,
    )
    return run, calibrated


def _tables(dataset: Dataset, source: Transposition, left_out: LeftOut) -> Tables:
    series = dataset.study.series
    names = some_words([series[n.series].label or n.series for n in source.neighbours], 3)
    sites = f"{count_words(left_out.sites, 'gauged site')}, each left out in turn"
    cautions = [
        f"Unverified: this site has no gauge. Its flow is estimated from its rain and from "
        f"{names}, scaled by area.",
        f"Its band comes from the errors at {sites}."
        if left_out.sites
        else "Its band is assumed, since there are too few gauged sites to leave one out.",
    ]
    estimate = dataset.target.rename("estimate").rename_axis("time").reset_index()
    return coverage_tables(dataset.records) | {
        "cautions": pd.DataFrame({"text": cautions}),
        "estimate": dataset.clock.label_table(estimate),
    }

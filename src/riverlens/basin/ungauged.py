"""The run of a site without a gauge.

Its neighbours give an estimate of its flow, which stands in for the record. The conceptual model
and its traces are fitted to that, as at any site. The error paths then get the errors of the same
estimate at the gauged sites, each left out in turn.
"""

from collections.abc import Iterable, Mapping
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
from riverlens.postprocess.calibration import calibrate
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.quality import Limits, screen_records
from riverlens.records.units import convert
from riverlens.regional.catchments import Catchment
from riverlens.splits import divide_record
from riverlens.study import Study
from riverlens.study.neighbours import area_of, lenders, nearest
from riverlens.verification.hindcast import verification_tables
from riverlens.workflow.describing import coverage_tables
from riverlens.workflow.result import Run

LEAST_RECORD = 30 * DAY
# A few sites may be alike by chance. So errors of a set spread, on the logarithm of the flow, count
# like so many more sites.
_PRIOR_SPREAD, _PRIOR_SITES = 0.8, 2
_ROWS = 1000


@dataclass(frozen=True)
class Lender:
    """A gauged site's model, and the screened `values` of its training period."""

    neighbour: Neighbour
    limits: dict[str, Limits]
    values: pd.DataFrame

    @classmethod
    def of(cls, site: Catchment, area: float) -> Self:
        study, records, clock = site.study, site.records, site.records.clock
        series, gauges = study.target.series, rain_gauges(study)
        screening = screen_records(study, records, train := divide_record(study, records)[1].train)
        # As the verdicts stood when training ended.
        values = screening.head(np.flatnonzero(train).max() + 1).values[[series, *gauges]].copy()
        values.loc[~train[: len(values)], series] = np.nan
        if (values[series] + mean_rain(values, gauges)).count() * clock.step < LEAST_RECORD:
            raise InputError("Its record is too short.")
        depth = convert(np.array([clock.step / HOUR]), records.units[series], "mm/h", area)[0]
        fixed = study.model.parameters or {}
        neighbour = Neighbour.fit(series, gauges, area, float(depth), clock, values, fixed)
        return cls(
            neighbour, {n: own for n, own in screening.limits.items() if n in values}, values
        )


def rain_gauges(study: Study) -> tuple[str, ...]:
    inputs = {name: own for name, own in study.every_series.items() if own.role == "input"}
    return tuple(n for n, own in inputs.items() if own.kind == "rain" and own.issue_column is None)


def fit_lenders(study: Study, sites: Iterable[Catchment]) -> dict[str, Lender]:
    """One that cannot be fitted is passed over. Its own run will say why."""
    able, found = lenders(study), {}
    for site in (site for site in sites if site.id in able):
        try:
            found[site.id] = Lender.of(site, area_of(study, site.id))
        except InputError:
            continue
    return found


def transposition(
    study: Study, key: str, fitted: Mapping[str, Lender], step: pd.Timedelta
) -> Transposition | None:
    """None if no neighbour of the site was fitted at its step."""
    weights = {
        other: weight
        for other, weight in nearest(study, key, lenders(study)).items()
        if other in fitted and fitted[other].neighbour.layout.step == step
    }
    if not weights:
        return None
    chosen = [fitted[other] for other in weights]
    return Transposition(
        neighbours=tuple(one.neighbour for one in chosen),
        weights=tuple(weights.values()),
        area=area_of(study, key),
        rain=rain_gauges(study.site(key)),
        limits={name: own for one in chosen for name, own in one.limits.items()},
    )


@dataclass(frozen=True)
class LeftOut:
    """The errors of the estimate at so many gauged `sites`, in their training periods."""

    errors: ErrorPaths
    sites: int

    @classmethod
    def of(cls, study: Study, fitted: Mapping[str, Lender]) -> Self:
        columns = {name: own for one in fitted.values() for name, own in one.values.items()}
        pairs = []
        for key, own in fitted.items():
            if not (others := transposition(study, key, fitted, own.neighbour.layout.step)):
                continue
            values = pd.DataFrame({n: columns[n] for n in others.series}).reindex(own.values.index)
            estimate = others.runoff(values, mean_rain(own.values, others.rain))
            observed = own.values[own.neighbour.series].to_numpy() * own.neighbour.depth
            pairs += _relative(estimate, observed)
        random, flows = np.random.default_rng(0), np.geomspace(0.1, 30, _PRIOR_SITES * _ROWS)
        prior = np.array([flows, flows * random.lognormal(0, _PRIOR_SPREAD, len(flows))])
        estimated, observed = Scale(root=True).forward(np.hstack([prior, *pairs]))
        return cls(ErrorPaths.of_bias(estimated, observed), len(pairs))


def _relative(estimate: np.ndarray, observed: np.ndarray) -> list[np.ndarray]:
    """Some pairs over the mean estimate, if there are any. High flows count more."""
    both = np.array([estimate, observed])[:, ~np.isnan(estimate + observed)]
    if not both[0].any():
        return []
    both /= both[0].mean()
    return [both[:, sample_by_activity(both[0], _ROWS, 0)[0]]]


def run_ungauged(site: Catchment, source: Transposition | None, left_out: LeftOut) -> Run:
    if source is None:
        raise InputError(
            "It has no gauge, and none of its neighbours has a month of flow and rain at its step."
        )
    study, target = site.study, site.study.target.series
    rough = source.filled(site.records, target)
    limits = screen_records(study, rough, divide_record(study, rough)[1].train).limits
    of_rain = {name: limits[name] for name in source.rain if name in limits}
    source = replace(source, limits=of_rain | source.limits)
    dataset = build_dataset(study, source.filled(site.records, target))
    # The habits of an estimate are no ground for doubting it, and its floods are no analogues.
    own = {name: one for name, one in dataset.feature_set.limits.items() if name != target}
    feature_set = replace(dataset.feature_set, limits=own)
    calibrated = calibrate(kind_of(study).fit(dataset, in_turn, None), in_turn)

    def widened(forecaster: Forecaster) -> Forecaster:
        generator, training = forecaster.generator, forecaster.training
        errors = generator.errors.with_bias(left_out.errors)
        # The present flow is an estimate too, so no trace has to recede from it.
        generator = replace(generator, errors=errors, recession=0 * generator.recession)
        floods = {name: getattr(training, name)[:0] for name in ("states", "seconds", "values")}
        training = replace(training, **floods)
        return replace(forecaster, generator=generator, training=training, transposition=source)

    forecasters = {"verified": calibrated.verified, "refitted": calibrated.refitted}
    widest = {name: widened(one) for name, one in forecasters.items() if one}
    hindcast = verification_tables(replace(calibrated, verified=widest["verified"]))["hindcast"]
    return Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=feature_set,
        record_end=dataset.target.index[-1],
        forecasters=widest,
        tables=_tables(dataset, source, left_out) | {"hindcast": hindcast.assign(observed=np.nan)},
        given=site.given,
    )


def _tables(dataset: Dataset, source: Transposition, left_out: LeftOut) -> Tables:
    series = dataset.study.series
    names = some_words([series[one.series].label or one.series for one in source.neighbours], 3)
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

"""SHAP and LIME along floods: the rising limb, the peak and the falling limb."""

from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.tables import Tables, joined_tables
from riverlens.events import PHASES, flood_phases
from riverlens.explain.agreement import TOP, as_shares, shared_top
from riverlens.explain.surrogate import Bins, lime, lime_caution, lime_search
from riverlens.models.trees.explaining.sample import ExplainSample
from riverlens.models.trees.model import LeadModel
from riverlens.numerics.sampling import spread_over

# A flood's foot, below this share of its height, is long and says little.
_FOOT = 0.1
_MOST_ROWS_A_PHASE = 20
_BIN_ROWS = 4000


def local_tables(sample: ExplainSample) -> Tables:
    """SHAP and LIME along floods. `lime_bins` is there without any, since `explain` needs it."""
    courses = [_course(sample, flood) for flood in _chosen_floods(sample).itertuples()]
    courses = [course for course in courses if course.is_moment.any()]
    settings = sample.settings
    dataset = sample.dataset
    # Like the floods that it explains, LIME's training data is mostly of a river that moves.
    training = dataset.inputs[dataset.eventful(sample.training_rows, sample.lead, _BIN_ROWS)[0]]
    options = _lime_options(sample)
    widths = settings.lime_widths or (None,)
    count = settings.lime_bins[0]
    width = widths[0]
    tables: Tables = {}
    if courses and len(settings.lime_bins) * len(widths) > 1:
        moments = dataset.inputs[pd.concat(courses).query("is_moment").row.to_numpy()]
        search = lime_search(
            sample.model, moments, training, bins=settings.lime_bins, widths=widths, **options
        )
        tables["lime_search"] = search
        count = int(search.bins[0])
        width = search.width.dropna().get(0)
    bins = Bins.learn(training.X, count)
    if courses:
        tables |= joined_tables(_along_flood(sample, course, bins, width) for course in courses)
    used = {"width": width or np.nan} | options
    return tables | {
        "lime_bins": bins.to_table(list(sample.names)),
        "lime_settings": pd.DataFrame([used]),
    }


def _lime_options(sample: ExplainSample) -> dict:
    settings = sample.settings
    seed = sample.dataset.study.seed
    return {"features": settings.lime_features, "samples": settings.lime_samples, "seed": seed}


def _chosen_floods(sample: ExplainSample) -> pd.DataFrame:
    """The floods nearest the given dates, or the test's largest and then the largest unseen."""
    events = sample.dataset.events
    wanted = sample.settings.floods
    if isinstance(wanted, int):
        dataset = sample.dataset
        ranked = events.sort_values("peak", ascending=False, kind="stable")
        if sample.settings.on == "train":
            return (
                pd.concat([ranked[ranked.part == "train"], ranked]).drop_duplicates().head(wanted)
            )
        unseen = ranked[dataset.out_of_sample[dataset.target.index.get_indexer(ranked.peak_time)]]
        first = unseen[(unseen.part == "test") & (unseen.peak > dataset.flood_level)].head(1)
        return pd.concat([first, unseen, ranked]).drop_duplicates().head(wanted)
    times = [sample.dataset.clock.instant(day) for day in wanted if len(events)]
    nearest = [np.maximum(events.start - time, time - events.end).idxmin() for time in times]
    return events.loc[list(dict.fromkeys(nearest))]


def _course(sample: ExplainSample, flood: Any) -> pd.DataFrame:
    """A row for each time in a flood that is explained, with the `row` of its issue time."""
    dataset = sample.dataset
    flow = dataset.target.loc[flood.start : flood.end]
    high = flow.index[flow >= flow.min() + _FOOT * (flood.peak - flow.min())]
    course = pd.DataFrame({"observed": flow, "phase": flood_phases(flow, pd.DataFrame([flood]))})
    # One step more on each side gives even a flash flood a rising limb.
    course = course.loc[high[0] - dataset.clock.step : high[-1] + dataset.clock.step]
    course["row"] = dataset.target.index.get_indexer(course.index - sample.lead)
    course = course[(course.row >= 0) & dataset.can_issue[course.row.clip(lower=0)]]

    at_peak = max(sample.settings.moments // 6, 1)
    rising = (sample.settings.moments - at_peak + 1) // 2
    counts = rising, at_peak, sample.settings.moments - at_peak - rising
    kept = []
    moments = []
    for phase, count in zip(PHASES, counts, strict=True):
        in_phase = course[course.phase == phase]
        kept += list(spread_over(in_phase.row.to_numpy(), _MOST_ROWS_A_PHASE))
        if phase == "peak":
            in_phase = in_phase.sort_values(
                "observed", ascending=False
            )  # the top itself comes first
        moments += list(spread_over(in_phase.row.to_numpy(), count))
    course = course[course.row.isin(kept + moments)].rename_axis("valid_time").reset_index()
    return course.assign(
        peak_time=flood.peak_time,
        part=flood.part,
        phase=course.phase.astype(str),
        is_moment=course.row.isin(moments),
    )


def _model_for(sample: ExplainSample, course: pd.DataFrame) -> tuple[LeadModel, bool]:
    """The model to explain a flood with, and whether it had not seen it, as it should not."""
    dataset = sample.dataset
    row = course.row[course.observed.idxmax()]
    for fold, model in zip(dataset.folds, sample.fold_models, strict=True):
        if fold.validation[row] and sample.settings.on != "train":
            return model, True
    return sample.model, not dataset.holdout.train[row]


def _along_flood(
    sample: ExplainSample, course: pd.DataFrame, bins: Bins, width: float | None
) -> Tables:
    model, is_unseen = _model_for(sample, course)
    inputs = sample.dataset.inputs[course.row.to_numpy()]
    attribution = model.attribute(inputs)
    moments = np.flatnonzero(course.is_moment)
    weights = lime(model, inputs[moments], bins, width=width, **_lime_options(sample))
    shap = attribution.contributions
    surrogate = np.zeros(inputs.X.shape)
    weights = weights.assign(row=moments[weights.row])
    surrogate[weights.row, weights.feature.to_numpy(int)] = weights.weight

    fits = weights.groupby("row")[["intercept", "r2", "effective_samples", "width"]].first()
    fits["shared_top"] = [
        shared_top(np.abs(shap[row]), np.abs(surrogate[row])) for row in fits.index
    ]
    cautions = [
        lime_caution(fit.r2, fit.effective_samples, surrogate[fit.Index], shap[fit.Index])
        for fit in fits.itertuples()
    ]
    fits["is_poor"] = [bool(caution) for caution in cautions]
    hydrograph = course[["peak_time", "valid_time", "part", "phase", "is_moment", "observed"]]
    hydrograph = hydrograph.assign(
        forecast=model.predict(inputs), base=attribution.base, is_unseen=is_unseen
    )

    details = []
    for method, values in (("shap", shap[moments]), ("lime", surrogate[moments])):
        # Every feature that leads at some moment is followed through the whole flood.
        leading = np.unique(np.argsort(-np.abs(values), axis=1, kind="stable")[:, :TOP])
        leading = leading[values[:, leading].any(axis=0)]
        rows, columns = (grid.ravel() for grid in np.meshgrid(moments, leading, indexing="ij"))
        table = course.loc[rows, ["peak_time", "valid_time"]].assign(
            method=method,
            feature=sample.names[columns],
            model_value=inputs.X[rows, columns],
            contribution=values[:, leading].ravel(),
        )
        details.append(table)
    shares = [(course.peak_time[0], *row) for row in _phase_shares(sample, course, shap)]
    return {
        "local_floods": hydrograph.join(fits.add_prefix("lime_").astype(float)),
        "local_features": pd.concat(details),
        "phase_shares": pd.DataFrame(
            shares, columns=["peak_time", "phase", "by", "group", "share"]
        ),
    }


def _phase_shares(sample: ExplainSample, flood: pd.DataFrame, shap: np.ndarray) -> list[tuple]:
    """Each group's share in each phase. Its features are added first, so near copies cancel."""
    kinds = pd.get_dummies(sample.features.group, dtype=float)
    rows = []
    for by, members in (("kind", kinds), ("series", sample.series_shares)):
        for phase, in_phase in flood.groupby("phase", sort=False):
            shares = as_shares(np.abs(shap[in_phase.index] @ members.to_numpy()).mean(axis=0))
            rows += [(phase, by, *each) for each in zip(members, shares, strict=True)]
    return rows

"""Four measures of importance, and whether they hold across methods, folds and seeds."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.common.tables import Tables
from riverlens.explain.agreement import TOP, as_shares, rank_correlation, shared_top
from riverlens.explain.extremes import tornado
from riverlens.explain.impurity import impurity_importance
from riverlens.explain.permutation import permutation_importance
from riverlens.features import Inputs
from riverlens.forest import Trees
from riverlens.models.trees.explaining.sample import ExplainSample
from riverlens.models.trees.model import LeadModel
from riverlens.numerics.sampling import spread_over

# These two are defined on the rows that the trees were grown on, whichever part is explained.
_ON_TRAINING = ("permutation", "impurity")
_MOST_CORRELATED = 35
_CORRELATION_ROWS = 20_000
_ROW_SHARE = 0.1  # of the explained rows, since every model is explained on them
_LEAST_ROWS = 30
_SWARM_ROWS = 200


class Importance(NamedTuple):
    """Each method's size for every feature of the run, used or not, and the tornado's ends.

    `contributions` are those of the sample's rows.
    """

    sizes: dict[str, np.ndarray]
    tornado: pd.DataFrame
    contributions: np.ndarray


def mean_contributions(model: LeadModel, inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    """Mean absolute SHAP values, or for the hybrid the contributions that stand for them."""
    return np.average(np.abs(model.attribute(inputs).contributions), axis=0, weights=weights)


def measure_importance(sample: ExplainSample) -> Importance:
    ends = tornado(sample.model, sample.dataset.inputs[sample.all_rows])
    contributions = sample.model.attribute(sample.inputs).contributions
    sizes = {"shap": np.average(np.abs(contributions), axis=0, weights=sample.weights)}
    if isinstance(sample.model.trees, Trees):
        sizes["permutation"] = _out_of_bag(sample)
        sizes["impurity"] = impurity_importance(sample.model, sample.inputs)
    else:
        sizes["permutation"] = _of_whole_model(sample)
    sizes["tornado"] = ends.span.to_numpy()
    ends = ends.assign(feature=sample.names).iloc[sample.model.linear.columns]
    return Importance(sizes, ends, contributions)


def _of_whole_model(sample: ExplainSample) -> np.ndarray:
    """Permutation importance of a regressor, which has no bags, on some of its training rows."""
    dataset = sample.dataset
    rows, weights = dataset.eventful(sample.training_rows, sample.lead, sample.settings.rows)
    return permutation_importance(
        sample.model,
        dataset.inputs[rows],
        dataset.observed(sample.lead)[rows],
        weights=weights,
        seed=sample.config.seed,
        out_of_bag=False,
    )


def _out_of_bag(sample: ExplainSample) -> np.ndarray:
    """Permutation importance out of bag or, with no bootstrap, of the forest on its own rows."""
    config = sample.config
    sizes = np.zeros(len(sample.names))
    plan = config.plan(*sample.training())
    sizes[sample.model.linear.columns] = permutation_importance(
        sample.model.trees,
        plan.X,
        plan.y,
        settings=config.forest,
        weights=plan.weights,
        seed=config.seed,
        out_of_bag=config.forest.bootstrap,
    )
    return sizes


def importance_tables(sample: ExplainSample, importance: Importance) -> Tables:
    shares = {method: as_shares(sizes) for method, sizes in importance.sizes.items()}
    return {
        "importance": _by_feature(sample, shares),
        "importance_groups": _by_group(sample, pd.DataFrame(shares)),
        "tornado": importance.tornado,
        "feature_correlations": _correlations(sample, shares["shap"]),
        "beeswarm": _beeswarm(sample, importance),
    }


def _beeswarm(sample: ExplainSample, importance: Importance) -> pd.DataFrame:
    """The leading features' values and contributions, in some of the explained rows."""
    sizes = importance.sizes["shap"]
    rows = spread_over(np.arange(len(sample.rows)), _SWARM_ROWS)
    top = np.argsort(-sizes, kind="stable")[: min(TOP, np.count_nonzero(sizes))]
    return pd.DataFrame(
        {
            "feature": sample.names[top].repeat(len(rows)),
            "model_value": sample.inputs.X[np.ix_(rows, top)].T.ravel(),
            "contribution": importance.contributions[np.ix_(rows, top)].T.ravel(),
        }
    )


def _by_feature(sample: ExplainSample, shares: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each method's shares by feature. One of several series has a row for each."""
    features = sample.dataset.feature_set.features
    rows = [
        (
            "train" if method in _ON_TRAINING else sample.part,
            method,
            sample.names[column],
            series,
            by_column[column] * portion,
        )
        for method, by_column in shares.items()
        for column in sample.model.linear.columns
        for series, portion in features[column].shares.items()
    ]
    return pd.DataFrame(rows, columns=["part", "method", "feature", "series", "share"])


def _by_group(sample: ExplainSample, shares: pd.DataFrame) -> pd.DataFrame:
    used = sample.features.iloc[sample.model.linear.columns]
    rain = used[used.kind == "rain"].sort_values("window_hours", kind="stable")
    portions = sample.series_shares.loc[used.index]
    groupings = {
        "series": (portions.T @ shares.loc[used.index])[portions.any()],
        "kind": shares.loc[used.index].groupby(used.group).sum(),
        "accumulation": shares.loc[rain.index].groupby(rain.accumulation, sort=False).sum(),
    }
    rows = [
        (method, by, group, share)
        for by, table in groupings.items()
        for method in table
        for group, share in table[method].items()
    ]
    return pd.DataFrame(rows, columns=["method", "by", "group", "share"])


def _correlations(sample: ExplainSample, shares: np.ndarray) -> pd.DataFrame:
    """Pearson's correlations among the target and the most important features."""
    used = np.asarray(sample.model.linear.columns)
    top = np.sort(used[np.argsort(-shares[used], kind="stable")[:_MOST_CORRELATED]])
    rows = sample.all_rows[:: len(sample.all_rows) // _CORRELATION_ROWS + 1]
    table = pd.DataFrame(sample.dataset.inputs.X[np.ix_(rows, top)], columns=sample.names[top])
    table["target"] = sample.dataset.observed(sample.lead)[rows]
    matrix = table.corr().rename_axis("feature").reset_index()
    return matrix.melt("feature", var_name="other", value_name="correlation")


def stability_tables(sample: ExplainSample, by_method: dict[str, np.ndarray]) -> Tables:
    size = max(round(_ROW_SHARE * sample.settings.rows), _LEAST_ROWS)
    rows, weights = sample.dataset.eventful(sample.all_rows, sample.lead, size)
    inputs = sample.dataset.inputs[rows]
    main = sample.dataset.study.split.model_name
    sizes = {("", main): mean_contributions(sample.model, inputs, weights)}
    for number, model in enumerate(sample.fold_models, 1):
        sizes["folds", f"fold {number}"] = mean_contributions(model, inputs, weights)
    for number in range(1, sample.settings.seeds + 1):
        model = replace(sample.config, seed=sample.config.seed + number).fit(*sample.training())
        sizes["seeds", f"seed {number}"] = mean_contributions(model, inputs, weights)

    agreement = [
        _compare(sample, "methods", pair, by_method[pair[0]], by_method[pair[1]])
        for pair in combinations(by_method, 2)
    ]
    agreement += [
        _compare(sample, across, (main, name), sizes["", main], size)
        for (across, name), size in sizes.items()
        if across
    ]
    shares = [
        {"model": name, "series": series, "share": share}
        for (_, name), size in sizes.items()
        for series, share in (as_shares(size) @ sample.series_shares).items()
    ]
    return {"agreement": pd.DataFrame(agreement), "stability": pd.DataFrame(shares)}


def _compare(
    sample: ExplainSample,
    across: str,
    names: tuple[str, str],
    first: np.ndarray,
    second: np.ndarray,
) -> dict[str, object]:
    used = sample.model.linear.columns
    by_series = [as_shares(sizes) @ sample.series_shares for sizes in (first, second)]
    return {
        "across": across,
        "first": names[0],
        "second": names[1],
        "rank_correlation": rank_correlation(first[used], second[used]),
        "shared_top": shared_top(first, second),
        "series_overlap": np.minimum(*by_series).sum(),
        "same_leading_series": by_series[0].idxmax() == by_series[1].idxmax(),
    }

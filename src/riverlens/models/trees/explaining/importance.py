"""Four measures of importance, and whether they hold across methods, folds and seeds."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.explain.agreement import as_shares, rank_correlation, shared_top
from riverlens.explain.extremes import tornado
from riverlens.explain.impurity import impurity_importance
from riverlens.explain.permutation import permutation_importance
from riverlens.features import Inputs
from riverlens.models.trees.explaining.sample import Scope, eventful
from riverlens.models.trees.model import Model, allocate
from riverlens.tables import Tables

# These two are defined on the rows that the trees were grown on, whichever part is explained.
_ON_TRAINING = ("permutation", "impurity")
_MOST_CORRELATED = 35
_CORRELATION_ROWS = 20_000
_ROW_SHARE = 0.1  # of the explained rows, since every model is explained on them
_LEAST_ROWS = 30


class Importance(NamedTuple):
    """Each method's size for every feature of the run, used or not, and the tornado's ends."""

    sizes: dict[str, np.ndarray]
    tornado: pd.DataFrame


def mean_contributions(model: Model, inputs: Inputs, weights: np.ndarray) -> np.ndarray:
    """Mean absolute SHAP values, or for the hybrid the allocation that stands for them."""
    return np.average(np.abs(allocate(model, inputs).contributions), axis=0, weights=weights)


def measure_importance(scope: Scope) -> Importance:
    ends = tornado(scope.model, scope.problem.inputs[scope.all_rows])
    sizes = {
        "shap": mean_contributions(scope.model, scope.inputs, scope.weights),
        "permutation": _out_of_bag(scope),
        "impurity": impurity_importance(scope.model, scope.inputs),
        "tornado": ends.span.to_numpy(),
    }
    return Importance(sizes, ends.assign(feature=scope.names).iloc[scope.model.blend.columns])


def _out_of_bag(scope: Scope) -> np.ndarray:
    """Without a bootstrap no row is out of bag, so the whole forest is judged on its own rows."""
    recipe, sizes = scope.fitted.recipes[scope.lead], np.zeros(len(scope.names))
    plan = recipe.plan(*scope.training())
    sizes[scope.model.blend.columns] = permutation_importance(
        scope.model.trees,
        plan.X,
        plan.y,
        settings=recipe.forest,
        weights=plan.weights,
        seed=recipe.seed,
        out_of_bag=recipe.forest.bootstrap,
    )
    return sizes


def importance_tables(scope: Scope, importance: Importance) -> Tables:
    shares = {method: as_shares(sizes) for method, sizes in importance.sizes.items()}
    return {
        "importance": _by_feature(scope, shares),
        "importance_groups": _by_group(scope, pd.DataFrame(shares)),
        "tornado": importance.tornado,
        "feature_correlations": _correlations(scope, shares["shap"]),
    }


def _by_feature(scope: Scope, shares: dict[str, np.ndarray]) -> pd.DataFrame:
    """A feature of several series has a row for each."""
    features = scope.problem.feature_set.features
    rows = [
        ("train" if method in _ON_TRAINING else scope.part, method, scope.names[column], *credit)
        for method, own in shares.items()
        for column in scope.model.blend.columns
        for credit in ((name, own[column] * p) for name, p in features[column].shares.items())
    ]
    return pd.DataFrame(rows, columns=["part", "method", "feature", "series", "share"])


def _by_group(scope: Scope, shares: pd.DataFrame) -> pd.DataFrame:
    used = scope.features.iloc[scope.model.blend.columns]
    rain = used[used.kind == "rain"].sort_values("window_hours", kind="stable")
    portions = scope.series_shares.loc[used.index]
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


def _correlations(scope: Scope, shares: np.ndarray) -> pd.DataFrame:
    """Pearson's, among the target and the most important features."""
    used = np.asarray(scope.model.blend.columns)
    top = np.sort(used[np.argsort(-shares[used], kind="stable")[:_MOST_CORRELATED]])
    rows = scope.all_rows[:: len(scope.all_rows) // _CORRELATION_ROWS + 1]
    table = pd.DataFrame(scope.problem.inputs.X[np.ix_(rows, top)], columns=scope.names[top])
    table["target"] = scope.problem.observed(scope.lead)[rows]
    matrix = table.corr().rename_axis("feature").reset_index()
    return matrix.melt("feature", var_name="other", value_name="correlation")


def stability_tables(scope: Scope, by_method: dict[str, np.ndarray]) -> Tables:
    size = max(round(_ROW_SHARE * scope.settings.rows), _LEAST_ROWS)
    rows, weights = eventful(scope.problem, scope.all_rows, scope.lead, size)
    inputs = scope.problem.inputs[rows]
    trials = enumerate(scope.fitted.validation[scope.lead], 1)
    main = scope.problem.study.split.model_name
    sizes = {("", main): mean_contributions(scope.model, inputs, weights)}
    for number, trial in trials:
        sizes["folds", f"fold {number}"] = mean_contributions(trial.forest, inputs, weights)
    for number in range(1, scope.settings.seeds + 1):
        model = _with_other_seed(scope, number)
        sizes["seeds", f"seed {number}"] = mean_contributions(model, inputs, weights)

    agreement = [
        _compare(scope, "methods", pair, by_method[pair[0]], by_method[pair[1]])
        for pair in combinations(by_method, 2)
    ]
    agreement += [
        _compare(scope, across, (main, name), sizes["", main], own)
        for (across, name), own in sizes.items()
        if across
    ]
    shares = [
        {"model": name, "series": series, "share": share}
        for (_, name), own in sizes.items()
        for series, share in (as_shares(own) @ scope.series_shares).items()
    ]
    return {"agreement": pd.DataFrame(agreement), "stability": pd.DataFrame(shares)}


def _with_other_seed(scope: Scope, step: int) -> Model:
    recipe = scope.fitted.recipes[scope.lead]
    return replace(recipe, seed=recipe.seed + step).fit(*scope.training())


def _compare(
    scope: Scope, across: str, names: tuple[str, str], first: np.ndarray, second: np.ndarray
) -> dict[str, object]:
    used = scope.model.blend.columns
    by_series = [as_shares(sizes) @ scope.series_shares for sizes in (first, second)]
    return {
        "across": across,
        "first": names[0],
        "second": names[1],
        "rank_correlation": rank_correlation(first[used], second[used]),
        "shared_top": shared_top(first, second),
        "series_overlap": np.minimum(*by_series).sum(),
        "same_leading_series": by_series[0].idxmax() == by_series[1].idxmax(),
    }

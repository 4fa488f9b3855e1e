"""Whether importance holds when the method, the training period or the seed changes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from riverlens.explain.agreement import as_shares, rank_correlation, shared_top
from riverlens.models import Model
from riverlens.tables import Tables
from riverlens.workflow.explaining.importance import mean_contributions
from riverlens.workflow.explaining.scope import Scope, eventful

_ROW_SHARE = 0.1  # of the explained rows, since every model is explained on them
_LEAST_ROWS = 30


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

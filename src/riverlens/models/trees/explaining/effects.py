"""Effect curves of the most important features, and where they start and level off."""

import numpy as np
import pandas as pd

from riverlens.common.tables import Tables
from riverlens.explain.ale import accumulated_local_effects
from riverlens.explain.dependence import partial_dependence
from riverlens.explain.thresholds import effect_thresholds
from riverlens.features.groups import EARLIER, RECENT, in_own_unit
from riverlens.models.trees.explaining.sample import ExplainSample
from riverlens.numerics.sampling import spread_over

_COLUMNS = ["feature", "method", "value", "model_value", "effect", "centred", "density"]
_EXTREMES = 10  # rows at each end of a feature's range that the sample must not miss
# Training rows beyond the explained range count only where no other row lies.
_BORROWED = 1e-9


def effect_tables(sample: ExplainSample, sizes: np.ndarray) -> Tables:
    """Effect curves and thresholds. `value` is in the gauge's unit, `model_value` the model's."""
    columns = _chosen(sample, sizes)
    if not columns:
        return {}
    rows, weights = _with_extremes(sample, columns)
    inputs = sample.dataset.inputs[rows]
    feature_set = sample.dataset.feature_set
    methods = {
        "partial dependence": partial_dependence(sample.model, inputs, columns, weights=weights),
        "ale": accumulated_local_effects(sample.model, inputs, columns, weights=weights),
    }
    curves = []
    thresholds = []
    for method, table in methods.items():
        for column, curve in table.groupby("feature", sort=False):
            feature = feature_set.features[column]
            raw = curve.value.to_numpy()
            label, unit, values = in_own_unit(feature, feature_set.gauges, raw)
            curve = curve.assign(feature=feature.name, value=values, model_value=raw, method=method)
            mean = 0 if method == "ale" else np.average(curve.effect, weights=curve.density)
            curves.append(curve.assign(centred=curve.effect - mean)[_COLUMNS])
            if method == "ale":
                found = effect_thresholds(values, curve.effect)
                beyond = curve.density[values > found.saturates].sum()
                thresholds.append(
                    {"feature": feature.name, "label": label, "unit": unit}
                    | found._asdict()
                    | {"share_beyond": beyond}
                )
    if not curves:
        return {}
    return {"effects": pd.concat(curves), "effect_thresholds": pd.DataFrame(thresholds)}


def _chosen(sample: ExplainSample, sizes: np.ndarray) -> list[int]:
    """The most important features, always with the best recent and the best earlier rain."""
    ranked = sample.features.assign(size=sizes).query("size > 0")
    ranked = ranked.sort_values("size", ascending=False, kind="stable")
    rain = ranked[(ranked.kind == "rain") & ranked.aspect.isin([RECENT, EARLIER])]
    wanted = [*ranked.index[:1], *rain.drop_duplicates("aspect").index, *ranked.index]
    kept = list(dict.fromkeys(wanted))[: sample.settings.effects]
    return [column for column in ranked.index if column in kept]


def _with_extremes(sample: ExplainSample, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The sample, with rows that carry each curve over all that the model has seen."""
    X = sample.dataset.inputs.X
    weights = np.zeros(len(X))
    weights[sample.rows] = sample.weights
    for column in columns:
        explained, trained = (
            pd.Series(X[rows, column], rows).dropna().sort_values(kind="stable")
            for rows in (sample.all_rows, sample.training_rows)
        )
        weights[[*explained.index[:_EXTREMES], *explained.index[-_EXTREMES:]]] = 1
        for beyond in (trained[trained < explained.min()], trained[trained > explained.max()]):
            weights[spread_over(beyond.index.to_numpy(), 4 * _EXTREMES)] = _BORROWED
    rows = np.flatnonzero(weights)
    return rows, weights[rows]

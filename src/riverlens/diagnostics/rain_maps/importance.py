"""Where rain mattered: the SHAP shares of the inputs that have a place, laid on the map."""

import numpy as np
import pandas as pd

from riverlens.diagnostics.rain_maps.view import RadarView
from riverlens.features import Feature
from riverlens.tables import Tables


def importance_tables(view: RadarView, importance: pd.DataFrame) -> Tables:
    """`share` is a cell's part of all SHAP values, and `relative` that per km2 over the average.

    A feature that mixes bands is shared among them. The basin mean and the objects have no place
    of their own, and are left out.
    """
    features = {feature.name: feature for feature in view.dataset.feature_set.features}
    shap = importance[importance.method == "shap"]
    area = np.where(view.basin.inside, view.basin.area_km2, 0.0)
    tables = []
    for lead_hours, rows in shap.groupby("lead_hours"):
        shares = {"bands": 0 * area, "pixels": 0 * area}
        for name, series, share in zip(rows.feature, rows.series, rows.share, strict=True):
            if place := _place(view, features[name], series):
                by = "pixels" if len(place) == 2 else "bands"
                cells = place if by == "pixels" else view.grids.bands == place[0]
                shares[by][cells] += share * area[cells] / area[cells].sum()
        for by, grid in shares.items():
            if grid.any():
                table = _on_mesh(view, grid) | {"band": _band_words(view) if by == "bands" else ""}
                tables.append(pd.DataFrame({"lead_hours": lead_hours, "by": by} | table))
    return {"rain_importance": pd.concat(tables, ignore_index=True)} if tables else {}


def _place(view: RadarView, feature: Feature, series: str) -> tuple[int, ...]:
    """A pixel's row and column, a band's number, or nothing."""
    if feature.detail:
        return tuple(feature.detail.place or ()) if series == view.name else ()
    bands = view.settings.band_names(view.name)
    return (bands.index(series),) if series in bands else ()


def _on_mesh(view: RadarView, grid: np.ndarray) -> dict[str, np.ndarray]:
    share, area = view.mesh.total(grid), view.mesh.area_km2
    relative = (share / area) / (share.sum() / area.sum())
    return {"cell": np.arange(len(share)), "share": share, "relative": relative}


def _band_words(view: RadarView) -> np.ndarray:
    return np.take(view.grids.band_words, view.mesh.highest(np.asarray(view.grids.bands)))

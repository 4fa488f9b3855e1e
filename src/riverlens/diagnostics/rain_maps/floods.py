"""Each flood's rain as a map and frame by frame, where rain mattered, and skill by storm class."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.tables import Tables, joined_tables
from riverlens.diagnostics.rain_maps.view import RadarView, class_names
from riverlens.features import Feature
from riverlens.radar.objects import find_objects
from riverlens.radar.storm_classes import class_numbers, main_storms
from riverlens.scores import SCORES

_METRICS = ("rmse", "nse", "kge")
# These bound the page. Several radars share the floods among them.
MOST_MAPS = 36
MOST_REPLAYS = 3
MOST_FRAMES = 60
MOST_OBJECTS = 12
_LEAST_LEAD_IN, _LONGEST_LEAD_IN = 6 * HOUR, 4 * DAY
_TRIMMED_SHARE = 0.01  # of the rain, at each end
_LEAST_SHARE_SEEN = 0.8


def importance_tables(view: RadarView, importance: pd.DataFrame) -> Tables:
    """Each cell's `share` of all SHAP values, and that per km2 `relative` to the average.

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
                cells = place if by == "pixels" else view.grids.bands.numbers == place[0]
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
    return np.take(view.grids.bands.words, view.mesh.highest(view.grids.bands.numbers))


def storm_skill_table(hindcast: pd.DataFrame, storms: pd.DataFrame) -> pd.DataFrame:
    """A row for each part, lead and class. `storms` has `storm` and `storm_class` by issue time."""
    rows = []
    classed = hindcast.join(storms, on="issue_time")
    for keys, group in classed.groupby(["part", "lead_hours", "storm_class"], observed=True):
        observed, forecast, persistence = (
            group[column].to_numpy() for column in ("observed", "forecast", "persistence")
        )
        scores = [
            SCORES[metric].compute(observed, values, persistence)
            for metric in _METRICS
            for values in (forecast, persistence)
        ]
        ratio = SCORES["rmse_ratio"].compute(observed, forecast, persistence)
        rows.append((*keys, group.storm.nunique(), len(group), observed.max(), ratio, *scores))
    facts = ["part", "lead_hours", "storm_class", "storms", "rows", "observed_max", "rmse_ratio"]
    scored = [f"{whose}{metric}" for metric in _METRICS for whose in ("", "persistence_")]
    return pd.DataFrame(rows, columns=facts + scored)


def class_tables(view: RadarView, hindcast: pd.DataFrame) -> Tables:
    """The hindcast's skill by the class of the storm that each forecast knew of."""
    clock = view.dataset.clock
    main = main_storms(view.storms, view.cutoffs, max(view.settings.tracks.window // clock.step, 1))
    known = main.shift(clock.steps_to_cover(view.settings.latency))
    storms = pd.DataFrame(
        {"storm": known.storm.where(known.number >= 0), "storm_class": class_names(known.number)}
    )
    return {"storm_skill": storm_skill_table(hindcast, storms.set_axis(clock.label(storms.index)))}


def flood_tables(view: RadarView) -> Tables:
    """A map of each large flood's rain, and the frames of the largest."""
    radars = len(view.dataset.study.radar)
    times = view.mean_rain.index
    spans = sorted(_rain_spans(view), key=lambda span: -span[0].peak)
    spans = spans[: max(MOST_MAPS // radars, 1)]
    # The largest of all, then those that the model was tested on.
    replayed = sorted(range(len(spans)), key=lambda n: n > 0 and spans[n][0].part != "test")
    parts = []
    for number, (flood, span) in enumerate(spans):
        tables = _accumulation(view, flood, times[span])
        if number in replayed[: max(MOST_REPLAYS // radars, 1)]:
            tables |= _replay(view, times[span])
        for table in tables.values():
            table.insert(0, "flood", number + 1)
        parts.append(tables)
    return joined_tables(parts)


def _rain_spans(view: RadarView) -> Iterator[tuple[pd.Series, slice]]:
    """Each flood in which the radar saw rain, and the rows from that rain to the peak or beyond.

    Rain comes before the rise, so the search starts earlier, but not before the last flood's peak.
    """
    clock = view.dataset.clock
    rain = view.mean_rain
    reach = max(_LONGEST_LEAD_IN // clock.step, 10)
    last_peak = -1
    for _, flood in view.dataset.events.iterrows():
        start, peak, end = rain.index.get_indexer([flood.start, flood.peak_time, flood.end])
        lead_in = max(clock.steps_to_cover(_LEAST_LEAD_IN), (peak - start) // 2)
        first = max(start - lead_in, peak - reach, last_peak + 1)
        last_peak = peak
        stop = min(end, peak + max(peak - start, lead_in), peak + reach // 4) + 1
        fallen = rain.iloc[first:stop].fillna(0).cumsum().to_numpy()
        if fallen[-1] > 0:
            begins, ends = fallen.searchsorted(
                [_TRIMMED_SHARE * fallen[-1], (1 - _TRIMMED_SHARE) * fallen[-1]]
            )
            yield flood, slice(min(first + begins, peak), max(first + ends, peak) + 1)


def _accumulation(view: RadarView, flood: pd.Series, times: pd.DatetimeIndex) -> Tables:
    """A flood's rain in all. A cell that was often missing while others were seen has no total."""
    total, known = np.zeros((2, *view.basin.inside.shape))
    for _, frames in view.frames(times):
        total += np.nansum(frames, axis=0, dtype=float)
        known += (~np.isnan(frames)).sum(axis=0)
    total[known < max(_LEAST_SHARE_SEEN * known.max(), 1)] = np.nan
    depths = view.mesh.mean(total)
    mean = view.mean_rain[times]
    facts = {
        "peak_time": flood.peak_time,
        "peak": flood.peak,
        "part": flood.part,
        "first": times[0],
        "last": times[-1],
        "missing_steps": mean.isna().sum(),
        "mean_mm": mean.sum(),
        "highest_mm": np.fmax.reduce(total, axis=None),
    }
    return {
        "radar_floods": pd.DataFrame([facts]),
        "flood_rain": pd.DataFrame({"cell": np.arange(len(depths)), "rain_mm": depths.round(1)}),
    }


def _replay(view: RadarView, times: pd.DatetimeIndex) -> Tables:
    """Every nth frame, the wettest among them. Dry cells outside any object are left out."""
    nth = math.ceil(len(times) / MOST_FRAMES)
    shown = times[view.mean_rain[times].argmax() % nth :: nth]
    cells: list[pd.DataFrame] = []
    centres = []
    for instants, frames in view.frames(times):
        for frame in frames[instants.isin(shown)]:
            number = len(cells)
            objects = find_objects(frame[None], view.basin, view.rule)
            depths = view.mesh.mean(frame).round(2)
            labels = view.mesh.highest(objects.labels[0])
            kept = np.flatnonzero(((depths != 0) | (labels > 0)) & ~np.isnan(objects.seen))
            table = {"cell": kept, "rain_mm": depths[kept], "object": labels[kept]}
            cells.append(pd.DataFrame({"frame": number} | table))
            largest = np.argsort(-objects.volume_m3, kind="stable")[:MOST_OBJECTS]
            table = {"area_km2": objects.area_km2[largest], "volume_m3": objects.volume_m3[largest]}
            table |= view.mesh.place(objects.east_km[largest], objects.north_km[largest])
            centres.append(pd.DataFrame({"frame": number, "object": largest + 1} | table))
    return {
        "storm_steps": _steps(view, shown),
        "storm_frames": pd.concat(cells, ignore_index=True),
        "storm_objects": pd.concat(centres, ignore_index=True),
    }


def _steps(view: RadarView, times: pd.DatetimeIndex) -> pd.DataFrame:
    storms = view.storms.loc[times].reset_index(drop=True)
    from_outlet = 1.0 if view.basin.has_outlet else np.nan
    return pd.DataFrame(
        {
            "frame": storms.index,
            "time": times,
            "area_km2": storms.area,
            "volume_m3": storms.volume,
            "distance_km": storms.distance * from_outlet,
            "duration_hours": storms.duration,
            "extent_km2": storms.extent,
            "speed_km_h": storms.speed * from_outlet,
            "storm_class": class_names(class_numbers(storms, view.cutoffs))
            .add_categories("missing")
            .fillna("missing")
            .astype(str),
        }
    )

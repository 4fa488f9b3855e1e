"""Each flood's rain as a map, the largest storms frame by frame, and skill by class of storm."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.diagnostics.rain_maps.view import RadarView, class_names
from riverlens.radar.objects import find_objects
from riverlens.radar.storm_classes import class_numbers, main_storms
from riverlens.tables import Tables, joined_tables
from riverlens.verification.storm_skill import storm_skill_table

# These bound the page. Several radars share the floods among them.
MOST_MAPS, MOST_REPLAYS, MOST_FRAMES, MOST_OBJECTS = 36, 3, 60, 12
_LEAST_LEAD_IN, _LONGEST_LEAD_IN = 6 * HOUR, 4 * DAY
_TRIMMED_SHARE = 0.01  # of the rain, at each end
_LEAST_SHARE_SEEN = 0.8


def class_tables(view: RadarView, hindcast: pd.DataFrame) -> Tables:
    clock, settings = view.dataset.clock, view.settings
    main = main_storms(view.storms, view.cutoffs, max(settings.tracks.window // clock.step, 1))
    known = main.shift(clock.steps_to_cover(settings.latency))
    storms = pd.DataFrame(
        {"storm": known.storm.where(known.number >= 0), "storm_class": class_names(known.number)}
    )
    return {"storm_skill": storm_skill_table(hindcast, storms.set_axis(clock.label(storms.index)))}


def flood_tables(view: RadarView) -> Tables:
    radars, times = len(view.dataset.study.radar), view.mean_rain.index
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
    clock, rain = view.dataset.clock, view.mean_rain
    reach, last_peak = max(_LONGEST_LEAD_IN // clock.step, 10), -1
    for _, flood in view.dataset.events.iterrows():
        start, peak, end = rain.index.get_indexer([flood.start, flood.peak_time, flood.end])
        lead_in = max(clock.steps_to_cover(_LEAST_LEAD_IN), (peak - start) // 2)
        first, last_peak = max(start - lead_in, peak - reach, last_peak + 1), peak
        stop = min(end, peak + max(peak - start, lead_in), peak + reach // 4) + 1
        fallen = rain.iloc[first:stop].fillna(0).cumsum().to_numpy()
        if fallen[-1] > 0:
            begins, ends = fallen.searchsorted(
                [_TRIMMED_SHARE * fallen[-1], (1 - _TRIMMED_SHARE) * fallen[-1]]
            )
            yield flood, slice(min(first + begins, peak), max(first + ends, peak) + 1)


def _accumulation(view: RadarView, flood: pd.Series, times: pd.DatetimeIndex) -> Tables:
    """A cell that was often missing while the others were seen has no total."""
    total, known = np.zeros((2, *view.basin.inside.shape))
    for _, frames in view.frames(times):
        total += np.nansum(frames, axis=0, dtype=float)
        known += (~np.isnan(frames)).sum(axis=0)
    total[known < max(_LEAST_SHARE_SEEN * known.max(), 1)] = np.nan
    depths, mean = view.mesh.mean(total), view.mean_rain[times]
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
            number, objects = len(cells), find_objects(frame[None], view.basin, view.rule)
            depths, labels = view.mesh.mean(frame).round(2), view.mesh.highest(objects.labels[0])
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

"""From a radar's frames to series: the basin mean, bands, objects, storms and pixels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.radar.grids.details import dbz_details, object_details, pixel_details
from riverlens.radar.grids.source import Grids
from riverlens.records.bundle import Detail, Details
from riverlens.records.request import as_duration

MOST_PIXEL_VALUES = 100_000_000


class Reduced(NamedTuple):
    """A radar's series. `means` has the basin's rain and then each band's.

    `seen` is the basin's share with values. `dry_share` is of the values in steps that lack some.
    """

    means: np.ndarray
    seen: np.ndarray
    details: Details
    dry_share: float


def reduce_frames(grids: Grids, instants: pd.DatetimeIndex) -> Reduced:
    """A radar's series at some instants. Only a chunk of frames is held at a time."""
    radar = grids.radar
    inside = grids.basin.inside
    in_dbz = bool(radar.banding and radar.banding.quantity == "dbz")
    _check(grids, len(instants), in_dbz)
    bands = [grids.bands.numbers == number for number in range(len(grids.bands.words))]
    zones = [inside, *bands] if len(bands) > 1 and not in_dbz else [inside]
    measure = _object_measure(grids) if radar.has_objects else None
    pixels = np.empty((len(instants), inside.sum() if radar.reads_pixels else 0), np.float32)
    means = []
    seen = []
    objects = []
    done = 0
    dry = known = 0
    for times, frames in grids.steps(instants):
        depths, shares = _zone_means(frames, zones, grids)
        means.append(depths)
        seen.append(shares[:, 0])
        gappy = frames[shares[:, 0] % 1 > 0]
        dry += (gappy == 0).sum()
        known += (gappy >= 0).sum()
        frames[np.isnan(depths[:, 0])] = np.nan
        if measure:
            objects.append(measure(frames))
        if pixels.size:
            pixels[done : done + len(times)] = frames[:, inside]
        done += len(times)

    about: list[Detail] = []
    tables = [pd.DataFrame(index=instants)]

    def add(details: list[Detail], values: np.ndarray) -> None:
        about.extend(details)
        keys = [detail.key for detail in details]
        tables.append(pd.DataFrame(values, instants, keys, copy=False))

    if measure:
        wanted = list(object_details(grids))
        add(wanted, pd.concat(objects)[[detail.key for detail in wanted]].to_numpy())
    if in_dbz:
        chunks = grids.steps(instants, in_dbz=True)
        dbz = np.concatenate([_zone_means(frames, bands, grids)[0] for _, frames in chunks])
        add(list(dbz_details(grids)), dbz)
    if pixels.size:
        add(list(pixel_details(grids)), pixels)
    details = Details(tuple(about), pd.concat(tables, axis="columns"))
    return Reduced(np.concatenate(means), np.concatenate(seen), details, dry / max(known, 1))


def _check(grids: Grids, steps: int, in_dbz: bool) -> None:
    table = grids.catalogue.table
    cells = int(grids.basin.inside.sum())
    if in_dbz and not grids.amount.is_dbz:
        raise InputError(f"[{table}.bands] asks for dBZ, and the grids hold rain. Remove quantity.")
    if grids.radar.reads_pixels and cells * steps > MOST_PIXEL_VALUES:
        raise InputError(
            f"[{table}] has {cells:,} pixels on {steps:,} steps, and the limit is "
            f'{MOST_PIXEL_VALUES:,} values. Use fewer years, or features = "bands" or '
            '"objects" with lags that are not "correlated".'
        )


def _object_measure(grids: Grids) -> Callable[[np.ndarray], pd.DataFrame]:
    from riverlens.radar.objects import object_series
    from riverlens.radar.tracking import Tracker

    radar = grids.radar
    if "tracks" in radar.features:
        step = as_duration(grids.catalogue.step)
        return Tracker(grids.basin, radar.objects, step, radar.tracks.window).add
    return lambda frames: object_series(frames, grids.basin, radar.objects)


def _zone_means(
    frames: np.ndarray, zones: list[np.ndarray], grids: Grids
) -> tuple[np.ndarray, np.ndarray]:
    """Frames by zones: the mean of the cells that have a value, and their share of the area."""
    means, shares = np.empty((2, len(frames), len(zones)))
    for number, zone in enumerate(zones):
        # Each row is summed on its own, so its digits do not depend on where a chunk was cut.
        values = frames.reshape(len(frames), -1).take(np.flatnonzero(zone), axis=1)
        weights = grids.clip.weights[zone] / grids.clip.weights[zone].sum()
        values *= weights
        means[:, number] = values.sum(axis=1)
        shares[:, number] = 1.0
        gappy = np.isnan(means[:, number])
        if gappy.any():
            share = (~np.isnan(values[gappy]) * weights).sum(axis=1)
            enough = np.where(share >= grids.radar.min_coverage - 1e-9, share, np.nan)
            means[gappy, number] = np.nansum(values[gappy], axis=1) / enough
            shares[gappy, number] = share
    return means, shares

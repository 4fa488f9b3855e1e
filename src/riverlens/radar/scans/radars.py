"""Which radars the scans are from, and which of each radar's scans count."""

import logging
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from pyproj import Geod

from riverlens.clock import DAY, MINUTE
from riverlens.common.words import list_words
from riverlens.errors import InputError, suggest
from riverlens.radar.scans.gridding import Site
from riverlens.radar.scans.options import Options, is_on_earth
from riverlens.radar.scans.reading import Radar, Scan
from riverlens.radar.scans.sweep import REFLECTIVITIES, elevation_offset

log = logging.getLogger(__name__)

# A position that comes from GPS wanders a little.
_SAME_SITE_M = 500
_WIDEST_MOSAIC_M = 1_000_000
_SAME_ELEVATION = 0.15
_LONGEST_VOLUME = 15 * MINUTE
_EARTH = Geod(ellps="WGS84")


def sort_by_radar(scans: list[Scan], options: Options) -> dict[Radar, list[list[Scan]]]:
    """For each radar its scans in time order, each as a list of copies with the best first."""
    groups = _by_name(scans)
    if options.radar is not None:
        wanted = options.radar.casefold().removeprefix("radolan ")
        chosen = [name for name in groups if name.casefold().removeprefix("radolan ") == wanted]
        if not chosen:
            raise InputError(f'No scan is of "{options.radar}". {suggest(options.radar, groups)}')
        groups = {name: groups[name] for name in chosen}
    if options.site is not None and len(groups) > 1:
        raise InputError(
            f"--site places one radar, and the scans are of {list_words(list(groups))}. "
            "Choose one with --radar."
        )
    radars = {_describe(name, group, options): group for name, group in sorted(groups.items())}
    _check_together(radars)
    for radar in radars:
        if radar.site and not radar.band:
            log.warning(
                f"The scans of {radar.name} give no wavelength, so attenuation is not corrected "
                "and heavy rain may be too low. Add --band X, C or S."
            )
    return {radar: _in_order(group, options.elevation) for radar, group in radars.items()}


def _metres_apart(site: Site, other: Site) -> float:
    return _EARTH.inv(*site, *other)[2]


def _by_name(scans: list[Scan]) -> dict[str, list[Scan]]:
    """The scans of each radar. It is known by its position, since formats name it differently."""
    groups: dict[str, list[Scan]] = defaultdict(list)
    names: dict[Site, str] = {}
    for scan in sorted(scans, key=lambda scan: (scan.header.time, str(scan.source))):
        name = scan.header.radar.strip()
        site = scan.header.site
        if site is not None and is_on_earth(site):
            known = (names[at] for at in names if _metres_apart(at, site) < _SAME_SITE_M)
            if found := names.get(site) or next(known, None):
                name = found
            else:
                if not name or name in groups:
                    name += f"@{site[0]:.2f},{site[1]:.2f}"
                names[site] = name
        groups[name or "unnamed"].append(scan)
    return groups


def _describe(name: str, scans: list[Scan], options: Options) -> Radar:
    first = scans[0]
    if first.header.lasts:
        return Radar(name, None, None, 0, 0)
    site = options.site or first.header.site
    if site is None or not is_on_earth(site):
        raise InputError(
            f"{first.source} does not say where radar {name} stands. "
            "Add its longitude and latitude in degrees, like --site 8.004 47.874."
        )
    bands = Counter(scan.header.band for scan in scans if scan.header.band)
    best = min(elevation_offset(scan.header.elevation, options.elevation) for scan in scans)
    headers = [
        s.header
        for s in scans
        if elevation_offset(s.header.elevation, options.elevation) < best + 1
    ]
    return Radar(
        name,
        (round(site[0], 5), round(site[1], 5)),
        options.band or max(bands, key=bands.__getitem__, default=None),
        max(header.reach_m for header in headers),
        min(header.gate_m for header in headers),
    )


def _check_together(radars: dict[Radar, list[Scan]]) -> None:
    """Refuse any mixture but a mosaic of neighbours that ran at the same time."""
    if len(radars) == 1:
        return
    sites = [radar.site for radar in radars if radar.site]
    spans = sorted((group[0].header.time, group[-1].header.time) for group in radars.values())
    if len(sites) < len(radars):
        cause = "a composite cannot be merged with other scans"
    elif max(_metres_apart(sites[0], site) for site in sites) > _WIDEST_MOSAIC_M:
        cause = f"they stand over {_WIDEST_MOSAIC_M // 1000:,} km apart"
    elif any(spans[n][0] > max(end for _, end in spans[:n]) + DAY for n in range(1, len(spans))):
        cause = "they are from different days"
    else:
        return
    listed = list_words(
        [f'"{r.name}" ({group[0].header.time:%Y-%m-%d})' for r, group in radars.items()]
    )
    raise InputError(
        f"The scans of {listed} make no one grid: {cause}. "
        "Choose one with --radar NAME, or give its files alone."
    )


def _in_order(scans: list[Scan], elevation: float | None) -> list[list[Scan]]:
    # Some radars write each elevation of a volume to a file of its own.
    times = pd.DatetimeIndex([scan.header.time for scan in scans])
    misses = pd.Series(
        [elevation_offset(scan.header.elevation, elevation) for scan in scans], times
    )
    best_nearby = misses.rolling(2 * _LONGEST_VOLUME, center=True, closed="both").min()
    by_time: dict[pd.Timestamp, list[Scan]] = defaultdict(list)
    for index in np.flatnonzero(misses <= best_nearby + _SAME_ELEVATION):
        by_time[scans[index].header.time].append(scans[index])
    ordered = [sorted(copies, key=_preference) for copies in by_time.values()]
    if lasts := scans[0].header.lasts:
        # Hourly sums are issued every 10 minutes, and those that overlap would count twice.
        phases = [time.timestamp() % lasts.total_seconds() for time in by_time]
        counts = Counter(phases)
        kept = min(phase for phase in counts if counts[phase] >= 0.9 * max(counts.values()))
        return [copies for copies, phase in zip(ordered, phases, strict=True) if phase == kept]
    return ordered


def _preference(scan: Scan) -> int:
    moment = scan.header.moment
    return REFLECTIVITIES.index(moment) if moment in REFLECTIVITIES else len(REFLECTIVITIES)

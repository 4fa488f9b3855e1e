"""What each of a radar's finer series is called, in tables and for people."""

from collections.abc import Iterator

from riverlens.common.words import place_words
from riverlens.radar.basin import CUBIC_METRES_PER_MM_KM2
from riverlens.radar.grids.source import Grids
from riverlens.records.bundle import Detail


def object_details(grids: Grids) -> Iterator[Detail]:
    volume = float(grids.clip.weights.sum()) * CUBIC_METRES_PER_MM_KM2
    yield Detail("area", "object", "area of rain objects", "km2")
    yield Detail("volume", "object", "volume of rain objects", "m3", per_mm=volume)
    yield Detail("distance", "object", "distance of rain objects from the outlet", "km")
    if "tracks" in grids.radar.features:
        yield Detail("duration", "track", "storm's duration", "h")
        yield Detail("extent", "track", "storm's extent", "km2")
        yield Detail("speed", "track", "storm's speed towards the outlet", "km/h")


def dbz_details(grids: Grids) -> Iterator[Detail]:
    for band, words in enumerate(grids.bands.words):
        label = f"reflectivity in band {band + 1} ({words})"
        yield Detail(f"band{band + 1}_dbz", "dbz", label, "dBZ", (band,))


def pixel_details(grids: Grids) -> Iterator[Detail]:
    """A series for each pixel, keyed by its place, so that another grid's cells never match."""
    basin = grids.basin
    clip = grids.clip
    digits = 4 if clip.crs.is_geographic else 1
    origin = "the outlet" if basin.has_outlet else "the centre"
    for cell in zip(*(axis.tolist() for axis in basin.inside.nonzero()), strict=True):
        x, y = (f"{round(float(axis[cell]), digits) + 0:.10g}" for axis in (clip.x, clip.y))
        offset = float(basin.east_km[cell]), float(basin.north_km[cell])
        words = f"rain {place_words(*offset, origin)}"
        yield Detail(f"pixel {x} {y}", "pixel", words, "mm", cell, per_mm=1.0)

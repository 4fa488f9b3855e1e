"""Warning levels that cannot be meant as they are written."""

from collections.abc import Iterator, Mapping

from riverlens.common.words import list_words
from riverlens.features import Gauge
from riverlens.records.levels import order_fault

# A level is doubted this many times the record's range above it. Flows grow faster than levels do.
_FAR_FOR_A_FLOW, _FAR_FOR_OTHERS = 300, 20


def level_cautions(levels: Mapping[str, float], gauge: Gauge) -> Iterator[str]:
    """A sentence on each level that lies far outside the record, and on levels out of order."""
    low, high = gauge.scale.floor, gauge.highest
    far = _FAR_FOR_A_FLOW if gauge.kind == "flow" else _FAR_FOR_OTHERS
    for name, level in levels.items():
        if level < low or level > high + far * (high - low):
            yield (
                f"The {name} level ({gauge.amount(level)}) lies "
                f"{'below all of' if level < low else 'far above'} the record, which reaches "
                f"{gauge.amount(high)}. Is it on another datum, or in another unit?"
            )
    # A run that was saved before such levels were refused.
    if fault := order_fault(levels):
        yield f"The warning levels are out of order: {fault}"


def rating_cautions(levels: Mapping[str, float], gauge: Gauge) -> Iterator[str]:
    """A sentence on the levels that lie above the rating, as it was before any new flood."""
    if gauge.rating and (beyond := [n for n, level in levels.items() if level > gauge.rating.top]):
        yield (
            f"The rating had to be extrapolated to {list_words(beyond)}, where stage and flow may "
            "be far from matching."
        )

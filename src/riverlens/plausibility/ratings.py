"""Whether a series' rating can be that of its gauge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riverlens.common.words import amount_words, number_words
from riverlens.errors import InputError
from riverlens.records import Rating, Records, read_rating
from riverlens.records.units import convert
from riverlens.study import Study

# Only floods pass the top of a sound table, whereas a creek may mostly lie dry at its bottom.
_MOST_ABOVE, _MOST_BELOW = 0.05, 0.8


@dataclass(frozen=True)
class RatingUse:
    """A series' rating, and the series' readings as levels in that rating's unit."""

    series: str
    rating: Rating
    levels: np.ndarray

    @property
    def fault(self) -> str | None:
        """Words for a record that lies too often outside the rating."""
        rating = self.rating
        above = np.mean(self.levels > rating.levels[-1])
        below = np.mean(rating.flow_at(self.levels) <= rating.flows[0])
        table = f"its rating, for {_span(rating.levels, rating.level_unit)}"
        if above > _MOST_ABOVE:
            return f"lies {100 * above:.0f} % of the time above {table}"
        if below > _MOST_BELOW:
            return f"lies {100 * below:.0f} % of the time at or below the start of {table}"
        return None

    def __str__(self) -> str:
        rating = self.rating
        scale = "linear" if np.isnan(rating.offsets).all() else "logarithmic"
        return (
            f"{self.series}: {len(rating.levels):,} points, {scale}, for "
            f"{_span(rating.levels, rating.level_unit)} and {_span(rating.flows, rating.flow_unit)}"
            f"; the record has {_span(self.levels, rating.level_unit)}"
        )


def rating_uses(study: Study, records: Records) -> Iterator[RatingUse]:
    for name, settings in study.series.items():
        values = records.values[name].dropna().to_numpy()
        if settings.rating is None or not len(values):
            continue
        try:
            rating = read_rating(settings.rating, name)
            wanted = rating.flow_unit if settings.kind == "flow" else rating.level_unit
            values = convert(values, records.units[name] or wanted, wanted, settings.area)
        except InputError:  # A worker has no files, and a study may work in any unit.
            continue
        levels = rating.level_at(values) if settings.kind == "flow" else values
        yield RatingUse(name, rating, levels)


def _span(values: np.ndarray, unit: str) -> str:
    return f"{number_words(values.min())} to {amount_words(values.max(), unit)}"
